#include "bench/worker/mlp.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "bench/worker/random.h"

namespace worker {
namespace {

using Exact = std::vector<std::vector<double>>;

Exact zeros_shaped_like(const Exact& arrays) {
  Exact zeros;
  for (const auto& array : arrays) zeros.emplace_back(array.size());
  return zeros;
}

void add_sample_gradient(const Mlp& mlp, const Exact& parameters, std::int64_t sample,
                         Exact& gradients) {
  const std::size_t layers = mlp.widths.size() - 1;
  const auto image = mlp.images.begin() + sample * mlp.widths[0];
  Exact values{{image, image + mlp.widths[0]}};
  for (std::size_t layer = 0; layer < layers; ++layer) {
    const std::vector<double>& x = values.back();
    std::vector<double> y = parameters[2 * layer + 1];
    for (std::size_t o = 0; o < y.size(); ++o) {
      y[o] = std::transform_reduce(x.begin(), x.end(), &parameters[2 * layer][o * x.size()], y[o]);
      if (layer + 1 < layers) y[o] = std::max(y[o], 0.0);
    }
    values.push_back(y);
  }

  std::vector<double> delta = values.back();
  for (double& value : delta) value = std::exp(value);
  const double total = std::reduce(delta.begin(), delta.end());
  for (double& value : delta) value /= total * Mlp::kSamples;
  delta[mlp.labels[sample]] -= 1.0 / Mlp::kSamples;

  for (std::size_t layer = layers; layer-- > 0;) {
    const std::vector<double>& x = values[layer];
    std::vector<double> earlier(x.size());
    for (std::size_t o = 0; o < delta.size(); ++o) {
      const double factor = delta[o];
      gradients[2 * layer + 1][o] += factor;
      double* gradient = &gradients[2 * layer][o * x.size()];
      const double* weight = &parameters[2 * layer][o * x.size()];
      for (std::size_t i = 0; i < x.size(); ++i) gradient[i] += factor * x[i];
      for (std::size_t i = 0; layer > 0 && i < x.size(); ++i) {
        if (x[i] > 0) earlier[i] += factor * weight[i];
      }
    }
    delta = earlier;
  }
}

struct TwoSteps {
  Exact gradients;
  Exact parameters;
};

TwoSteps take_two_steps(const Mlp& mlp) {
  constexpr double kBeta1 = 0.9, kBeta2 = 0.999, kEpsilon = 1e-8, kDecay = 0.01;
  TwoSteps state;
  for (const auto& array : mlp.parameters)
    state.parameters.emplace_back(array.begin(), array.end());
  Exact first = zeros_shaped_like(state.parameters);
  Exact second = first;
  for (const int step : {1, 2}) {
    state.gradients = zeros_shaped_like(first);
    for (std::int64_t sample = 0; sample < Mlp::kSamples; ++sample) {
      add_sample_gradient(mlp, state.parameters, sample, state.gradients);
    }
    const double first_bias = 1 - std::pow(kBeta1, step), second_bias = 1 - std::pow(kBeta2, step);
    for (std::size_t p = 0; p < first.size(); ++p) {
      for (std::size_t i = 0; i < first[p].size(); ++i) {
        double direction = state.gradients[p][i];
        if (mlp.adamw) {
          first[p][i] = std::lerp(direction, first[p][i], kBeta1);
          second[p][i] = std::lerp(direction * direction, second[p][i], kBeta2);
          direction =
              first[p][i] / first_bias / (std::sqrt(second[p][i] / second_bias) + kEpsilon) +
              kDecay * state.parameters[p][i];
        }
        state.parameters[p][i] -= mlp.rate * direction;
      }
    }
  }
  return state;
}

}  // namespace

Mlp::Mlp(const Arguments& arguments)
    : widths(arguments.numbers("widths")),
      micro_batch(arguments.number("batch")),
      adamw(arguments.text("optimizer") == "AdamW"),
      rate(adamw ? 1e-5 : 1e-2) {
  Random random;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    const double radius = 1 / std::sqrt(static_cast<double>(widths[i - 1]));
    parameters.push_back(random.floats(widths[i] * widths[i - 1], radius));
    parameters.push_back(random.floats(widths[i], radius));
  }
  images = random.floats(kSamples * widths.front());
  labels = random.indices(kSamples, widths.back());
}

void Mlp::verify(const Arrays& gradients, const Arrays& updated) const {
  // Rounding can put a ReLU's input on either side of 0, which moves a gradient by up to 1%.
  constexpr double kTolerance = 0.02;
  static std::map<std::pair<std::vector<std::int64_t>, bool>, TwoSteps> known;
  TwoSteps& right = known[{widths, adamw}];
  if (right.gradients.empty()) right = take_two_steps(*this);

  for (std::size_t p = 0; p < parameters.size(); ++p) {
    const std::string name = "parameter " + std::to_string(p);
    require_close("the gradient of " + name, gradients.at(p), right.gradients[p], kTolerance);
    // The update alone: beside the weights themselves, a wrong one would not show.
    std::vector<float> found = updated.at(p);
    std::vector<double> expected = right.parameters[p];
    for (std::size_t i = 0; i < expected.size(); ++i) {
      found.at(i) -= parameters[p][i];
      expected[i] -= parameters[p][i];
    }
    require_close("the update of " + name, found, expected, kTolerance);
  }
}

}  // namespace worker
