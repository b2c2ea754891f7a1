// Who takes part beside accrue: other libraries, and the user's own kernels.
#pragma once

#include "bench/driver/quantities.h"
#include "bench/driver/toolchain.h"
#include "bench/driver/workers.h"

namespace cli::bench {

/// A function in a shared library that uses accrue/bench.h, or in a Python file.
struct Kernel {
  std::string name;
  Role role;
  std::string library;
  int index;
  Types types;
  bool is_cuda;
  bool takes_stride;
  Strings command;  ///< Of its worker, if it is Python's.
};

struct Peers {
  std::vector<Kernel> kernels;
  /// The workers' commands, or nothing.
  Strings libtorch, pytorch, ggml;
  Strings libtorch_flags;
  fs::path libtorch_folder;  ///< That of its libraries.

  std::map<std::string, std::string> versions;
  std::map<std::string, std::string> missing;  ///< How to get each.
};

/// What --peers takes. Those before the last are also the flags that say where a peer is.
inline constexpr const char* kPeerFlags[] = {"libtorch", "pytorch", "eigen",
                                             "openblas", "ggml",    "cuda"};

void add_user_kernels(Peers& peers, const Options& options, Toolchain& toolchain, Workers& workers);

/// Adds the peer with that flag, or how to get it. Throws only if the user named its folder.
void add_peer(Peers& peers, const std::string& flag, const Options& options, Toolchain& toolchain,
              Workers& workers);

}  // namespace cli::bench
