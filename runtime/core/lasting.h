// Static objects that own memory.
#pragma once

#include <atomic>
#include <memory>

namespace accrue::detail {

struct LastingObject {
  virtual ~LastingObject() = default;
  /// Has the object deleted if the library is unloaded.
  void keep();

  LastingObject* next = nullptr;
};

/// A `T` that is made on first use. `exit` leaves it alone, for the program's static destructors,
/// but dlclose destroys it. Declare it `constinit`.
template <class T>
class Lasting {
 public:
  T& operator*() { return (holder_ ? *holder_ : make()).value; }
  T* operator->() { return &**this; }

 private:
  struct Holder : LastingObject {
    T value{};
  };

  // No lock, which fork() could leave held.
  Holder& make() {
    auto made = std::make_unique<Holder>();
    Holder* none = nullptr;
    if (holder_.compare_exchange_strong(none, made.get())) made.release()->keep();
    return *holder_;
  }

  std::atomic<Holder*> holder_ = nullptr;
};

}  // namespace accrue::detail
