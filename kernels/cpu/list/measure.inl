// ListNorm and NonFinite: one answer about a whole list of tensors.
#include <atomic>
#include <cmath>
#include <limits>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/list/driver-inl.h"
#include "kernels/cpu/scratch.h"
#include "kernels/families/lists.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Joins two partial results of the p-norm: sums of powers, or greatest magnitudes. NaN wins.
double join(double a, double b, double p) {
  return p == kInfinity && !std::isnan(a + b) ? std::max(a, b) : a + b;
}

template <class Stored, class Add>
HWY_INLINE double sum_over(const Stored* values, std::int64_t count, const Add& add) {
  using T = Wide<Stored>;
  // Short enough for f32 sums to stay accurate.
  constexpr std::int64_t kChunk = 256 * Vec<T>::kLanes;
  double total = 0;
  for (std::int64_t first = 0; first < count; first += kChunk) {
    Vec<T> sums[4];
    for_each_vector_unrolled<T>(std::min(kChunk, count - first),
                                [&](std::int64_t i, auto n, int turn) HWY_ATTR {
                                  sums[turn] = add(load(values + first + i, n), sums[turn]);
                                });
    total += sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  return total;
}

template <class Stored>
HWY_INLINE double greatest_magnitude(const Stored* values, std::int64_t count) {
  using T = Wide<Stored>;
  Vec<T> greatest;
  Vec<T> sum;  // of magnitudes, so it is NaN only if one of them is
  for_each_vector<T>(count, [&](std::int64_t i, auto n) HWY_ATTR {
    const Vec<T> magnitude = abs(load(values + i, n));
    greatest = max(greatest, magnitude);
    sum = sum + magnitude;
  });
  return any(is_nan(sum)) ? std::numeric_limits<double>::quiet_NaN() : max_of_lanes(greatest);
}

template <class Stored>
HWY_NOINLINE double partial_norm(const Stored* values, std::int64_t count, double p) {
  using V = Vec<Wide<Stored>>;
  if (p == kInfinity) return greatest_magnitude(values, count);
  double sum = kInfinity;
  if (p == 1) sum = sum_over(values, count, [](V x, V rest) HWY_ATTR { return abs(x) + rest; });
  if (p == 2) sum = sum_over(values, count, [](V x, V rest) HWY_ATTR { return fma(x, x, rest); });
  if (sum != kInfinity) return sum;
  // Any other power, or a sum that overflowed f32 and may yet have a finite root.
  sum = 0;
  for (std::int64_t i = 0; i < count; ++i) sum += std::pow(std::abs(cast<double>(values[i])), p);
  return sum;
}

Status list_norm(const Call& call) noexcept {
  const Operand& out = call.writes[0];
  const double p = call.params.as<ListNormParams>().p;
  const std::int64_t total = total_count(call.reads);
  const std::int64_t tiles = ceil_div(total, kListTile);
  const Scratch<double> partials(tiles);
  if (!partials) return partials.failure();
  std::fill_n(partials.data(), tiles, 0.0);

  for_each_segment(call.reads, total, [&](const Segment& segment) HWY_ATTR {
    const Operand& tensor = call.reads[segment.tensor];
    const ScalarType type = out.dtype == kFloat64 ? kFloat64 : tensor.dtype;
    double& partial = partials.data()[segment.tile];
    for_each_run({{&tensor, type, false}}, segment, [&](void* const* data, std::int64_t count) {
      with_floating_type(type, [&]<class T>(T) {
        partial = join(partial, partial_norm(static_cast<const T*>(data[0]), count, p), p);
      });
    });
  });

  double norm = 0;
  for (std::int64_t tile = 0; tile < tiles; ++tile) norm = join(norm, partials.data()[tile], p);
  if (p != kInfinity) norm = p == 2 ? std::sqrt(norm) : std::pow(norm, 1 / p);
  write_run(out, 0, 1, 1, &norm);
  return {};
}

Status non_finite(const Call& call) noexcept {
  std::atomic<bool> found = false;
  for_each_segment(call.reads, total_count(call.reads), [&](const Segment& segment) HWY_ATTR {
    if (found) return;
    const Operand& tensor = call.reads[segment.tensor];
    for_each_run({{&tensor, tensor.dtype, false}}, segment,
                 [&](void* const* data, std::int64_t count) {
                   with_floating_type(tensor.dtype, [&]<class T>(T) {
                     if (!all_finite(static_cast<const T*>(data[0]), count)) found = true;
                   });
                 });
  });
  *static_cast<bool*>(call.writes[0].data) = found;
  return {};
}

}  // namespace

void add_list_measures(Table& table) {
  table[Op::ListNorm] = list_norm;
  table[Op::NonFinite] = non_finite;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
