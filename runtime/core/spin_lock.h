// A lock for a few instructions of work that threads seldom contend for.
#pragma once

#include <atomic>
#include <thread>

namespace accrue::detail {

/// Uncontended, it costs one locked instruction; a mutex costs two, and two calls.
class SpinLock {
 public:
  void lock() noexcept {
    while (held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

}  // namespace accrue::detail
