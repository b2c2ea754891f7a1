// The per-thread blocks behind Scratch.
#include "kernels/cpu/scratch.h"

#include <algorithm>
#include <cstdlib>

namespace accrue::detail::kernel::cpu {
namespace {

constexpr std::int64_t kAlignment = 64;
constexpr std::int64_t kLargest = std::int64_t{1} << 46;

struct Block {
  void* data = nullptr;
  std::int64_t bytes = 0;
};

// Plain data apart from its owner: a kernel called from a later destructor still finds it valid.
thread_local Block blocks[2];

void release(Block& block) {
  std::free(block.data);
  block = {};
}

struct Owner {
  ~Owner() {
    for (Block& block : blocks) release(block);
  }
};

}  // namespace

void* scratch_bytes(ScratchUse use, std::int64_t bytes) noexcept {
  Block& block = blocks[static_cast<int>(use)];
  if (block.data != nullptr && bytes <= block.bytes) return block.data;
  if (bytes > kLargest) return nullptr;
  thread_local const Owner owner;
  // Headroom keeps slowly growing requests from allocating every time.
  const std::int64_t wanted = std::max(bytes, block.bytes + block.bytes / 4);
  const std::int64_t rounded = (wanted / kAlignment + 1) * kAlignment;
  release(block);
  block.data = std::aligned_alloc(kAlignment, static_cast<std::size_t>(rounded));
  if (block.data != nullptr) block.bytes = rounded;
  return block.data;
}

}  // namespace accrue::detail::kernel::cpu
