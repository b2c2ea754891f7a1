// The per-thread blocks behind Scratch.
#include "kernels/cpu/scratch.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>

#include "kernels/per_thread.h"

namespace accrue::detail::kernel::cpu {
namespace {

constexpr std::int64_t kAlignment = 64;
constexpr std::int64_t kLargest = std::int64_t{1} << 46;

struct Block {
  ~Block() { std::free(data); }

  void* data = nullptr;
  std::int64_t bytes = 0;
};

using Blocks = std::array<Block, 2>;

struct TeamBlocks : TeamScratch {
  std::deque<Blocks> of_workers;
};

constinit thread_local Blocks* lent_blocks = nullptr;

}  // namespace

TeamScratch& TeamScratch::reserve(int threads) {
  auto& team = per_thread<TeamBlocks>();
  while (std::ssize(team.of_workers) + 1 < threads) team.of_workers.emplace_back();
  return team;
}

TeamScratch::Loan::Loan(TeamScratch& team, int member) {
  if (member > 0) lent_blocks = &static_cast<TeamBlocks&>(team).of_workers[member - 1];
}

TeamScratch::Loan::~Loan() { lent_blocks = nullptr; }

void* scratch_bytes(ScratchUse use, std::int64_t bytes) noexcept {
  Block& block = (lent_blocks ? *lent_blocks : per_thread<Blocks>())[static_cast<int>(use)];
  if (block.data != nullptr && bytes <= block.bytes) return block.data;
  if (bytes > kLargest) return nullptr;
  // Headroom keeps slowly growing requests from allocating every time.
  const std::int64_t wanted = std::max(bytes, block.bytes + block.bytes / 4);
  const std::int64_t rounded = (wanted / kAlignment + 1) * kAlignment;
  std::free(block.data);
  block.data = std::aligned_alloc(kAlignment, static_cast<std::size_t>(rounded));
  block.bytes = block.data != nullptr ? rounded : 0;
  return block.data;
}

}  // namespace accrue::detail::kernel::cpu
