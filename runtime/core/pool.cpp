// Blocks move between threads in batches, through a depot, so that memory freed by one thread is
// found again by another. Slabs go back to the system only when the library is unloaded.
#include "runtime/core/pool.h"

#include <array>
#include <map>
#include <new>
#include <utility>

#include "kernels/per_thread.h"
#include "kernels/unload.h"
#include "runtime/core/mutex.h"

namespace accrue::detail {
namespace pool {

constexpr std::size_t kSlabBytes = std::size_t{32} << 10;
constexpr std::align_val_t kPoolAlignment{kGrain};

constexpr std::uint32_t batch_size(std::size_t index) { return kSlabBytes / (index * kGrain); }

/// The first block of a list in the depot.
struct Batch : Block {
  Batch* next_batch;
  std::uint32_t count;
};

struct alignas(kGrain) Slab {
  std::byte* begin() { return reinterpret_cast<std::byte*>(this + 1); }
  std::byte* end() { return begin() + kSlabBytes; }

  Slab* next;
  std::uint32_t blocks;
};

namespace {

void* allocate_aligned(std::size_t bytes) {
  void* memory = ::operator new(bytes, kPoolAlignment, std::nothrow);
  if (!memory)
    fail_for_memory({"allocate: out of memory on cpu: the system refused ", bytes, " bytes."});
  return memory;
}

Batch* make_batch(Block* head, std::uint32_t count) {
  Block* rest = head->next;
  return ::new (head) Batch{{rest}, nullptr, count};
}

}  // namespace

class Depot {
 public:
  void put(std::size_t index, Batch* batch) {
    const std::lock_guard lock(mutex_);
    batch->next_batch = std::exchange(batches_[index], batch);
  }

  Batch* take(std::size_t index) {
    {
      const std::lock_guard lock(mutex_);
      if (Batch* batch = batches_[index]) return std::exchange(batches_[index], batch->next_batch);
    }
    auto* slab = add_slab(batch_size(index));
    Block* head = nullptr;
    for (std::size_t i = batch_size(index); i-- > 0;) {
      head = ::new (slab + i * index * kGrain) Block{head};
    }
    return make_batch(head, batch_size(index));
  }

  /// The last use. A slab stays if one of its blocks is missing: the host may still hold a tensor.
  void free_idle_slabs() {
    std::map<void*, Slab*, std::greater<>> slab_before;
    for (Slab* slab = slabs_; slab; slab = slab->next) slab_before[slab] = slab;
    const auto count = [&](void* block) {
      const auto found = slab_before.lower_bound(block);
      if (found != slab_before.end() && std::less<>()(block, found->second->end()))
        --found->second->blocks;
    };
    for (Batch* batch : batches_) {
      for (; batch; batch = batch->next_batch) {
        for (Block* block = batch; block; block = block->next) count(block);
      }
    }
    for (const auto& [address, slab] : slab_before) {
      if (slab->blocks == 0) ::operator delete(address, kPoolAlignment);
    }
  }

 private:
  std::byte* add_slab(std::uint32_t blocks) {
    void* const memory = allocate_aligned(sizeof(Slab) + kSlabBytes);
    const std::lock_guard lock(mutex_);
    slabs_ = ::new (memory) Slab{slabs_, blocks};
    return slabs_->begin();
  }

  Mutex mutex_;
  std::array<Batch*, kClasses> batches_{};
  Slab* slabs_ = nullptr;
};

ACCRUE_SHARED Depot depot;

namespace {

[[gnu::destructor(kFreeCaches)]] void free_slabs() {
  if (is_being_unloaded()) depot.free_idle_slabs();
}

constinit FreeList closed_lists[kClasses];

struct ThreadCache {
  ThreadCache() {
    for (std::size_t i = 1; i < kClasses; ++i) own[i].room = batch_size(i);
    lists = own.data();
  }
  ~ThreadCache() {
    if (lists == own.data()) lists = closed_lists;
    for (std::size_t i = 1; i < kClasses; ++i) {
      if (own[i].head) depot.put(i, make_batch(own[i].head, batch_size(i) - own[i].room));
      if (spare[i]) depot.put(i, spare[i]);
    }
  }

  std::array<FreeList, kClasses> own;
  /// A full list, so that work which hovers around the end of one does not reach the depot.
  std::array<Batch*, kClasses> spare{};
};

}  // namespace

constinit thread_local FreeList* lists = closed_lists;

void* allocate_slowly(std::size_t bytes) {
  if (!kCachesMemory || bytes > kLargest) return allocate_aligned(bytes);
  const std::size_t index = size_class(bytes);
  ThreadCache& cache = per_thread<ThreadCache>();
  Batch* batch = std::exchange(cache.spare[index], nullptr);
  if (!batch) batch = depot.take(index);
  cache.own[index] = {batch->next, batch_size(index) - batch->count + 1};
  return batch;
}

void free_slowly(void* block, std::size_t bytes) noexcept {
  if (!kCachesMemory || bytes > kLargest) return ::operator delete(block, kPoolAlignment);
  const std::size_t index = size_class(bytes);
  ThreadCache& cache = per_thread<ThreadCache>();
  FreeList& list = cache.own[index];
  if (list.room == 0) {
    Batch* full = make_batch(list.head, batch_size(index));
    if (Batch* older = std::exchange(cache.spare[index], full)) depot.put(index, older);
    list = {nullptr, batch_size(index)};
  }
  free(block, bytes);
}

}  // namespace pool

void* pool_allocate(std::size_t bytes) { return pool::allocate(bytes); }
void pool_free(void* block, std::size_t bytes) noexcept { pool::free(block, bytes); }

}  // namespace accrue::detail
