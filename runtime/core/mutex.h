// The library's locks, which are safe across fork().
//
// Each thread counts the locks that it holds. fork() stops threads from taking their first, and
// waits until every other thread's count is zero, so the child inherits nothing half changed. A
// lock also records which process took it, and a child takes over any that its parent left held.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "runtime/core/check.h"

namespace accrue::detail {
namespace locks {

using Count = std::atomic<int>;

/// Null until `enrol` has made the thread known to fork().
ACCRUE_THREAD_LOCAL extern Count* own_count;
Count& enrol() noexcept;
inline Count& held() noexcept { return own_count ? *own_count : enrol(); }

ACCRUE_SHARED extern std::atomic<bool> forking;
/// One more in a child than in its parent, and never zero.
ACCRUE_SHARED extern std::uint32_t generation;

}  // namespace locks

/// Uncontended, it costs one locked instruction. A waiter spins briefly, and then sleeps.
class Mutex {
 public:
  void lock() noexcept {
    if (!take_from(0)) lock_slowly();
  }
  bool try_lock() noexcept { return take_from(0); }
  void unlock() noexcept {
    taken_in_.store(0, std::memory_order_release);
    locks::Count& held = *locks::own_count;
    held.store(held.load(std::memory_order_relaxed) - 1, std::memory_order_release);
  }

 private:
  bool take_from(std::uint32_t expected) noexcept {
    locks::Count& held = locks::held();
    const int before = held.load(std::memory_order_relaxed);
    held.store(before + 1, std::memory_order_relaxed);
    // The exchange publishes the count, so either fork() sees it or this thread sees `forking`.
    if (taken_in_.compare_exchange_strong(expected, locks::generation)) {
      if (before > 0 || !locks::forking) return true;
      taken_in_.store(0, std::memory_order_release);
    }
    held.store(before, std::memory_order_release);
    return false;
  }
  void lock_slowly() noexcept;

  std::atomic<std::uint32_t> taken_in_ = 0;  // The holder's generation, or 0.
};

class RecursiveMutex {
 public:
  void lock() noexcept;
  void unlock() noexcept;
  /// Whether the caller, which holds it, has locked it more than once.
  bool is_nested() const { return depth_ > 1; }

 private:
  Mutex mutex_;
  int depth_ = 0;
  std::atomic<const locks::Count*> owner_ = nullptr;
};

/// While this lives, fork() does not wait for the locks that the thread already holds. It is for
/// code that may itself be waiting for the thread that forks, such as a user's function.
class AllowFork {
 public:
  AllowFork() : held_(locks::held().exchange(0)) {}
  AllowFork(const AllowFork&) = delete;
  AllowFork& operator=(const AllowFork&) = delete;
  ~AllowFork();

 private:
  int held_;
};

}  // namespace accrue::detail
