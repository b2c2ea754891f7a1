// What the runtime sees of the CPU kernels.
#pragma once

#include <atomic>
#include <span>

#include "kernels/table.h"

namespace accrue::detail::kernel::cpu {

/// The kernels built for one instruction set.
struct Target {
  const char* name;
  Table table;
};

/// Stands in a table for a kernel that no family has put there.
Status missing_kernel(const Call& call) noexcept;

/// The targets that this build has and this machine runs, best first. Never empty.
std::span<const Target> targets();

/// How many threads large work may use; at least 1. Results do not depend on it.
int thread_count();
void set_thread_count(int count);

/// If set, it is told the name of instructions that failed their trial, and so are not used.
inline constinit std::atomic<void (*)(const char* name) noexcept> on_unsound_instructions{};

}  // namespace accrue::detail::kernel::cpu
