// A list of hooks that may be changed while it is being run, by a hook or by another thread.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace accrue::detail {

template <class Hook>
class HookList {
 public:
  bool empty() const { return size_.load(std::memory_order_acquire) == 0; }

  /// Returns a key that no other living hook has.
  std::uintptr_t add(std::shared_ptr<Hook> hook) {
    const auto key = reinterpret_cast<std::uintptr_t>(hook.get());
    change([&](Hooks& hooks) { hooks.push_back(std::move(hook)); });
    return key;
  }

  template <class Predicate>
  bool remove_if(Predicate matches) {
    bool found = false;
    change([&](Hooks& hooks) {
      found = std::erase_if(hooks, [&](const auto& hook) { return matches(*hook); }) > 0;
    });
    return found;
  }

  bool remove(std::uintptr_t key) {
    return remove_if([&](Hook& hook) { return reinterpret_cast<std::uintptr_t>(&hook) == key; });
  }

  /// Visits the hooks that were in the list at the start, in order, with no lock held.
  template <class Visit>
  void for_each(Visit visit) const {
    if (empty()) return;
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const Hooks> snapshot = hooks_;
    lock.unlock();
    for (const auto& hook : *snapshot) visit(*hook);
  }

 private:
  using Hooks = std::vector<std::shared_ptr<Hook>>;

  template <class Edit>
  void change(Edit edit) {
    std::shared_ptr<const Hooks> previous;  // Outlives the lock: it may own a user's objects.
    const std::lock_guard lock(mutex_);
    auto edited = hooks_ ? std::make_shared<Hooks>(*hooks_) : std::make_shared<Hooks>();
    edit(*edited);
    size_.store(edited->size(), std::memory_order_release);
    previous = std::exchange(hooks_, std::move(edited));
  }

  mutable std::mutex mutex_;
  std::shared_ptr<const Hooks> hooks_;
  std::atomic<std::size_t> size_ = 0;
};

}  // namespace accrue::detail
