// Sums and maxima over one contiguous run.
#if defined(ACCRUE_KERNELS_CPU_FOLD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_FOLD_INL_H
#undef ACCRUE_KERNELS_CPU_FOLD_INL_H
#else
#define ACCRUE_KERNELS_CPU_FOLD_INL_H
#endif

#include <limits>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

/// Combines term(i, n) for the vectors of [0, count), in four independent chains.
template <class T, class Term, class Combine>
HWY_INLINE Vec<T> fold(std::int64_t count, Vec<T> identity, const Term& term,
                       const Combine& combine) {
  constexpr std::int64_t kStep = Vec<T>::kLanes;
  Vec<T> a = identity;
  std::int64_t i = 0;
  if (count >= 4 * kStep) {
    Vec<T> b = identity;
    Vec<T> c = identity;
    Vec<T> d = identity;
    for (; i + 4 * kStep <= count; i += 4 * kStep) {
      a = combine(a, term(i, Whole()));
      b = combine(b, term(i + kStep, Whole()));
      c = combine(c, term(i + 2 * kStep, Whole()));
      d = combine(d, term(i + 3 * kStep, Whole()));
    }
    a = combine(combine(a, b), combine(c, d));
  }
  for (; i + kStep <= count; i += kStep) a = combine(a, term(i, Whole()));
  if (kStep > 1 && i < count) a = combine(a, keep_first(term(i, count - i), count - i, identity));
  return a;
}

/// The error grows with `count`, which should be a few thousand at most.
template <class T, class Term>
HWY_INLINE T short_sum(std::int64_t count, const Term& term) {
  return sum_of_lanes(
      fold(count, Vec<T>(), term, [](Vec<T> a, Vec<T> b) HWY_ATTR { return a + b; }));
}

/// The greatest value, or -infinity for none. With a NaN among them, it is any one or NaN.
template <class T>
HWY_INLINE T unordered_max(const T* values, std::int64_t count) {
  return max_of_lanes(fold(
      count, Vec<T>(-std::numeric_limits<T>::infinity()),
      [values](std::int64_t i, auto n) HWY_ATTR { return load(values + i, n); },
      [](Vec<T> a, Vec<T> b) HWY_ATTR { return max(a, b); }));
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
