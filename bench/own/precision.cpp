// What each way of summing half-precision gradients costs, and what it loses.
#include <cmath>

#include "bench/own/own.h"
#include "bench/worker/random.h"

namespace worker {
namespace {

using namespace accrue;

/// Gradients overlap in one array, each this far after the last. Its signal has this period.
constexpr std::int64_t kShift = 64;

Precision mode_named(const std::string& name) {
  if (name == "Float32") return Precision::Float32;
  if (name == "Native") return Precision::Native;
  return name == "Kahan" ? Precision::Kahan : Precision::Stochastic;
}

/// Each element is a fixed signal plus noise of the same size.
Tensor noisy_gradients(std::int64_t length, const TensorOptions& options) {
  Random random;
  const std::vector<float> signal = random.floats(kShift);
  std::vector<float> values = random.floats(length);
  for (std::int64_t i = 0; i < length; ++i) values[i] += signal[i % kShift];
  return tensor_of(values, {length}).to(options);
}

std::vector<double> exact_mean(const std::vector<float>& values, std::int64_t count,
                               std::int64_t steps) {
  std::vector<double> mean(count);
  for (std::int64_t step = 0; step < steps; ++step) {
    for (std::int64_t i = 0; i < count; ++i) mean[i] += values[step * kShift + i];
  }
  for (double& value : mean) value /= static_cast<double>(steps);
  return mean;
}

}  // namespace

Job precision_window(const Arguments& arguments) {
  const std::int64_t count = arguments.number("count"), steps = arguments.number("steps");
  const ScalarType type = type_named(arguments.text("sum")).value();
  const Precision mode = mode_named(arguments.text("mode"));
  const TensorOptions options = options_of(type, arguments.text("device"));
  const Tensor all = noisy_gradients(count + steps * kShift, options);
  // Each Accumulator numbers its windows, and stochastic rounding depends on that number.
  const auto new_window = [=](const Tensor& w) -> Step {
    const AccumulatorOptions settings{.steps = steps, .precision = mode};
    return [=, accumulator = std::make_shared<Accumulator>(Tensors{w}, settings)] {
      for (std::int64_t i = 0; i < steps; ++i) {
        accumulator->backward(hand_over(w, [=] { return all.narrow(0, i * kShift, count); }));
      }
    };
  };
  const auto new_leaf = [=] { return zeros({count}, options).requires_grad_(); };
  const auto found = std::make_shared<Accuracy>();
  const Step check = [=] {
    const auto result = [&] {
      const Tensor w = new_leaf();
      new_window(w)();
      return values_of(w.grad());
    };
    const std::vector<float> first = result();
    const std::vector<double> expected = exact_mean(values_of(all), count, steps);
    *found = {relative_error(first, expected), first == result()};
    // Errors add up, or if they are random, as a square root. A sum that stalls stays below 1.
    const double rounding = mode == Precision::Float32 ? 0x1p-24
                            : type == kFloat16         ? 0x1p-10
                                                       : 0x1p-7;
    const auto n = static_cast<double>(steps);
    const double roundings = mode == Precision::Kahan        ? 4
                             : mode == Precision::Stochastic ? 1 + std::sqrt(n) / 2
                                                             : n + 1;
    require_close("the mean", first, expected, std::min(roundings * rounding, 0.999));
  };
  return {.step = new_window(new_leaf()), .check = check, .accuracy = [found] { return *found; }};
}

}  // namespace worker
