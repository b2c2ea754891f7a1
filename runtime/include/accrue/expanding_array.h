// A setting with one value for each dimension.
#pragma once

#include <accrue/values.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <vector>

namespace accrue {

namespace detail {
[[noreturn]] void fail_array_length(std::size_t given, std::size_t wanted);
}

/// An array of `D` values. A single number is repeated `D` times, so a kernel size may be `3` or
/// `{3, 5}`.
template <std::size_t D, class T = std::int64_t>
class ExpandingArray {
 public:
  ExpandingArray(T value) { values_.fill(value); }
  ExpandingArray(const std::array<T, D>& values) : values_(values) {}
  /// It is an error if the list does not have `D` values.
  ExpandingArray(ArrayRef<T> list) {
    if (list.size() != D) detail::fail_array_length(list.size(), D);
    for (std::size_t i = 0; i < D; ++i) values_[i] = list[i];
  }
  ExpandingArray(std::initializer_list<T> list) : ExpandingArray(ArrayRef<T>(list)) {}
  ExpandingArray(const std::vector<T>& list) : ExpandingArray(ArrayRef<T>(list)) {}

  std::array<T, D>& operator*() { return values_; }
  const std::array<T, D>& operator*() const { return values_; }
  std::array<T, D>* operator->() { return &values_; }
  const std::array<T, D>* operator->() const { return &values_; }
  operator ArrayRef<T>() const { return values_; }
  std::size_t size() const noexcept { return D; }

  friend bool operator==(const ExpandingArray&, const ExpandingArray&) = default;

 private:
  std::array<T, D> values_{};
};

/// Prints one value by itself, and several in brackets.
template <std::size_t D>
std::ostream& operator<<(std::ostream& out, const ExpandingArray<D>& array) {
  return D == 1 ? out << Scalar((*array)[0]) : out << IntArrayRef(*array);
}

}  // namespace accrue
