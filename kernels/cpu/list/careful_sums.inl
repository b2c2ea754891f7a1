// KahanAdd and StochasticAdd: sums that lose less in a narrow type.
#include "kernels/cpu/elements.h"
#include "kernels/cpu/list/driver-inl.h"
#include "kernels/functors/rounding.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/functors/kahan.inl"

template <class Sum>
HWY_NOINLINE void kahan_run(void* const* data, std::int64_t count) {
  using V = Vec<Wide<Sum>>;
  auto* const sums = static_cast<Sum*>(data[0]);
  auto* const losses = static_cast<Sum*>(data[1]);
  const auto* const terms = static_cast<const Sum*>(data[2]);
  const auto round = [](V x) HWY_ATTR { return V(Packing<Sum>::widen(Packing<Sum>::narrow(x))); };
  for_each_vector<Wide<Sum>>(count, [&](std::int64_t i, auto n) HWY_ATTR {
    V sum = load(sums + i, n);
    V lost = load(losses + i, n);
    add_compensated(sum, lost, load(terms + i, n), round);
    store(sum, sums + i, n);
    store(lost, losses + i, n);
  });
}

Status kahan_add(const Call& call) noexcept {
  const ScalarType type = call.writes[0].dtype;
  const Port ports[] = {
      {&call.writes[0], type, true}, {&call.writes[1], type, true}, {&call.reads[0], type, false}};
  for_each_segment(call.reads, call.reads[0].count, [&](const Segment& segment) HWY_ATTR {
    with_floating_type(type, [&]<class T>(T) {
      for_each_run(ports, segment,
                   [](void* const* data, std::int64_t count) { kahan_run<T>(data, count); });
    });
  });
  return {};
}

HWY_NOINLINE void stochastic_run(StochasticRounding round, void* const* data, std::int64_t first,
                                 std::int64_t count) {
  auto* const sums = static_cast<float*>(data[0]);
  const auto* const terms = static_cast<const float*>(data[1]);
  for (std::int64_t i = 0; i < count; ++i) sums[i] = round(sums[i] + terms[i], first + i);
}

Status stochastic_add(const Call& call) noexcept {
  const StochasticRounding round(call.params.as<RandomTicket>(), call.writes[0].dtype);
  const Port ports[] = {{&call.writes[0], kFloat32, true}, {&call.reads[0], kFloat32, false}};
  for_each_segment(call.reads, call.reads[0].count, [&](const Segment& segment) HWY_ATTR {
    std::int64_t position = segment.begin;
    for_each_run(ports, segment, [&](void* const* data, std::int64_t count) {
      stochastic_run(round, data, position, count);
      position += count;
    });
  });
  return {};
}

}  // namespace

void add_careful_sums(Table& table) {
  table[Op::KahanAdd] = kahan_add;
  table[Op::StochasticAdd] = stochastic_add;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
