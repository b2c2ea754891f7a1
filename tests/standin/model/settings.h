// The pretend hardware, as the environment describes it.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace standin {

struct Settings {
  static Settings from_environment();

  int devices;                    ///< STANDIN_DEVICES
  bool peer_access;               ///< STANDIN_PEER_ACCESS
  std::size_t memory;             ///< STANDIN_MEMORY, in bytes for each device
  std::vector<int> capabilities;  ///< STANDIN_CAPABILITY, such as 6.1,9.0; the last one repeats
  std::string coverage_folder;    ///< STANDIN_COVERAGE
  int driver;                     ///< STANDIN_DRIVER, such as 12040
  bool reuses_handles;            ///< STANDIN_REUSE_HANDLES
  bool has_wrong_mma;      ///< STANDIN_WRONG_MMA: it swaps two rows of that instruction's result
  bool nccl_notices_loss;  ///< STANDIN_NCCL_NOTICES: over NVLink the real one does not
  bool decode_all;         ///< STANDIN_DECODE_ALL: when a kernel is registered, not run
};

}  // namespace standin
