// Parallel loops whose bodies need working memory.
#pragma once

#include <atomic>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/scratch.h"

namespace accrue::detail::kernel::cpu {

/// parallel_for whose body(begin, end, room) also gets `room` elements of its thread's scratch.
template <class T, class Body>
Status parallel_for_with_room(std::int64_t count, std::int64_t tile, std::int64_t room,
                              const Body& body) {
  std::atomic<std::int64_t> refused{0};
  parallel_for(count, tile, [&](std::int64_t begin, std::int64_t end) {
    T* memory = nullptr;
    if (room != 0) {
      const Scratch<T> scratch(room, ScratchUse::Tile);
      if (!scratch) return refused.store(scratch.failure().value, std::memory_order_relaxed);
      memory = scratch.data();
    }
    body(begin, end, memory);
  });
  const std::int64_t bytes = refused.load(std::memory_order_relaxed);
  return {bytes == 0 ? Status::Ok : Status::OutOfMemory, bytes};
}

/// Calls body(task, room) for `count` tasks of unequal lengths, on at most `threads` threads. Each
/// takes the next task when it is free, so put the longest first.
template <class T, class Body>
Status run_tasks(std::int64_t count, std::int64_t threads, std::int64_t room, const Body& body) {
  std::atomic<std::int64_t> next{0};
  return parallel_for_with_room<T>(std::min(count, threads), 1, room,
                                   [&](std::int64_t /*begin*/, std::int64_t /*end*/, T* memory) {
                                     for (std::int64_t task; (task = next++) < count;) {
                                       body(task, memory);
                                     }
                                   });
}

}  // namespace accrue::detail::kernel::cpu
