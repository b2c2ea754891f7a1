// The small values that operations take: numbers and lists.
#pragma once

#include <accrue/detail/small_vector.h>
#include <accrue/dtype.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <type_traits>
#include <vector>

namespace accrue {

namespace detail {
[[noreturn]] void fail_list_index(std::size_t index, std::size_t size);
}

/// A read-only view of a list. It must not outlive the list, and a braced list lives only until the
/// end of the statement.
template <class T>
class ArrayRef {
 public:
  using value_type = T;
  using iterator = const T*;
  using const_iterator = const T*;

  constexpr ArrayRef() = default;
  constexpr ArrayRef(const T& one) : data_(&one), size_(1) {}
  constexpr ArrayRef(const T* data, std::size_t size) : data_(data), size_(size) {}
  constexpr ArrayRef(const std::initializer_list<T>& list) : ArrayRef(list.begin(), list.size()) {}
  ArrayRef(const std::vector<T>& list) : ArrayRef(list.data(), list.size()) {}
  template <std::size_t N>
  constexpr ArrayRef(const std::array<T, N>& list) : ArrayRef(list.data(), N) {}
  /// From a built-in array. `Array` is deduced as a whole, so that no braced list matches it.
  template <class Array, std::enable_if_t<std::is_same_v<Array, T[std::extent_v<Array>]>, int> = 0>
  constexpr ArrayRef(const Array& list) : ArrayRef(list, std::extent_v<Array>) {}
  /// @private
  template <std::uint32_t N>
  ArrayRef(const detail::SmallVector<T, N>& list) : ArrayRef(list.data(), list.size()) {}

  constexpr const T* data() const { return data_; }
  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }
  constexpr std::size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr const T& operator[](std::size_t i) const { return data_[i]; }
  const T& at(std::size_t i) const {
    if (i >= size_) detail::fail_list_index(i, size_);
    return data_[i];
  }
  const T& front() const { return at(0); }
  const T& back() const { return at(size_ - 1); }

  /// The `count` elements from position `first` on, or without `count` all the rest.
  ArrayRef slice(std::size_t first, std::size_t count) const {
    if (first > size_ || count > size_ - first) detail::fail_list_index(first + count, size_);
    return {data_ + first, count};
  }
  ArrayRef slice(std::size_t first) const { return slice(first, size_ - first); }
  std::vector<T> vec() const { return {begin(), end()}; }

  constexpr bool equals(ArrayRef other) const {
    if (size_ != other.size_) return false;
    for (std::size_t i = 0; i < size_; ++i) {
      if (data_[i] != other.data_[i]) return false;
    }
    return true;
  }

 private:
  const T* data_ = nullptr;
  std::size_t size_ = 0;
};

using IntArrayRef = ArrayRef<std::int64_t>;

/// An ArrayRef that also accepts `std::nullopt`, as an empty list.
template <class T>
struct OptionalArrayRef : ArrayRef<T> {
  using ArrayRef<T>::ArrayRef;
  constexpr OptionalArrayRef(std::nullopt_t) {}
  constexpr OptionalArrayRef(ArrayRef<T> list) : ArrayRef<T>(list) {}
};
using OptionalIntArrayRef = OptionalArrayRef<std::int64_t>;

inline bool operator==(IntArrayRef a, IntArrayRef b) { return a.equals(b); }
std::ostream& operator<<(std::ostream& out, IntArrayRef values);

/// A boolean, an integer or a real number.
class Scalar {
 public:
  constexpr Scalar() : Scalar(0) {}
  constexpr Scalar(bool value) : integer_(value), type_(kBool) {}
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  constexpr Scalar(T value) : integer_(static_cast<std::int64_t>(value)), type_(kInt64) {}
  constexpr Scalar(double value) : real_(value), type_(kFloat64) {}
  constexpr Scalar(Half value) : Scalar(double{value}) {}
  constexpr Scalar(BFloat16 value) : Scalar(double{value}) {}

  /// kBool, kInt64 or kFloat64.
  constexpr ScalarType type() const { return type_; }
  constexpr bool isFloatingPoint() const { return type_ == kFloat64; }
  constexpr bool isBoolean() const { return type_ == kBool; }

  constexpr double toDouble() const {
    return isFloatingPoint() ? real_ : static_cast<double>(integer_);
  }
  constexpr float toFloat() const { return static_cast<float>(toDouble()); }
  constexpr bool toBool() const { return toDouble() != 0; }
  std::int64_t toLong() const {
    return isFloatingPoint() ? within(INT64_MIN, INT64_MAX) : integer_;
  }
  int toInt() const { return to<int>(); }

  /// The value as a `T`. Throws Error if `T` is an integer type that cannot hold it.
  template <class T>
  T to() const {
    if constexpr (std::is_same_v<T, bool>) {
      return toBool();
    } else if constexpr (std::is_integral_v<T>) {
      constexpr int kBits = 8 * sizeof(T) - std::is_signed_v<T>;
      constexpr std::int64_t kMost = INT64_MAX >> (kBits < 63 ? 63 - kBits : 0);
      return static_cast<T>(within(std::is_signed_v<T> ? -kMost - 1 : 0, kMost));
    } else if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(toDouble());
    } else {
      return T(toFloat());
    }
  }

 private:
  std::int64_t within(std::int64_t least, std::int64_t most) const;

  union {
    std::int64_t integer_;
    double real_;
  };
  ScalarType type_;
};

std::ostream& operator<<(std::ostream& out, const Scalar& value);

}  // namespace accrue
