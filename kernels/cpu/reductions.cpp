// The vector loops of the reductions.
#include <algorithm>

#include "kernels/cpu/family.h"
#include "kernels/cpu/reduce_driver.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reductions.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/convert-inl.h"
#include "kernels/cpu/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/functors/reduction.inl"

template <class Term, class T>
void by_row(T* sums, const T* matrix, std::int64_t stride, std::int64_t rows,
            std::int64_t columns) {
  for (std::int64_t r = 0; r < rows; ++r) {
    const T* row = matrix + r * stride;
    sums[r] += short_sum<T>(
        columns, [row](std::int64_t i, auto n) HWY_ATTR { return Term()(load(row + i, n)); });
  }
}

// Four rows at a time: few enough for the prefetcher, and the sums are stored a quarter as often.
template <class Term, class T>
void by_column(T* sums, const T* matrix, std::int64_t stride, std::int64_t rows,
               std::int64_t columns) {
  std::int64_t r = 0;
  for (; r + 4 <= rows; r += 4) {
    const T* top = matrix + r * stride;
    for_each_vector<T>(columns, [=](std::int64_t i, auto n) HWY_ATTR {
      const Vec<T> upper = Term()(load(top + i, n)) + Term()(load(top + stride + i, n));
      const Vec<T> lower =
          Term()(load(top + 2 * stride + i, n)) + Term()(load(top + 3 * stride + i, n));
      store(load(sums + i, n) + (upper + lower), sums + i, n);
    });
  }
  for (; r < rows; ++r) {
    const T* row = matrix + r * stride;
    for_each_vector<T>(columns, [=](std::int64_t i, auto n) HWY_ATTR {
      store(load(sums + i, n) + Term()(load(row + i, n)), sums + i, n);
    });
  }
}

template <Op op, class Term>
Status sum(const Call& call) noexcept {
  // Whether a number is zero is the same in every type that is at least as wide as its own.
  const bool logical = op == Op::All || op == Op::Any;
  const ScalarType compute = logical ? call.reads[0].dtype : call.compute;
  if (!logical && compute == kInt64) {
    return op == Op::Sum ? run_integer_sum(call, kMovers) : Status{Status::Unsupported};
  }
  if (compute == kFloat64)
    return run_sum<double>(op, call, {by_row<Term>, by_column<Term>}, kMovers);
  return run_sum<float>(op, call, {by_row<Term>, by_column<Term>}, kMovers);
}

template <class T>
T greatest(const T* values, std::int64_t count) {
  const T nans = short_sum<T>(count, [values](std::int64_t i, auto n) HWY_ATTR {
    return select(is_nan(load(values + i, n)), Vec<T>(1), Vec<T>(0));
  });
  return nans != 0 ? std::numeric_limits<T>::quiet_NaN() : unordered_max(values, count);
}

std::int64_t greatest_integer(const std::int64_t* values, std::int64_t count) {
  return *std::max_element(values, values + count);
}

Status maximum(const Call& call) noexcept {
  if (call.compute == kInt64) return run_max<std::int64_t>(call, greatest_integer, kMovers);
  if (call.compute == kFloat64) return run_max<double>(call, greatest<double>, kMovers);
  return run_max<float>(call, greatest<float>, kMovers);
}

}  // namespace

void add_reductions(Table& table) {
  table[Op::Sum] = sum<Op::Sum, PlainTerm>;
  table[Op::Norm] = sum<Op::Norm, SquareTerm>;
  table[Op::All] = sum<Op::All, ZeroTerm>;
  table[Op::Any] = sum<Op::Any, NonzeroTerm>;
  table[Op::Max] = maximum;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ACCRUE_EXPORT_FAMILY(add_reductions)
#endif
