#include "runtime/device/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "kernels/unload.h"
#include "runtime/core/mutex.h"
#include "runtime/core/pool.h"
#include "runtime/device/memory_limit.h"
#include "runtime/device/size_class.h"

namespace accrue::detail::host_memory {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

struct FreeBlock {
  FreeBlock* next;
  std::size_t bytes;
};

struct Cache {
  /// Frees cached blocks, largest first, until no more than `limit` bytes are reserved.
  void trim(std::int64_t limit) {
    for (std::size_t i = blocks.size(); i-- > 0 && totals.reserved > limit;) {
      while (blocks[i] && totals.reserved > limit) {
        FreeBlock* block = std::exchange(blocks[i], blocks[i]->next);
        totals.reserved -= static_cast<std::int64_t>(block->bytes);
        std::free(block);
      }
    }
  }

  Mutex mutex;
  std::array<FreeBlock*, SizeClass::kCount> blocks{};
  MemoryStats totals;
  MemoryLimit allowed;
  std::int64_t most_ever = 0;
};

ACCRUE_SHARED Cache cache;

namespace {

[[gnu::destructor(kFreeCaches)]] void free_cached_blocks() {
  if (is_being_unloaded()) cache.trim(INT64_MIN);
}

void* allocate_from_system(std::size_t bytes) {
  const bool huge = bytes >= 2 * kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePage : pool::kGrain, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  // Fewer page faults and TLB misses. It is only advice, so a refusal does not matter.
  if (huge) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return data;
}

std::size_t block_bytes(std::size_t bytes) {
  return kCachesMemory ? SizeClass(bytes).bytes : std::max<std::size_t>(bytes, 1);
}

}  // namespace

void* allocate(const char* op, std::size_t bytes) {
  const std::size_t rounded = block_bytes(bytes);
  const auto size = static_cast<std::int64_t>(rounded);
  const std::lock_guard lock(cache.mutex);
  cache.allowed.check(op, kCPU, bytes, rounded, cache.totals.in_use);
  FreeBlock*& cached = cache.blocks[SizeClass(bytes).index];
  void* data = cached;
  if (cached) {
    cached = cached->next;
  } else {
    // Sizes that a program has stopped using must not pile up: the cache may exceed the most that
    // was ever needed at once only by a margin.
    const std::int64_t needed = std::max(cache.most_ever, cache.totals.in_use + size);
    cache.trim(std::min(needed + needed / 4 + (std::int64_t{64} << 20), cache.allowed.most()) -
               size);
    data = allocate_from_system(rounded);
    if (!data) {
      cache.trim(0);
      data = allocate_from_system(rounded);
    }
    if (!data) {
      fail_for_memory({op, ": out of memory on cpu: the system refused ", bytes, " bytes, with ",
                       cache.totals.in_use,
                       " in use by tensors. Use smaller tensors or micro-batches."});
    }
    cache.totals.reserved += size;
  }
  cache.totals.in_use += size;
  cache.totals.peak = std::max(cache.totals.peak, cache.totals.in_use);
  cache.most_ever = std::max(cache.most_ever, cache.totals.in_use);
  return data;
}

void free(void* data, std::size_t bytes) noexcept {
  const std::size_t rounded = block_bytes(bytes);
  const std::lock_guard lock(cache.mutex);
  cache.totals.in_use -= static_cast<std::int64_t>(rounded);
  if (kCachesMemory) {
    FreeBlock*& cached = cache.blocks[SizeClass(bytes).index];
    cached = ::new (data) FreeBlock{cached, rounded};
  } else {
    cache.totals.reserved -= static_cast<std::int64_t>(rounded);
    std::free(data);
  }
}

MemoryStats stats() {
  const std::lock_guard lock(cache.mutex);
  return cache.totals;
}

void reset_peak() {
  const std::lock_guard lock(cache.mutex);
  cache.totals.peak = cache.totals.in_use;
}

bool has_limit() {
  const std::lock_guard lock(cache.mutex);
  return cache.allowed.is_set();
}

std::int64_t set_limit(std::int64_t bytes) {
  const std::lock_guard lock(cache.mutex);
  const std::int64_t previous = cache.allowed.exchange(bytes);
  cache.trim(cache.allowed.most());
  return previous;
}

void empty_cache() {
  const std::lock_guard lock(cache.mutex);
  cache.trim(0);
  cache.most_ever = cache.totals.in_use;
}

}  // namespace accrue::detail::host_memory
