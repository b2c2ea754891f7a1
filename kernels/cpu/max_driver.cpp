// Max: finds the greatest of each chunk quickly, and looks for its position only if it leads.
#include <cmath>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/reduce_driver.h"

namespace accrue::detail::kernel::cpu {
namespace {

constexpr std::int64_t kChunk = 512;

template <class T>
struct Leader {
  T value{};
  std::int64_t position = -1;

  /// Takes in `count` values, the first of which is at `first`.
  void consider(const T* values, std::int64_t count, std::int64_t first, GreatestLoop<T> greatest) {
    const T best = greatest(values, count);
    if (position >= 0 && (std::isnan(value) || best <= value)) return;
    const T* found =
        std::find_if(values, values + count, [best](T x) { return x == best || std::isnan(x); });
    value = *found;
    position = first + (found - values);
  }
};

template <class T>
Leader<T> find_leader(const Operand& in, std::int64_t offset, const Walk& reduced,
                      GreatestLoop<T> greatest, Converter convert) {
  Leader<T> leader;
  std::int64_t seen = 0;
  const std::int64_t stride = reduced.stride(0);
  reduced.for_each_run(0, reduced.count(), [&](const Walk::Offsets& at, std::int64_t length) {
    for (std::int64_t done = 0; done < length; done += kChunk) {
      const std::int64_t count = std::min(kChunk, length - done);
      const void* values = element(in, offset + at[0] + done * stride);
      T stage[kChunk];
      if (in.dtype != scalar_type_of<T>() || stride != 1) {
        convert(stage, 1, values, stride, count);
        values = stage;
      }
      leader.consider(static_cast<const T*>(values), count, seen + done, greatest);
    }
    seen += length;
  });
  return leader;
}

}  // namespace

template <class T>
Status run_max(const Call& call, GreatestLoop<T> greatest, const Movers& movers) noexcept {
  const Operand& in = call.reads[0];
  const Operand& values = call.writes[0];
  const Operand& positions = call.writes[1];
  if (in.count == 0 || (!values.present() && !positions.present())) return {};
  const ReducedDims dims(in, call.writes, ReducedDims::Order::RowMajor);
  const Converter read = movers.converter(scalar_type_of<T>(), in.dtype);
  const Converter write = movers.converter(values.dtype, scalar_type_of<T>());
  const Walk& kept = dims.kept;
  parallel_for(kept.count(), items_per_tile(dims.reduced.count()),
               [&](std::int64_t begin, std::int64_t end) {
                 kept.for_each_run(begin, end, [&](const Walk::Offsets& at, std::int64_t length) {
                   for (std::int64_t i = 0; i < length; ++i) {
                     const Leader<T> leader =
                         find_leader(in, at[0] + i * kept.stride(0), dims.reduced, greatest, read);
                     if (values.present())
                       write(element(values, at[1] + i * kept.stride(1)), 0, &leader.value, 0, 1);
                     if (positions.present())
                       static_cast<std::int64_t*>(positions.data)[at[2] + i * kept.stride(2)] =
                           leader.position;
                   }
                 });
               });
  return {};
}

template Status run_max(const Call&, GreatestLoop<float>, const Movers&) noexcept;
template Status run_max(const Call&, GreatestLoop<double>, const Movers&) noexcept;
template Status run_max(const Call&, GreatestLoop<std::int64_t>, const Movers&) noexcept;

}  // namespace accrue::detail::kernel::cpu
