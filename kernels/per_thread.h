// Objects that each thread keeps between calls.
#pragma once

#include <pthread.h>

#include <utility>

namespace accrue::detail {

/// Keeps the thread's CPU kernels from starting a team, where other threads already use the cores.
inline constinit thread_local bool works_alone = false;

/// Whether the thread has begun to run its destructors since the first call. That call also keeps
/// the library mapped until then, as the loader does for any pending thread_local destructor.
inline bool thread_is_ending() {
  static constinit thread_local bool ending = false;
  struct Sentinel {
    ~Sentinel() { ending = true; }
  };
  if (ending) return true;
  [[maybe_unused]] thread_local const Sentinel sentinel;
  return false;
}

template <class T>
class PerThread {
 public:
  static T& get() { return object_ ? *object_ : make(); }

 private:
  [[gnu::noinline]] static T& make() {
    thread_is_ending();  // Keeps the key's destructor mapped.
    pthread_once(&once_, [] {
      has_key_ = !pthread_key_create(&key_, [](void*) { delete std::exchange(object_, nullptr); });
    });
    object_ = new T;
    if (has_key_) pthread_setspecific(key_, object_);
    return *object_;
  }

  static constinit inline thread_local T* object_ = nullptr;
  static constinit inline pthread_once_t once_ = PTHREAD_ONCE_INIT;
  static constinit inline pthread_key_t key_{};
  static constinit inline bool has_key_ = false;
};

/// The calling thread's `T`, made on first use. Give each use a type of its own. Unlike a
/// thread_local object, it can be used from any destructor: it is destroyed after the thread's
/// thread_local objects, made again if it is needed after that, and left alone by `exit`.
template <class T>
T& per_thread() {
  return PerThread<T>::get();
}

}  // namespace accrue::detail
