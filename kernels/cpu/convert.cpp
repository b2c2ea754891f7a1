// The converters: vectorised for fills, copies and the common pairs of types, else plain loops.
#include <algorithm>
#include <cstring>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/family.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/convert.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/convert-inl.h"
#include "kernels/cpu/simd-inl.h"
#include "kernels/cpu/strided-inl.h"

#ifndef ACCRUE_KERNELS_CPU_CONVERT_SHARED
#define ACCRUE_KERNELS_CPU_CONVERT_SHARED
namespace accrue::detail::kernel::cpu {
namespace {

// A bool is read as a byte, so that foreign memory may hold any nonzero value for true.
template <class To, class From>
To convert_one(const void* from, std::int64_t i) {
  if constexpr (std::is_same_v<From, bool>) {
    return cast<To>(static_cast<const std::uint8_t*>(from)[i] != 0);
  } else {
    return cast<To>(static_cast<const From*>(from)[i]);
  }
}

// Shared by all targets.
template <class To, class From>
HWY_NOINLINE void convert_strided(To* to, std::int64_t to_stride, const void* from,
                                  std::int64_t from_stride, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i)
    to[i * to_stride] = convert_one<To, From>(from, i * from_stride);
}

}  // namespace
}  // namespace accrue::detail::kernel::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

template <class T>
constexpr bool kComputesInFloat = kIsHalf<T> || std::is_same_v<T, float>;

template <class T>
constexpr bool kIsFloating = kIsHalf<T> || std::is_floating_point_v<T>;

constexpr std::int64_t kWorthGathering = 16;

// Masks, images and quantized weights, to and from f32: the other pairs that are worth their code.
template <class A, class B>
constexpr bool kByteAndFloat = sizeof(A) == 1 && std::is_same_v<B, float>;

template <class T>
HWY_NOINLINE void fill(T* to, T value, std::int64_t count) {
  if constexpr (std::is_floating_point_v<T>) {
    for_each_vector<T>(count,
                       [=](std::int64_t i, auto n) HWY_ATTR { store(Vec<T>(value), to + i, n); });
  } else {
    std::fill_n(to, count, value);
  }
}

template <class T>
HWY_NOINLINE void gather(T* to, const T* from, std::int64_t stride, std::int64_t count) {
  for_each_strided(from, stride, count, [=](std::int64_t i, auto d, auto values) HWY_ATTR {
    hn::StoreU(values, d, to + i);
  });
}

template <class To, class From>
void convert(void* destination, std::int64_t to_stride, const void* source,
             std::int64_t from_stride, std::int64_t count);

/// Two conversions that have vector loops, for a pair of types or a stride that has none.
template <class To, class Middle, class From>
HWY_NOINLINE void convert_through(To* to, const void* source, std::int64_t stride,
                                  std::int64_t count) {
  constexpr std::int64_t kRun = 256;
  HWY_ALIGN std::byte buffer[kRun * sizeof(Middle)];
  for (std::int64_t i = 0; i < count; i += kRun) {
    const std::int64_t run = std::min(kRun, count - i);
    convert<Middle, From>(buffer, 1, static_cast<const From*>(source) + i * stride, stride, run);
    convert<To, Middle>(to + i, 1, buffer, 1, run);
  }
}

template <class To, class From>
void convert(void* destination, std::int64_t to_stride, const void* source,
             std::int64_t from_stride, std::int64_t count) {
  auto* to = static_cast<To*>(destination);
  if (count == 0) return;
  if (to_stride == 1 && from_stride == 0) return fill(to, convert_one<To, From>(source, 0), count);
  if (to_stride == 1 && from_stride == 1) {
    if constexpr (std::is_same_v<To, From>) {
      std::memcpy(to, source, static_cast<std::size_t>(count) * sizeof(To));
      return;
    } else if constexpr (kComputesInFloat<To> && kComputesInFloat<From>) {
      const auto* from = static_cast<const From*>(source);
      for_each_vector<float>(
          count, [=](std::int64_t i, auto n) HWY_ATTR { store(load(from + i, n), to + i, n); });
      return;
    } else if constexpr ((std::is_floating_point_v<To> && std::is_floating_point_v<From>) ||
                         kByteAndFloat<From, To> ||
                         (kByteAndFloat<To, From> && std::is_same_v<To, bool>)) {
      for (std::int64_t i = 0; i < count; ++i) to[i] = convert_one<To, From>(source, i);
      return;
    } else if constexpr (kIsFloating<To> && kIsFloating<From>) {
      return convert_through<To, float, From>(to, source, 1, count);
    }
  }
  if constexpr (kIsFloating<To> && kIsFloating<From>) {
    using Bits = typename Packing<From>::Bits;
    if (to_stride == 1 && count >= kWorthGathering) {
      if constexpr (std::is_same_v<To, From>) {
        return gather(static_cast<Bits*>(destination), static_cast<const Bits*>(source),
                      from_stride, count);
      } else {
        return convert_through<To, From, From>(to, source, from_stride, count);
      }
    }
  }
  convert_strided<To, From>(to, to_stride, source, from_stride, count);
}

template <class T>
void transpose(void* destination, std::int64_t to_stride, const void* source,
               std::int64_t from_stride, std::int64_t rows, std::int64_t columns) {
  auto* to = static_cast<T*>(destination);
  const auto* from = static_cast<const T*>(source);
  std::int64_t c = 0;
#if HWY_TARGET != HWY_SCALAR
  using Bits = typename Packing<T>::Bits;
  const hn::Full128<Bits> d;
  constexpr int kSide = 16 / sizeof(T);
  for (; c + kSide <= columns; c += kSide) {
    const T* top = from + c * from_stride;
    std::int64_t r = 0;
    for (; r + kSide <= rows; r += kSide) {
      // std::array is compiled for no particular target, so it cannot construct NEON's vectors.
      hn::Vec<hn::Full128<Bits>> lines[kSide], old[kSide];
      HWY_UNROLL(8)
      for (int i = 0; i < kSide; ++i) {
        lines[i] = hn::LoadU(d, reinterpret_cast<const Bits*>(top + r + i * from_stride));
      }
      // Each perfect shuffle moves one bit of an element's line into its lane.
      HWY_UNROLL(8)
      for (int span = 1; span < kSide; span *= 2) {
        HWY_UNROLL(8)
        for (int i = 0; i < kSide; ++i) old[i] = lines[i];
        HWY_UNROLL(8)
        for (int i = 0; i < kSide; i += 2) {
          lines[i] = hn::InterleaveLower(d, old[i / 2], old[(i + kSide) / 2]);
          lines[i + 1] = hn::InterleaveUpper(d, old[i / 2], old[(i + kSide) / 2]);
        }
      }
      HWY_UNROLL(8)
      for (int i = 0; i < kSide; ++i) {
        hn::StoreU(lines[i], d, reinterpret_cast<Bits*>(to + (r + i) * to_stride + c));
      }
    }
    for (; r < rows; ++r)
      convert_strided<T, T>(to + r * to_stride + c, 1, top + r, from_stride, kSide);
  }
#endif
  for (; c < columns; ++c)
    convert_strided<T, T>(to + c, to_stride, from + c * from_stride, 1, rows);
}

template <class... Types>
struct MoversFor {
  static_assert(sizeof...(Types) == kScalarTypeCount);

  template <class To>
  static constexpr std::array<Converter, kScalarTypeCount> kInto = {convert<To, Types>...};
  static constexpr Movers kAll = {{kInto<Types>...}, transpose<float>, transpose<BFloat16>};
};

}  // namespace

// In the order of ScalarType.
constinit const Movers kMovers = MoversFor<bool, std::uint8_t, std::int64_t, Half, BFloat16, float,
                                           double, std::int8_t, std::int32_t>::kAll;

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
