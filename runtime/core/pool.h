// Thread-local free lists for small objects: tensors, nodes and tiny payloads.
#pragma once

#include <accrue/detail/small_vector.h>

#include <cstddef>
#include <cstdint>

#include "runtime/core/check.h"

#if defined(__SANITIZE_ADDRESS__)
#define ACCRUE_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define ACCRUE_ASAN 1
#endif
#endif

namespace accrue::detail {

/// Under AddressSanitizer every block comes from the system, so that misuse is seen.
#ifdef ACCRUE_ASAN
inline constexpr bool kCachesMemory = false;
#else
inline constexpr bool kCachesMemory = true;
#endif

namespace pool {

inline constexpr std::size_t kGrain = 64;
inline constexpr std::size_t kLargest = 2048 + 2 * kGrain;
inline constexpr std::size_t kClasses = kLargest / kGrain + 1;

struct Block {
  Block* next;
};

struct FreeList {
  Block* head = nullptr;
  std::uint32_t room = 0;  ///< How many more blocks it takes before it is handed on.
};

/// One list per size class. Until a thread first allocates, and again once it has ended, this
/// points to lists that are both empty and full, which sends every call down the slow path.
extern constinit thread_local FreeList* lists;

void* allocate_slowly(std::size_t bytes);
void free_slowly(void* block, std::size_t bytes) noexcept;

constexpr std::size_t size_class(std::size_t bytes) { return (bytes + kGrain - 1) / kGrain; }

inline void* allocate(std::size_t bytes) {
  if (kCachesMemory && bytes <= kLargest) {
    FreeList& list = lists[size_class(bytes)];
    if (Block* block = list.head) [[likely]] {
      list.head = block->next;
      ++list.room;
      return block;
    }
  }
  return allocate_slowly(bytes);
}

inline void free(void* block, std::size_t bytes) noexcept {
  if (kCachesMemory && bytes <= kLargest) {
    FreeList& list = lists[size_class(bytes)];
    if (list.room > 0) [[likely]] {
      list.head = ::new (block) Block{list.head};
      --list.room;
      return;
    }
  }
  free_slowly(block, bytes);
}

}  // namespace pool

/// Makes a standard container use the pool.
template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class U>
  PoolAllocator(PoolAllocator<U> /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(pool::allocate(count * sizeof(T))); }
  void deallocate(T* items, std::size_t count) noexcept { pool::free(items, count * sizeof(T)); }
  bool operator==(const PoolAllocator&) const = default;
};

/// Makes `new` and `delete` of a class use the pool.
struct Pooled {
  static void* operator new(std::size_t bytes) { return pool::allocate(bytes); }
  static void operator delete(void* block, std::size_t bytes) noexcept { pool::free(block, bytes); }
};

}  // namespace accrue::detail
