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

void add_maps(Table& table);
void add_list_measures(Table& table);

namespace {

// A bf16 is half of a float's word. Adding even and odd elements apart, each within its word, saves
// the shuffles that would take as long as all the rest. Returns how many elements it has done.
HWY_INLINE std::int64_t add_pairs([[maybe_unused]] BFloat16* sums,
                                  [[maybe_unused]] const BFloat16* terms,
                                  [[maybe_unused]] std::int64_t count,
                                  [[maybe_unused]] Vec<float> factor,
                                  [[maybe_unused]] FiniteWatch<float>& watch) {
  std::int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const Vec<float>::Tag floats;
  const hn::RebindToUnsigned<Vec<float>::Tag> words;
  const hn::Repartition<std::uint16_t, Vec<float>::Tag> halves;
  const auto upper = hn::Set(words, 0xFFFF0000U);
  const auto add = [&](auto sum, auto term) HWY_ATTR {
    const auto exact = hn::MulAdd(factor.raw, hn::BitCast(floats, term), hn::BitCast(floats, sum));
    const auto bits = hn::BitCast(words, exact);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto nearest = hn::And(hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), odd), upper);
    const auto result = hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(exact)),
                                       hn::Set(words, 0x7FC00000), nearest);
    watch.see(hn::BitCast(floats, result));
    return result;
  };
  for (; i + 2 * Vec<float>::kLanes <= count; i += 2 * Vec<float>::kLanes) {
    const auto sum = hn::BitCast(words, hn::LoadU(halves, &sums[i].bits));
    const auto term = hn::BitCast(words, hn::LoadU(halves, &terms[i].bits));
    const auto low = hn::ShiftRight<16>(add(hn::ShiftLeft<16>(sum), hn::ShiftLeft<16>(term)));
    const auto high = add(hn::And(sum, upper), hn::And(term, upper));
    hn::StoreU(hn::BitCast(halves, hn::Or(low, high)), halves, &sums[i].bits);
  }
#endif
  return i;
}

// Returns whether every stored sum is finite.
template <class Sum, class Term>
HWY_NOINLINE bool add_run(void* sum_data, const void* term_data, std::int64_t count, double scale) {
  using T = Wide<Sum>;
  auto* sums = static_cast<Sum*>(sum_data);
  const auto* terms = static_cast<const Term*>(term_data);
  const Vec<T> factor(scale);
  FiniteWatch<T> watch;
  if constexpr (std::is_same_v<Sum, BFloat16> && std::is_same_v<Term, BFloat16>) {
    const std::int64_t done = add_pairs(sums, terms, count, factor, watch);
    sums += done;
    terms += done;
    count -= done;
  }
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
  static const Table others = [] {
    Table table;
    add_maps(table);
    add_list_measures(table);
    return table;
  }();
  const Operand inputs[] = {sum, term};
  others[Op::Add]({{&sum, 1}, inputs, call.params, sum.dtype == kFloat64 ? kFloat64 : kFloat32});
  bool found = false;
  Operand answer = call.writes.back();
  answer.data = &found;
  if (answer.present()) others[Op::NonFinite]({{&answer, 1}, {&sum, 1}});
  return !found;
}

Status accumulate(const Call& call) noexcept {
  const double scale = call.params[0].real;
  std::atomic<bool> finite = true;
  for_each_segment(call.reads, [&](const Segment& segment) HWY_ATTR {
    const Operand& sum = call.writes[segment.tensor];
    const Operand& term = call.reads[segment.tensor];
    if (is_crosswise(sum, term)) return;
    const Adder adder = adder_for(sum.dtype, term.dtype);
    for_each_run({{&sum, sum.dtype, true}, {&term, adder.term_type, false}}, segment,
                 [&](void* const* data, std::int64_t count) {
                   if (!adder.run(data[0], data[1], count, scale)) finite = false;
                 });
  });
  for (std::size_t i = 0; i < call.reads.size(); ++i) {
    const Operand& sum = call.writes[i];
    const Operand& term = call.reads[i];
    if (is_crosswise(sum, term) && !add_crosswise(sum, term, call)) finite = false;
  }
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
