// Loads elements that lie apart in memory into vectors.
#if defined(ACCRUE_KERNELS_CPU_STRIDED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_STRIDED_INL_H
#undef ACCRUE_KERNELS_CPU_STRIDED_INL_H
#else
#define ACCRUE_KERNELS_CPU_STRIDED_INL_H
#endif

#include <algorithm>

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

/// Calls body(i, tag, vector) with the elements from[i * stride] onwards, in vectors of any length,
/// until it has had `count` elements.
template <class T, class Body>
HWY_INLINE void for_each_strided(const T* from, std::int64_t stride, std::int64_t count,
                                 const Body& body) {
  std::int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<T> whole;
  constexpr std::int64_t kLanes = hn::MaxLanes(whole);
  // This also loads the gap after each element, so it must leave the last one.
  for (; stride == 2 && i + kLanes < count; i += kLanes) {
    const T* const pairs = from + 2 * i;
    body(i, whole,
         hn::ConcatEven(whole, hn::LoadU(whole, pairs + kLanes), hn::LoadU(whole, pairs)));
  }
#endif
  const hn::CappedTag<T, std::min<std::size_t>(8, 32 / sizeof(T))> few;
  constexpr std::int64_t kFew = hn::MaxLanes(few);
  for (; i + kFew <= count; i += kFew) body(i, few, load_strided(few, from + i * stride, stride));
  const hn::CappedTag<T, 1> one;
  for (; i < count; ++i) body(i, one, hn::LoadU(one, from + i * stride));
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
