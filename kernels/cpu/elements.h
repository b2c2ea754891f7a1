// From a ScalarType to its C++ type, and conversions between single elements.
#pragma once

#include <accrue/dtype.h>

#include <cstdint>
#include <type_traits>

namespace accrue::detail::kernel::cpu {

// NOLINTBEGIN(bugprone-branch-clone): the branches differ in their types

/// Returns visit(T()), where T is the element type of the floating `type`.
template <class Visit>
decltype(auto) with_floating_type(ScalarType type, const Visit& visit) {
  switch (type) {
    case kFloat16: return visit(Half());
    case kBFloat16: return visit(BFloat16());
    case kFloat64: return visit(double());
    default: return visit(float());
  }
}

/// The same for every type.
template <class Visit>
decltype(auto) with_type(ScalarType type, const Visit& visit) {
  switch (type) {
    case kBool: return visit(bool());
    case kUInt8: return visit(std::uint8_t());
    case kInt8: return visit(std::int8_t());
    case kInt32: return visit(std::int32_t());
    case kInt64: return visit(std::int64_t());
    default: return with_floating_type(type, visit);
  }
}

// NOLINTEND(bugprone-branch-clone)

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

/// static_cast, made defined for numbers that no integer can hold.
template <class To, class From>
To cast(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return cast<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    const bool fits = value >= From(-0x1p63) && value < From(0x1p63);
    return static_cast<To>(fits ? static_cast<std::int64_t>(value) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace accrue::detail::kernel::cpu
