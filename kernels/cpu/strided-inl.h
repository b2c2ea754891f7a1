// Loads elements that lie apart in memory into vectors.
#if defined(ACCRUE_KERNELS_CPU_STRIDED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_STRIDED_INL_H
#undef ACCRUE_KERNELS_CPU_STRIDED_INL_H
#else
#define ACCRUE_KERNELS_CPU_STRIDED_INL_H
#endif

#include <algorithm>
#include <array>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

/// Loads lanes one by one and joins them. The gather instructions are microcoded on many cores.
template <class D>
HWY_INLINE hn::Vec<D> load_strided(D d, const hn::TFromD<D>* from,
                                   [[maybe_unused]] std::int64_t stride) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) > 1) {
    const hn::Half<D> half;
    constexpr std::int64_t kHalf = hn::MaxLanes(hn::Half<D>());
    return hn::Combine(d, load_strided(half, from + kHalf * stride, stride),
                       load_strided(half, from, stride));
  }
#endif
  return hn::LoadU(d, from);
}

#if HWY_TARGET != HWY_SCALAR
/// Loads kStride whole vectors, and keeps every kStride-th element.
template <int kStride, class T>
HWY_INLINE hn::Vec<hn::ScalableTag<T>> load_with_gaps(const T* from) {
  const hn::ScalableTag<T> d;
  constexpr std::size_t kLanes = hn::MaxLanes(d);
  if constexpr (kStride == 2) {
    return hn::ConcatEven(d, hn::LoadU(d, from + kLanes), hn::LoadU(d, from));
  } else {
    static constexpr auto kOrder = [] {
      std::array<hwy::MakeSigned<T>, kLanes> order{};
      for (std::size_t lane = 0; lane < kLanes; ++lane) order[lane] = lane * kStride % kLanes;
      return order;
    }();
    const auto order = hn::SetTableIndices(d, kOrder.data());
    auto kept = hn::TableLookupLanes(hn::LoadU(d, from + (kStride - 1) * kLanes), order);
    HWY_UNROLL(4)
    for (std::size_t k = kStride - 1; k > 0; --k) {
      const auto earlier = hn::TableLookupLanes(hn::LoadU(d, from + (k - 1) * kLanes), order);
      kept = hn::IfThenElse(hn::FirstN(d, (k * kLanes + kStride - 1) / kStride), earlier, kept);
    }
    return kept;
  }
}
#endif

/// Does what it can of for_each_strided() in whole vectors, and returns how many elements that was.
/// It never takes the last element, because the gap after that one may not exist.
template <int kStride, class T, class Body>
HWY_INLINE std::int64_t for_each_with_gaps([[maybe_unused]] const T* from,
                                           [[maybe_unused]] std::int64_t count,
                                           [[maybe_unused]] const Body& body) {
  std::int64_t i = 0;
  // Another thread may own the gaps. Their values are dropped, but a sanitizer would see a race.
#if HWY_TARGET != HWY_SCALAR && !HWY_IS_TSAN
  const hn::ScalableTag<T> d;
  constexpr std::int64_t kLanes = hn::MaxLanes(d);
  if constexpr (kStride == 2 || (sizeof(T) >= 4 && kStride < kLanes)) {
    for (; i + kLanes < count; i += kLanes) body(i, d, load_with_gaps<kStride>(from + i * kStride));
  }
#endif
  return i;
}

/// Calls body(i, tag, vector) with the elements from[i * stride] onwards, in vectors of any length,
/// until it has had `count` elements.
template <class T, class Body>
HWY_INLINE void for_each_strided(const T* from, std::int64_t stride, std::int64_t count,
                                 const Body& body) {
  std::int64_t i = 0;
  if (stride == 2) i = for_each_with_gaps<2>(from, count, body);
  if (stride == 3) i = for_each_with_gaps<3>(from, count, body);
  if (stride == 4) i = for_each_with_gaps<4>(from, count, body);
  const hn::CappedTag<T, std::min<std::size_t>(8, 32 / sizeof(T))> few;
  constexpr std::int64_t kFew = hn::MaxLanes(few);
  for (; i + kFew <= count; i += kFew) body(i, few, load_strided(few, from + i * stride, stride));
  const hn::CappedTag<T, 1> one;
  for (; i < count; ++i) body(i, one, hn::LoadU(one, from + i * stride));
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
