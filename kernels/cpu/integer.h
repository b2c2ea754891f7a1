// One 64-bit integer behind the operators that functors are written in. Its arithmetic wraps.
#pragma once

#include <cstdint>

namespace accrue::detail::kernel::cpu::integer {

class Int {
 public:
  explicit Int(std::int64_t value) : value_(value) {}
  std::int64_t value() const { return value_; }

  friend bool operator==(Int a, Int b) { return a.value_ == b.value_; }
  friend bool operator<(Int a, Int b) { return a.value_ < b.value_; }
  friend bool operator<=(Int a, Int b) { return a.value_ <= b.value_; }
  friend bool operator>(Int a, Int b) { return a.value_ > b.value_; }
  friend bool operator>=(Int a, Int b) { return a.value_ >= b.value_; }
  friend Int operator+(Int a, Int b) { return wrap(a.bits() + b.bits()); }
  friend Int operator*(Int a, Int b) { return wrap(a.bits() * b.bits()); }
  friend Int operator-(Int a) { return wrap(-a.bits()); }

 private:
  static Int wrap(std::uint64_t bits) { return Int(static_cast<std::int64_t>(bits)); }
  std::uint64_t bits() const { return static_cast<std::uint64_t>(value_); }

  std::int64_t value_;
};

inline Int select(bool condition, Int yes, Int no) { return condition ? yes : no; }
inline Int fma(Int a, Int b, Int c) { return a * b + c; }
inline Int abs(Int a) { return a < Int(0) ? -a : a; }
inline int is_nan(Int /*a*/) {
  return 0;
}  // not a bool, which compilers expect beside `||`, not `|`
inline bool is_finite(Int /*a*/) { return true; }

inline Int pow(Int base, Int power) {
  if (power < Int(0) && abs(base) != Int(1)) return Int(0);
  Int result(1);
  for (auto rest = static_cast<std::uint64_t>(power.value()); rest != 0; rest >>= 1) {
    if ((rest & 1U) != 0) result = result * base;
    base = base * base;
  }
  return result;
}

}  // namespace accrue::detail::kernel::cpu::integer
