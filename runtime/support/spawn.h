// Starts other programs, never through a shell.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace accrue::detail {

/// The child gets this process's descriptor `ours` under the number `as`.
struct Inherited {
  static constexpr int kNullDevice = -1;
  int ours;
  int as;
};

/// Starts `argv` with no input, in a process group of its own, so that one signal ends all that it
/// started. Throws std::system_error if it cannot.
pid_t spawn(std::vector<std::string> argv, const std::vector<Inherited>& descriptors);

}  // namespace accrue::detail
