// Static objects that are still there for the program's own static destructors.
#pragma once

namespace accrue::detail {

/// For a `T` that owns no memory, or else see Lasting. Declare it `constinit` at namespace scope. A
/// function's static would need a guard, and a child that is forked while another thread holds a
/// guard waits for it for ever.
template <class T>
union NoDestroy {
  constexpr NoDestroy() : value() {}
  constexpr ~NoDestroy() {}

  const T& operator*() const { return value; }
  T& operator*() { return value; }
  T* operator->() { return &value; }

  T value;
};

}  // namespace accrue::detail
