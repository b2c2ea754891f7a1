#include "tests/standin/ptx/block.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "tests/standin/ptx/warp.h"

namespace standin::ptx {
namespace {

/// Kept from one launch to the next, since most launches are tiny.
struct Processor {
  std::array<Warp, 32> warps;
  SharedMemory shared;
  std::vector<std::byte> parameters;
};

void run_block(Block& block, std::span<Warp> warps) {
  block.shared.start(block.program.shared_bytes, block.launch.dynamic_shared_bytes);
  const auto threads = static_cast<int>(block.launch.threads());
  std::size_t used = 0;
  for (int first = 0; first < threads; first += kWarpSize) {
    Warp& warp = warps[used];
    warp.start(block, first, std::min(kWarpSize, threads - first));
    warp.run();
    // The next warp takes over registers that are still in the cache, if it can.
    if (!warp.has_exited()) ++used;
  }
  warps = warps.first(used);
  while (!std::ranges::all_of(warps, &Warp::has_exited)) {
    block.shared.on_barrier();
    block.last_votes = std::exchange(block.votes, 0);
    std::optional<std::size_t> barrier;
    for (Warp& warp : warps) warp.pass_barrier(barrier);
    for (Warp& warp : warps) warp.run();
  }
}

}  // namespace

void run_grid(const Program& program, const Launch& launch, Work& work) {
  static Processor& processor = *new Processor;
  processor.parameters.resize(program.parameter_bytes);
  for (std::size_t i = 0; i < program.parameters.size(); ++i) {
    const auto [offset, bytes] = program.parameters[i];
    std::memcpy(&processor.parameters[offset], launch.arguments[i], bytes);
  }
  Block block{program, launch, processor.parameters, work, processor.shared};
  auto& [x, y, z] = block.index;
  for (z = 0; z < launch.grid[2]; ++z) {
    for (y = 0; y < launch.grid[1]; ++y) {
      for (x = 0; x < launch.grid[0]; ++x) run_block(block, processor.warps);
    }
  }
}

}  // namespace standin::ptx
