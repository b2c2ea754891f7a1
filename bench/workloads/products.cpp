// Gradients that come out of matrix products, and so can be summed inside them.
#include "bench/worker/random.h"
#include "bench/workloads/workloads.h"

namespace worker {
namespace {

/// weights . (each row of `matrix`)
std::vector<double> weigh_rows(const std::vector<float>& matrix,
                               const std::vector<float>& weights) {
  std::vector<double> result(matrix.size() / weights.size());
  for (std::size_t row = 0; row < result.size(); ++row) {
    const float* values = &matrix[row * weights.size()];
    for (std::size_t i = 0; i < weights.size(); ++i) result[row] += double{values[i]} * weights[i];
  }
  return result;
}

/// Checks that gradient = 2 seed^T input by multiplying both sides with a random vector.
void verify_product(const Tensor& gradient, const Tensor& seed, const Tensor& input) {
  const std::vector<float> weights = Random().floats(input.size(1), 0.5, 1);
  const std::vector<double> weighed = weigh_rows(values_of(input), weights);
  const std::vector<double> found = weigh_rows(values_of(gradient), weights);
  const std::vector<float> seeds = values_of(seed);
  for (std::size_t row = 0; row < found.size(); ++row) {
    double expected = 0;
    for (std::size_t sample = 0; sample < weighed.size(); ++sample) {
      expected += 2 * seeds[sample * found.size() + row] * weighed[sample];
    }
    require(std::abs(found[row] - expected) < 1e-3, "a weight's gradient has the wrong values");
  }
}

}  // namespace

Products::Products(const Arguments& arguments) {
  if (arguments.text("sum") != arguments.text("term")) {
    throw Skipped("a product's gradient has the type of its weight");
  }
  const auto options =
      options_of(type_named(arguments.text("sum")).value(), arguments.text("device"));
  const std::vector<std::int64_t> counts = arguments.numbers("counts");
  const std::vector<std::int64_t> rows = arguments.numbers("rows");
  const std::int64_t batch = arguments.number("batch");
  Random random;
  const auto signs = [&](std::int64_t height, std::int64_t width) {
    return tensor_of(random.signs(height * width), {height, width}).to(options);
  };
  for (std::size_t i = 0; i < counts.size(); ++i) {
    const std::int64_t columns = counts[i] / rows[i];
    Tensor parameter = torch::zeros({rows[i], columns}, options).requires_grad_();
    parameter.mutable_grad() = torch::zeros_like(parameter);
    parameters.push_back(parameter);
    inputs.push_back(columns > 1 ? signs(batch, columns) : Tensor());
    seeds.push_back(columns > 1 ? signs(batch, rows[i]) : signs(rows[i], 1));
  }
}

Job Products::job(const Step& step) const {
  return {step, [*this, step] {
            step();
            step();
            for (std::size_t i = 0; i < parameters.size(); ++i) {
              if (inputs[i].defined()) {
                verify_product(parameters[i].grad(), seeds[i], inputs[i]);
              } else {
                require(parameters[i].grad().equal(seeds[i] * 2), "a bias has the wrong gradient");
              }
            }
          }};
}

Job Products::through_backward() const {
  Tensors roots = parameters;
  for (std::size_t i = 0; i < roots.size(); ++i) {
    if (inputs[i].defined()) roots[i] = torch::linear(inputs[i], parameters[i]);
  }
  return job(
      [roots, all = seeds] { torch::autograd::backward(roots, all, /*retain_graph=*/true); });
}

}  // namespace worker
