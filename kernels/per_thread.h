// Objects that each thread keeps between calls.
#pragma once

#include "kernels/shared.h"

namespace accrue::detail {

/// Keeps the thread's CPU kernels from starting a team, where other threads already use the cores.
ACCRUE_THREAD_LOCAL inline bool works_alone = false;

/// Whether the thread has begun to destroy its pthread keys' values since the first call.
bool thread_is_ending();

struct ThreadObject {
  virtual ~ThreadObject() = default;
  /// Has the object deleted when the calling thread ends, or when the library is unloaded.
  void keep();

  ThreadObject* next = nullptr;
};

template <class T>
class PerThread final : ThreadObject {
 public:
  static T& get() { return own_ ? own_->value_ : make(); }

 private:
  ~PerThread() override {
    if (own_ == this) own_ = nullptr;
  }

  [[gnu::noinline]] static T& make() {
    own_ = new PerThread;
    own_->keep();
    return own_->value_;
  }

  static constinit inline thread_local PerThread* own_ = nullptr;
  T value_;
};

/// The calling thread's `T`, made on first use. Give each use a type of its own. Unlike a
/// thread_local object, it can be used from any destructor: it is destroyed after the thread's
/// thread_local objects, made again if it is needed after that, and left alone by `exit`. Nor does
/// it keep a plug-in loaded. The thread that calls dlclose then destroys every thread's `T`.
template <class T>
T& per_thread() {
  return PerThread<T>::get();
}

}  // namespace accrue::detail
