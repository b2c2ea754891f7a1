// Accumulate and Scale: the updates that gradients get between a backward pass and a step.
#include <atomic>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/list/adders-inl.h"
#include "kernels/cpu/list/driver-inl.h"
#include "kernels/families/lists.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

void add_list_measures(Table& table);
void add_maps(Table& table);

namespace {

/// Kernels of other families, which add_accumulation() fills in.
constinit Table borrowed;

// Terms that lie apart are added as they are read, which beats buffering them.
HWY_NOINLINE bool try_add_strided(const Operand& sum, const Operand& term, const Segment& segment,
                                  double scale) {
  const Operand* const both[] = {&sum, &term};
  const Walk walk(both);
  if (walk.stride(0) != 1 || walk.stride(1) <= 1) return false;
  walk.for_each_run(segment.begin, segment.end, [&](const Walk::Offsets& at, std::int64_t count) {
    add_strided_run(
        {element(sum, at[0]), element(term, at[1]), count, walk.stride(1), sum.dtype, term.dtype},
        scale);
  });
  return true;
}

// Whether a run along the sum's memory would take one element from each of the term's cache lines.
bool is_crosswise(const Operand& sum, const Operand& term) {
  constexpr std::int64_t kFitsCache = 2048;
  if (sum.count <= kFitsCache) return false;
  for (int d = 0; d < sum.rank; ++d) {
    if (sum.sizes[d] > 1 && term.strides[d] == 1 && sum.strides[d] != 1) return true;
  }
  return false;
}

// The Add map goes through such pairs in square blocks, with the same arithmetic.
bool add_crosswise(const Operand& sum, const Operand& term, const Call& call) {
  const Operand inputs[] = {sum, term, constant_operand(call.params.as<AccumulateParams>().scale)};
  borrowed[Op::Add]({{&sum, 1}, inputs, {}, compute_type(sum.dtype)});
  bool found = false;
  Operand answer = call.writes.back();
  answer.data = &found;
  if (answer.present()) borrowed[Op::NonFinite]({{&answer, 1}, {&sum, 1}});
  return !found;
}

Status accumulate(const Call& call) noexcept {
  const double scale = call.params.as<AccumulateParams>().scale;
  const Operand& flag = call.writes.back();
  const std::int64_t total = total_count(call.reads);
  const bool far = total >= kFar;
  std::atomic<bool> finite = true;
  for_each_segment(call.reads, total, [&](const Segment& segment) HWY_ATTR {
    const Operand& sum = call.writes[segment.tensor];
    const Operand& term = call.reads[segment.tensor];
    if (is_crosswise(sum, term)) return;
    if (term.kind == Operand::Kind::Strided && !flag.present() &&
        try_add_strided(sum, term, segment, scale)) {
      return;
    }
    const AddRun add = add_run_for(sum.dtype, term.dtype);
    for_each_run({{&sum, sum.dtype, true}, {&term, term.dtype, false}}, segment,
                 [&](void* const* data, std::int64_t count) {
                   add(data[0], data[1], count, scale, far);
                   if (!flag.present()) return;
                   with_floating_type(sum.dtype, [&]<class T>(T) {
                     if (!all_finite(static_cast<const T*>(data[0]), count)) finite = false;
                   });
                 });
  });
  for (std::size_t i = 0; i < call.reads.size(); ++i) {
    const Operand& sum = call.writes[i];
    const Operand& term = call.reads[i];
    if (is_crosswise(sum, term) && !add_crosswise(sum, term, call)) finite = false;
  }
  if (flag.present() && !finite) *static_cast<bool*>(flag.data) = true;
  return {};
}

/// Returns whether the products are finite.
template <class Stored>
HWY_NOINLINE bool scale_run(Stored* values, std::int64_t count, double scale) {
  using T = Wide<Stored>;
  const Vec<T> factor(scale);
  FiniteWatch<T> watch;
  for_each_vector_unrolled<T>(count, [&](std::int64_t i, auto n, int /*turn*/) HWY_ATTR {
    const Vec<T> product = load(values + i, n) * factor;
    watch.see(product);
    store(product, values + i, n);
  });
  return watch.all_finite();
}

double number_in(const Operand& operand) {
  if (!operand.in_memory()) return operand.constant<double>();
  return with_floating_type(operand.dtype, [&]<class T>(T) {
    return cast<double>(*static_cast<const T*>(operand.data));
  });
}

Status scale(const Call& call) noexcept {
  const double factor = number_in(call.reads[0]);
  const std::span<const Operand> list = call.writes.first(call.writes.size() - 1);
  std::atomic<bool> found = false;
  for_each_segment(list, total_count(list), [&](const Segment& segment) HWY_ATTR {
    const Operand& tensor = list[segment.tensor];
    for_each_run({{&tensor, tensor.dtype, true}}, segment,
                 [&](void* const* data, std::int64_t count) {
                   with_floating_type(tensor.dtype, [&]<class T>(T) {
                     if (!scale_run(static_cast<T*>(data[0]), count, factor)) found = true;
                   });
                 });
  });
  if (found && call.writes.back().present()) *static_cast<bool*>(call.writes.back().data) = true;
  return {};
}

}  // namespace

void add_accumulation(Table& table) {
  table[Op::Accumulate] = accumulate;
  table[Op::Scale] = scale;
  table.flat = kFlatAdders;
  add_maps(borrowed);
  add_list_measures(borrowed);
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
