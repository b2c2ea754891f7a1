// Accumulate and Scale: the updates that gradients get between a backward pass and a step.
#include <atomic>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/family.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/list/accumulate.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/list/driver-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

// Returns whether every stored sum is finite.
template <class Sum, class Term>
HWY_NOINLINE bool add_run(void* sum_data, const void* term_data, std::int64_t count, double scale) {
  using T = Wide<Sum>;
  auto* sums = static_cast<Sum*>(sum_data);
  const auto* terms = static_cast<const Term*>(term_data);
  const Vec<T> factor(scale);
  FiniteWatch<T> watch;
  for_each_vector_unrolled<T>(count, [&](std::int64_t i, auto n, int /*turn*/) HWY_ATTR {
    const Vec<T> sum = keep_first(fma(factor, load(terms + i, n), load(sums + i, n)), n);
    store(sum, sums + i, n);
    // Rounding to half precision can overflow too.
    watch.see(Packing<Sum>::widen(Packing<Sum>::narrow(sum)));
  });
  return watch.all_finite();
}

struct Adder {
  bool (*run)(void* sums, const void* terms, std::int64_t count, double scale);
  ScalarType term_type;
};

template <class Sum, class Term>
constexpr Adder kAdder = {add_run<Sum, Term>, scalar_type_of<Term>()};

// Pairs without a loop of their own have their terms converted to the sum's wide type.
Adder adder_for(ScalarType sum, ScalarType term) {
  if (sum == kFloat32) {
    if (term == kFloat16) return kAdder<float, Half>;
    return term == kBFloat16 ? kAdder<float, BFloat16> : kAdder<float, float>;
  }
  if (sum == kFloat16) return term == sum ? kAdder<Half, Half> : kAdder<Half, float>;
  if (sum == kBFloat16) return term == sum ? kAdder<BFloat16, BFloat16> : kAdder<BFloat16, float>;
  return kAdder<double, double>;
}

Status accumulate(const Call& call) noexcept {
  const double scale = call.params[0].real;
  std::atomic<bool> finite = true;
  for_each_segment(call.reads, [&](const Segment& segment) HWY_ATTR {
    const Operand& sum = call.writes[segment.tensor];
    const Operand& term = call.reads[segment.tensor];
    const Adder adder = adder_for(sum.dtype, term.dtype);
    for_each_run({{&sum, sum.dtype, true}, {&term, adder.term_type, false}}, segment,
                 [&](void* const* data, std::int64_t count) {
                   if (!adder.run(data[0], data[1], count, scale)) finite = false;
                 });
  });
  const Operand& flag = call.writes.back();
  if (flag.present() && !finite) *static_cast<bool*>(flag.data) = true;
  return {};
}

template <class Stored>
HWY_NOINLINE void scale_run(Stored* values, std::int64_t count, double scale) {
  using T = Wide<Stored>;
  const Vec<T> factor(scale);
  for_each_vector_unrolled<T>(count, [&](std::int64_t i, auto n, int /*turn*/) HWY_ATTR {
    store(load(values + i, n) * factor, values + i, n);
  });
}

double number_in(const Operand& operand) {
  if (operand.in_memory()) {
    return with_floating_type(operand.dtype, [&]<class T>(T) {
      return cast<double>(*static_cast<const T*>(operand.data));
    });
  }
  return operand.dtype == kInt64 ? static_cast<double>(operand.value.integer) : operand.value.real;
}

Status scale(const Call& call) noexcept {
  const double factor = number_in(call.reads[0]);
  for_each_segment(call.writes, [&](const Segment& segment) HWY_ATTR {
    const Operand& tensor = call.writes[segment.tensor];
    for_each_run({{&tensor, tensor.dtype, true}}, segment,
                 [&](void* const* data, std::int64_t count) {
                   with_floating_type(tensor.dtype, [&]<class T>(T) {
                     scale_run(static_cast<T*>(data[0]), count, factor);
                   });
                 });
  });
  return {};
}

}  // namespace

void add_accumulation(Table& table) {
  table[Op::Accumulate] = accumulate;
  table[Op::Scale] = scale;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ACCRUE_EXPORT_FAMILY(add_accumulation)
#endif
