// One 64-bit integer behind the operators that functors are written in. Its arithmetic wraps.
#pragma once

#include <cstdint>

#include "kernels/scalar_fn.h"

namespace accrue::detail::kernel::wrapping {

class Int {
 public:
  ACCRUE_SCALAR_FN explicit Int(std::int64_t value) : value_(value) {}
  ACCRUE_SCALAR_FN std::int64_t value() const { return value_; }

  friend ACCRUE_SCALAR_FN bool operator==(Int a, Int b) { return a.value_ == b.value_; }
  friend ACCRUE_SCALAR_FN bool operator<(Int a, Int b) { return a.value_ < b.value_; }
  friend ACCRUE_SCALAR_FN bool operator<=(Int a, Int b) { return a.value_ <= b.value_; }
  friend ACCRUE_SCALAR_FN bool operator>(Int a, Int b) { return a.value_ > b.value_; }
  friend ACCRUE_SCALAR_FN bool operator>=(Int a, Int b) { return a.value_ >= b.value_; }
  friend ACCRUE_SCALAR_FN Int operator+(Int a, Int b) { return wrap(a.bits() + b.bits()); }
  friend ACCRUE_SCALAR_FN Int operator*(Int a, Int b) { return wrap(a.bits() * b.bits()); }
  friend ACCRUE_SCALAR_FN Int operator-(Int a) { return wrap(-a.bits()); }
  friend ACCRUE_SCALAR_FN Int operator/(Int a, Int b) {
    return b.value_ == 0 ? b : b.value_ == -1 ? -a : Int(a.value_ / b.value_);
  }

 private:
  ACCRUE_SCALAR_FN static Int wrap(std::uint64_t bits) {
    return Int(static_cast<std::int64_t>(bits));
  }
  ACCRUE_SCALAR_FN std::uint64_t bits() const { return static_cast<std::uint64_t>(value_); }

  std::int64_t value_;
};

ACCRUE_SCALAR_FN Int select(bool condition, Int yes, Int no) { return condition ? yes : no; }
ACCRUE_SCALAR_FN Int fma(Int a, Int b, Int c) { return a * b + c; }
ACCRUE_SCALAR_FN Int abs(Int a) { return a < Int(0) ? -a : a; }
ACCRUE_SCALAR_FN Int trunc(Int a) { return a; }
ACCRUE_SCALAR_FN Int fmod(Int a, Int b) { return b == Int(0) ? b : a + -(a / b * b); }
// Not a bool, which compilers expect beside `||` and not `|`.
ACCRUE_SCALAR_FN int is_nan(Int /*a*/) { return 0; }
ACCRUE_SCALAR_FN bool is_finite(Int /*a*/) { return true; }

ACCRUE_SCALAR_FN Int pow(Int base, Int power) {
  if (power < Int(0) && abs(base) != Int(1)) return Int(0);
  Int result(1);
  for (auto rest = static_cast<std::uint64_t>(power.value()); rest != 0; rest >>= 1) {
    if ((rest & 1U) != 0) result = result * base;
    base = base * base;
  }
  return result;
}

}  // namespace accrue::detail::kernel::wrapping
