// The argument of `tensor({...})`.
#pragma once

#include <accrue/values.h>

#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <vector>

namespace accrue::detail {

/// A number, or nested lists of numbers, flattened.
struct Literal {
  Literal() : sizes{0} {}
  template <class T, std::enable_if_t<std::is_convertible_v<T, Scalar>, int> = 0>
  Literal(T value) : values{Scalar(value)}, type(type_for<T>()) {}
  template <class T>
  Literal(ArrayRef<T> list)
      : values(list.begin(), list.end()),
        sizes{static_cast<std::int64_t>(list.size())},
        type(type_for<T>()) {}
  template <class T>
  Literal(const std::vector<T>& list) : Literal(ArrayRef<T>(list)) {}
  /// The rows must have one shape.
  Literal(std::initializer_list<Literal> rows);

  std::vector<Scalar> values;
  std::vector<std::int64_t> sizes;
  /// The tensor's dtype unless its options set one. kFloat32 stands for the default dtype.
  ScalarType type = kFloat32;

 private:
  template <class T>
  static constexpr ScalarType type_for() {
    if constexpr (std::is_floating_point_v<T>) {
      return kFloat32;
    } else if constexpr (std::is_integral_v<T> && sizeof(T) > 1) {
      return kInt64;
    } else {
      return scalar_type_of<T>();
    }
  }
};

}  // namespace accrue::detail
