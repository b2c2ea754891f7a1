// Sgd and Adam: each reads and writes a parameter and its state in one pass.
#include <cmath>

#include "kernels/cpu/list/driver-inl.h"
#include "kernels/families/optimizers.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/functors/optimizer.inl"

template <class T>
HWY_NOINLINE void update(const SgdStep<T>& settings, void* const* data, std::int64_t count) {
  const SgdStep<T> step = settings;  // vector stores may alias anything, but not a local
  auto* parameters = static_cast<T*>(data[0]);
  auto* buffers = static_cast<T*>(data[1]);
  const auto* gradients = static_cast<const T*>(data[2]);
  const auto pass = [&](auto with_momentum) HWY_ATTR {
    for_each_vector<T>(count, [&](std::int64_t i, auto n) HWY_ATTR {
      const Vec<T> parameter = load(parameters + i, n);
      Vec<T> direction = step.decayed(load(gradients + i, n), parameter);
      if (with_momentum) {
        Vec<T> buffer = load(buffers + i, n);
        direction = step.with_momentum(direction, buffer);
        store(buffer, buffers + i, n);
      }
      store(step.moved(parameter, direction), parameters + i, n);
    });
  };
  const bool has_momentum = buffers != nullptr && step.has_momentum();
  has_momentum ? pass(std::true_type()) : pass(std::false_type());
}

template <class T>
HWY_NOINLINE void update(const AdamStep<T>& settings, void* const* data, std::int64_t count) {
  const AdamStep<T> step = settings;
  auto* parameters = static_cast<T*>(data[0]);
  auto* firsts = static_cast<T*>(data[1]);
  auto* seconds = static_cast<T*>(data[2]);
  auto* maxima = static_cast<T*>(data[3]);
  const auto* gradients = static_cast<const T*>(data[4]);
  for_each_vector<T>(count, [&](std::int64_t i, auto n) HWY_ATTR {
    const Vec<T> parameter = load(parameters + i, n);
    Vec<T> first = load(firsts + i, n);
    Vec<T> second = load(seconds + i, n);
    step.update_moments(load(gradients + i, n), parameter, first, second);
    Vec<T> divisor = second;
    if (maxima != nullptr) {
      divisor = step.running_maximum(load(maxima + i, n), second);
      store(divisor, maxima + i, n);
    }
    store(first, firsts + i, n);
    store(second, seconds + i, n);
    store(step.moved(parameter, first, divisor), parameters + i, n);
  });
}

// `Written` counts the parameter and its kinds of state. Their ports come before the gradient's.
template <template <class> class Step, class StepParams, std::size_t Written>
Status optimize(const Call& call) noexcept {
  const Step<float> narrow(call.params.as<StepParams>());
  const Step<double> wide(call.params.as<StepParams>());
  for_each_segment(call.reads, total_count(call.reads), [&](const Segment& segment) HWY_ATTR {
    const ScalarType type = compute_type(call.writes[segment.tensor].dtype);
    Port ports[Written + 1];
    for (std::size_t i = 0; i < Written; ++i) {
      ports[i] = {&call.writes[i * call.reads.size() + segment.tensor], type, true};
    }
    ports[Written] = {&call.reads[segment.tensor], type, false};
    for_each_run(ports, segment, [&](void* const* data, std::int64_t count) {
      type == kFloat64 ? update(wide, data, count) : update(narrow, data, count);
    });

    const std::size_t last = Written * call.reads.size() + segment.tensor;
    if (last >= call.writes.size() || !call.writes[last].present()) return;
    const Operand& rounded = call.writes[last];
    const Port pair[] = {{ports[0].operand, type, false}, {&rounded, rounded.dtype, true}};
    for_each_run(pair, segment, [&](void* const* data, std::int64_t count) {
      converter(rounded.dtype, type)(data[1], 1, data[0], 1, count);
    });
  });
  return {};
}

}  // namespace

void add_optimizers(Table& table) {
  table[Op::Sgd] = optimize<SgdStep, SgdParams, 2>;
  table[Op::Adam] = optimize<AdamStep, AdamParams, 4>;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
