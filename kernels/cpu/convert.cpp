// The converters: vectorised for contiguous half precision, copies and fills; plain loops
// otherwise.
#include <algorithm>
#include <cstring>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/family.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/convert.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/convert-inl.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

template <class T>
constexpr bool kComputesInFloat = kIsHalf<T> || std::is_same_v<T, float>;

template <class To, class From>
void convert(void* destination, std::int64_t to_stride, const void* source,
             std::int64_t from_stride, std::int64_t count) {
  // A bool is read as a byte, so that foreign memory may hold any nonzero value for true.
  constexpr bool kFromBool = std::is_same_v<From, bool>;
  auto* to = static_cast<To*>(destination);
  const auto* from = static_cast<const std::conditional_t<kFromBool, std::uint8_t, From>*>(source);
  const auto at = [from](std::int64_t i) { return cast<To>(static_cast<From>(from[i])); };

  if (to_stride == 1 && from_stride == 0) {
    if (count > 0) std::fill_n(to, count, at(0));
    return;
  }
  if (to_stride == 1 && from_stride == 1) {
    if constexpr (std::is_same_v<To, From>) {
      std::memcpy(to, from, static_cast<std::size_t>(count) * sizeof(To));
      return;
    } else if constexpr (kComputesInFloat<To> && kComputesInFloat<From>) {
      for_each_vector<float>(
          count, [&](std::int64_t i, auto n) HWY_ATTR { store(load(from + i, n), to + i, n); });
      return;
    } else if constexpr (!kIsHalf<To> && !kIsHalf<From>) {
      for (std::int64_t i = 0; i < count; ++i) to[i] = at(i);  // the compiler vectorises this
      return;
    }
  }
  for (std::int64_t i = 0; i < count; ++i) to[i * to_stride] = at(i * from_stride);
}

// In the order of ScalarType.
template <class... Types>
struct Converters {
  using Row = std::array<Converter, sizeof...(Types)>;
  template <class To>
  static constexpr Row kInto = {convert<To, Types>...};
  static constexpr Row kAll[] = {kInto<Types>...};
};

}  // namespace

Converter converter(ScalarType to, ScalarType from) {
  using All = Converters<bool, std::uint8_t, std::int64_t, Half, BFloat16, float, double>;
  return All::kAll[static_cast<int>(to)][static_cast<std::size_t>(from)];
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
