// Runs a grid, one block after another.
#pragma once

#include <span>

#include "tests/standin/model/work.h"
#include "tests/standin/ptx/program.h"
#include "tests/standin/ptx/shared_memory.h"

namespace standin::ptx {

using Extent = std::array<std::uint32_t, 3>;

struct Launch {
  std::size_t threads() const { return std::size_t{block[0]} * block[1] * block[2]; }

  Extent grid;
  Extent block;
  std::size_t dynamic_shared_bytes;
  void** arguments;
};

/// What the warps of the running block have in common.
struct Block {
  const Program& program;
  const Launch& launch;
  std::span<const std::byte> parameters;
  Work& global;
  SharedMemory& shared;
  Extent index{};

  /// For barriers that count a predicate: of the barrier to come, and of the last one.
  std::uint32_t votes = 0;
  std::uint32_t last_votes = 0;
};

/// Blocks run in ascending order, so one that waits for an earlier block, as CUB's scans do, never
/// waits in vain. Only one grid may run at a time.
void run_grid(const Program& program, const Launch& launch, Work& work);

}  // namespace standin::ptx
