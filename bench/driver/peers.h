// Who takes part beside accrue: other libraries, and the user's own kernels.
#pragma once

#include "bench/driver/quantities.h"
#include "bench/driver/toolchain.h"
#include "bench/driver/workers.h"

namespace cli::bench {

/// A function in a shared library, made known through accrue/bench.h.
struct Kernel {
  std::string name;
  Role role;
  std::string library;
  int index;
  Types types;
  bool is_cuda;
  bool takes_stride;
};

struct Peers {
  std::vector<Kernel> kernels;
  /// The workers' programs, or nothing.
  std::string libtorch, ggml;
  Strings libtorch_flags;
  fs::path libtorch_folder;  ///< That of its libraries.

  std::map<std::string, std::string> versions;
  std::map<std::string, std::string> missing;  ///< How to get each.
};

/// What --peers takes. Those before the last are also the flags that say where a peer is.
inline constexpr const char* kPeerFlags[] = {"libtorch", "eigen", "openblas", "ggml", "cuda"};

class PeerFinder {
 public:
  PeerFinder(const Options& options, const std::vector<Device>& devices, Toolchain& toolchain,
             Workers& workers)
      : options_(options), devices_(devices), toolchain_(toolchain), workers_(workers) {}

  void add_user_kernels(Peers& peers);

  /// Adds the peer with that flag, or how to get it. Throws only if the user named its folder.
  void add(Peers& peers, const std::string& flag);

 private:
  std::string add_libtorch(Peers& peers, const std::string& place);
  std::string add_ggml(Peers& peers, const fs::path& folder);
  std::string add_eigen(Peers& peers, const fs::path& folder);
  std::string add_openblas(Peers& peers, const fs::path& folder);
  void add_cuda(Peers& peers);
  /// Returns the library's version.
  std::string add_kernels(Peers& peers, const std::string& library, Role role);
  worker::Message ask_once(const Worker& who, const worker::Message& request);

  const Options& options_;
  const std::vector<Device>& devices_;
  Toolchain& toolchain_;
  Workers& workers_;
};

}  // namespace cli::bench
