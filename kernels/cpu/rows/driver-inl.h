// What the row operations share: long sums, and tiles of rows in the wide type.
#if defined(ACCRUE_KERNELS_CPU_ROWS_DRIVER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_ROWS_DRIVER_INL_H
#undef ACCRUE_KERNELS_CPU_ROWS_DRIVER_INL_H
#else
#define ACCRUE_KERNELS_CPU_ROWS_DRIVER_INL_H
#endif

#include "kernels/cpu/convert-inl.h"
#include "kernels/cpu/fold-inl.h"
#include "kernels/cpu/tasks.h"
#include "kernels/families/rows.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

/// The kernel for float64 if the first input has that type, and else the one for all narrower
/// types.
template <auto kFloat, auto kDouble>
Status in_wide_type(const Call& call) noexcept {
  return call.reads[0].dtype == kFloat64 ? kDouble(call) : kFloat(call);
}

/// The sum of term(i, n) over the vectors of a row of any length. Short sums are added up in f64.
template <class T, class Term>
HWY_INLINE T row_sum(std::int64_t count, const Term& term) {
  constexpr std::int64_t kPiece = 128 * Vec<T>::kLanes;
  double total = 0;
  for (std::int64_t first = 0; first < count; first += kPiece) {
    total += short_sum<T>(std::min(kPiece, count - first),
                          [&](std::int64_t i, auto n) HWY_ATTR { return term(first + i, n); });
  }
  return static_cast<T>(total);
}

/// Where results for contiguous `operand` are computed before write_run(): in place if it holds T.
template <class T>
T* result_run(const Operand& operand, std::int64_t offset, T* buffer) {
  return operand.dtype == scalar_type_of<T>() ? static_cast<T*>(operand.data) + offset : buffer;
}

/// Some whole rows of a call's first output and of its first one or two inputs.
template <class T>
struct Rows {
  T* out;
  const T* in[2];
  std::int64_t first;
  std::int64_t count;
  std::int64_t length;
};

/// Calls body(rows) for tiles of rows whose elements each take `cost` operations.
template <class T, class Body>
Status for_each_rows(const Call& call, int inputs, std::int64_t cost, const Body& body) {
  const Operand& out = call.writes[0];
  if (out.count == 0) return {};
  const std::int64_t length = row_length(out);
  const std::int64_t count = out.count / length;
  const std::int64_t tile = std::min(count, items_per_tile(length * cost));
  const std::int64_t stage = out.dtype == scalar_type_of<T>() ? 0 : tile * length;
  return parallel_for_with_room<T>(
      count, tile, (1 + inputs) * stage,
      [&](std::int64_t begin, std::int64_t end, T* room) HWY_ATTR {
        const std::int64_t offset = begin * length;
        const std::int64_t elements = (end - begin) * length;
        Rows<T> rows{result_run(out, offset, room), {}, begin, end - begin, length};
        for (int k = 0; k < inputs; ++k)
          rows.in[k] = read_run(call.reads[k], offset, 1, elements, room + (1 + k) * stage);
        body(rows);
        write_run(out, offset, 1, elements, rows.out);
      });
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
