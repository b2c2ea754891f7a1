#include "runtime/core/mutex.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "kernels/per_thread.h"
#include "kernels/unload.h"

namespace accrue::detail {
namespace locks {

ACCRUE_THREAD_LOCAL Count* own_count = nullptr;
ACCRUE_SHARED std::atomic<bool> forking = false;
ACCRUE_SHARED std::uint32_t generation = 1;

struct Member;
struct Members {
  std::mutex mutex;  // Held across fork().
  Member* first = nullptr;
  bool watched = false;
};
ACCRUE_SHARED Members members;

/// A thread that has taken a lock. It has a cache line to itself.
struct alignas(64) Member : Count {
  Member() : Count(0) {
    const std::lock_guard lock(members.mutex);
    next = std::exchange(members.first, this);
  }
  ~Member() {
    if (own_count == this) own_count = nullptr;
    const std::lock_guard lock(members.mutex);
    Member** link = &members.first;
    while (*link != this) link = &(*link)->next;
    *link = next;
  }

  Member* next;
};

namespace {

/// Waits for longer, the more often the caller has tried in vain.
void back_off(std::int64_t tries) {
  if (tries < 128) return;
  if (tries < 160) return std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::microseconds(std::min<std::int64_t>(tries - 159, 500)));
}

bool others_let_go(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (const Member* each = members.first; each; each = each->next) {
    for (std::int64_t tries = 0; each != own_count && *each > 0; ++tries) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      back_off(tries);
    }
  }
  return true;
}

void before_fork() {
  Count& own = held();
  for (std::chrono::milliseconds patience(10);; patience += patience / 2) {
    members.mutex.lock();
    forking = true;
    // If this thread holds a lock, the others may be waiting for it.
    if (others_let_go(patience) || own > 0) break;
    // A holder may need something from a thread that has been stopped, so let all go on a little.
    forking = false;
    members.mutex.unlock();
    std::this_thread::sleep_for(patience / 4);
  }
  ++own;  // Other fork handlers may call the library.
}

void after_fork() {
  --held();
  forking = false;
  members.mutex.unlock();
}

// Early, because handlers prepare in reverse order: the program's own locks are taken before ours.
[[gnu::constructor(101)]] void watch_for_fork() {
  // Another copy of the library has the same state, which may come to point into this one's code.
  if (std::exchange(members.watched, true)) return stay_loaded();
  pthread_atfork(before_fork, after_fork, [] {
    ++generation;
    members.first = static_cast<Member*>(own_count);
    members.first->next = nullptr;
    after_fork();
  });
}

}  // namespace

Count& enrol() noexcept { return *(own_count = &per_thread<Member>()); }

}  // namespace locks

void Mutex::lock_slowly() noexcept {
  for (std::int64_t tries = 0;; ++tries) {
    const std::uint32_t seen = taken_in_.load(std::memory_order_relaxed);
    if (seen != locks::generation && take_from(seen)) return;
    locks::back_off(tries);
  }
}

void RecursiveMutex::lock() noexcept {
  if (const locks::Count* self = &locks::held(); owner_.load(std::memory_order_relaxed) != self) {
    mutex_.lock();
    owner_.store(self, std::memory_order_relaxed);
    depth_ = 0;
  }
  ++depth_;
}

void RecursiveMutex::unlock() noexcept {
  if (--depth_ > 0) return;
  owner_.store(nullptr, std::memory_order_relaxed);
  mutex_.unlock();
}

AllowFork::~AllowFork() {
  Mutex unshared;  // Taking any lock waits for a fork that is under way.
  const std::lock_guard lock(unshared);
  locks::held() += held_;
}

}  // namespace accrue::detail
