// The dtypes of tensor elements.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <type_traits>

namespace accrue {

/// A tensor's dtype. The enumerators' values are the same in every release, and are not in order of
/// width.
enum class ScalarType : std::uint8_t { Bool, Byte, Long, Half, BFloat16, Float, Double, Char, Int };
using Dtype = ScalarType;

constexpr ScalarType kBool = ScalarType::Bool;
constexpr ScalarType kUInt8 = ScalarType::Byte;
constexpr ScalarType kInt8 = ScalarType::Char;
constexpr ScalarType kInt32 = ScalarType::Int;
constexpr ScalarType kInt64 = ScalarType::Long;
constexpr ScalarType kFloat16 = ScalarType::Half;
constexpr ScalarType kBFloat16 = ScalarType::BFloat16;
constexpr ScalarType kFloat32 = ScalarType::Float;
constexpr ScalarType kFloat64 = ScalarType::Double;
constexpr ScalarType kByte = kUInt8;
constexpr ScalarType kChar = kInt8;
constexpr ScalarType kInt = kInt32;
constexpr ScalarType kLong = kInt64;
constexpr ScalarType kHalf = kFloat16;
constexpr ScalarType kFloat = kFloat32;
constexpr ScalarType kDouble = kFloat64;

namespace detail {
/// The length of a table that is in the order of ScalarType.
inline constexpr int kScalarTypeCount = static_cast<int>(kInt32) + 1;
}  // namespace detail

/// Bytes per element.
constexpr std::size_t elementSize(ScalarType type) {
  constexpr std::uint8_t kSizes[] = {1, 1, 8, 2, 2, 4, 8, 1, 4};
  return kSizes[static_cast<int>(type)];
}

constexpr bool isFloatingType(ScalarType type) { return type >= kFloat16 && type <= kFloat64; }

/// The dtype's name, such as "float32".
constexpr const char* toString(ScalarType type) {
  constexpr const char* kNames[] = {"bool",    "uint8",   "int64", "float16", "bfloat16",
                                    "float32", "float64", "int8",  "int32"};
  return kNames[static_cast<int>(type)];
}

std::ostream& operator<<(std::ostream& out, ScalarType type);

/// IEEE binary16. Converts to and from float, rounding to nearest even.
struct Half {
  std::uint16_t bits;

  Half() = default;
  constexpr Half(float value) : bits(narrow(value)) {}
  constexpr operator float() const {
    const std::uint32_t sign = (bits & 0x8000U) << 16;
    const std::uint32_t rest = bits & 0x7FFFU;
    std::uint32_t wide = (rest << 13) + (112U << 23);
    if (rest >= 0x7C00U) wide |= 0x7F800000U;
    if (rest < 0x0400U) wide = std::bit_cast<std::uint32_t>(static_cast<float>(rest) * 0x1p-24F);
    return std::bit_cast<float>(sign | wide);
  }

 private:
  static constexpr std::uint16_t narrow(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t sign = (wide >> 16) & 0x8000U;
    const std::uint32_t rest = wide & 0x7FFFFFFFU;
    if (rest > 0x7F800000U) return static_cast<std::uint16_t>(sign | 0x7E00U);
    if (rest >= 0x47800000U) return static_cast<std::uint16_t>(sign | 0x7C00U);
    if (rest < 0x38800000U) {
      // Floats next to 0.5 are spaced like subnormal halves, so this addition does the rounding.
      const float shifted = std::bit_cast<float>(rest) + 0.5F;
      return static_cast<std::uint16_t>(sign | (std::bit_cast<std::uint32_t>(shifted) & 0x7FFU));
    }
    const std::uint32_t rounded = rest - (112U << 23) + 0xFFFU + ((rest >> 13) & 1U);
    return static_cast<std::uint16_t>(sign | (rounded >> 13));
  }
};

/// bfloat16: the upper 16 bits of a float. Converts to and from float, rounding to nearest even.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  constexpr BFloat16(float value) : bits(narrow(value)) {}
  constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

 private:
  static constexpr std::uint16_t narrow(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    if ((wide & 0x7FFFFFFFU) > 0x7F800000U) return 0x7FC0U;
    return static_cast<std::uint16_t>((wide + 0x7FFFU + ((wide >> 16) & 1U)) >> 16);
  }
};

/// The ScalarType whose elements are of C++ type `T`.
template <class T>
constexpr ScalarType scalar_type_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, bool>) {
    return kBool;
  } else if constexpr (std::is_same_v<U, std::uint8_t>) {
    return kUInt8;
  } else if constexpr (std::is_same_v<U, std::int8_t>) {
    return kInt8;
  } else if constexpr (std::is_same_v<U, std::int32_t>) {
    return kInt32;
  } else if constexpr (std::is_integral_v<U> && std::is_signed_v<U> && sizeof(U) == 8) {
    return kInt64;
  } else if constexpr (std::is_same_v<U, Half>) {
    return kFloat16;
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return kBFloat16;
  } else if constexpr (std::is_same_v<U, float>) {
    return kFloat32;
  } else {
    static_assert(std::is_same_v<U, double>, "accrue has no tensors of this element type");
    return kFloat64;
  }
}

}  // namespace accrue
