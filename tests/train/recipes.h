// The code of docs/recipes.md, and the model and data that its tests share. Include it once in a
// program.
#pragma once

#include "tests/support/device_test.h"

namespace accrue::test {

using autograd::variable_list;

#include "recipes.inc"

class Recipes : public DeviceTest {
 protected:
  static nn::Sequential network(std::int64_t outputs) {
    nn::Sequential layers(nn::Linear(3, 5), nn::Tanh(), nn::Linear(5, outputs));
    layers->to(device(), kFloat64);
    return layers;
  }

  /// Ten rows, in micro-batches of 1, 4, 2 and 3.
  static std::vector<Tensor> split(const Tensor& rows) { return rows.split({1, 4, 2, 3}); }
  Parts parts() const {
    Parts all;
    for (std::size_t i = 0; i < 4; ++i) all.push_back({split(inputs)[i], split(targets)[i]});
    return all;
  }

  static void expect_gradient_of(const Tensor& full_batch, const variable_list& parameters) {
    const variable_list expected = autograd::grad({full_batch}, parameters);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_THAT(parameters[i].grad(), IsCloseTo(expected[i], 1e-12)) << "parameter " << i;
    }
  }

  nn::Sequential model = network(4);
  const Tensor inputs = randn({10, 3}, options(kFloat64));
  const Tensor targets = randint(4, {10}, options(kInt64));
};

}  // namespace accrue::test
