// A list of hooks that may be changed while it is being run, by a hook or by another thread.
#pragma once

#include <accrue/detail/small_vector.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "runtime/core/mutex.h"

namespace accrue::detail {

/// Shared by all lists, so that a key never names a second hook.
ACCRUE_SHARED inline std::atomic<std::uintptr_t> last_hook_key = 0;

template <class Hook>
class HookList {
 public:
  bool empty() const { return size_.load(std::memory_order_acquire) == 0; }

  /// Returns the hook's key, which is not 0.
  std::uintptr_t add(std::shared_ptr<Hook> hook) {
    const std::lock_guard lock(mutex_);
    const std::uintptr_t key = ++last_hook_key;
    hooks_.emplace_hint(hooks_.end(), key, std::move(hook));
    size_.store(hooks_.size(), std::memory_order_release);
    return key;
  }

  /// Says whether the list had a hook with this key.
  bool remove(std::uintptr_t key) {
    typename Hooks::node_type removed;  // Outlives the lock: it may own a user's objects.
    const std::lock_guard lock(mutex_);
    removed = hooks_.extract(key);
    size_.store(hooks_.size(), std::memory_order_release);
    return !removed.empty();
  }

  /// Visits the hooks that were in the list at the start, in order, with no lock held.
  template <class Visit>
  void for_each(Visit visit) const {
    if (empty()) return;
    for (const auto& hook : snapshot()) visit(*hook);
  }

 private:
  using Hooks = std::map<std::uintptr_t, std::shared_ptr<Hook>>;

  [[gnu::noinline]] SmallVector<std::shared_ptr<Hook>, 2> snapshot() const {
    SmallVector<std::shared_ptr<Hook>, 2> all;
    const std::lock_guard lock(mutex_);
    for (const auto& [key, hook] : hooks_) all.emplace_back(hook);
    return all;
  }

  mutable Mutex mutex_;
  Hooks hooks_;  // Keys rise, so this is the order of adding.
  std::atomic<std::size_t> size_ = 0;
};

}  // namespace accrue::detail
