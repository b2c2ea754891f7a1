// Parameters as one vector.
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using nn::utils::parameters_to_vector;
using nn::utils::vector_to_parameters;

class ParameterVector : public DeviceTest {};

TEST_F(ParameterVector, ListsElementsInRowMajorOrderWithHistory) {
  const Tensor matrix = constant({{1, 3}, {2, 4}}).t().detach().requires_grad_();
  const Tensor vector = parameters_to_vector({matrix, random_leaf({0}), leaf(5)});
  EXPECT_THAT(vector, Holds({1, 2, 3, 4, 5}));
  vector.backward(constant({6, 7, 8, 9, 0}));
  EXPECT_THAT(matrix.grad(), Holds({{6, 7}, {8, 9}}));
}

TEST_F(ParameterVector, ParametersShareTheVectorsMemoryAndGoOnTraining) {
  const std::vector<Tensor> parameters = {leaf({{0, 0}}), leaf(0)};
  optim::SGD sgd(parameters, 1);
  const Tensor vector = constant({1, 2, 3, 4});
  vector_to_parameters(vector, parameters);
  (parameters[0].sum() - parameters[1]).backward();
  sgd.step();
  EXPECT_THAT(parameters[0], Holds({{0, 1}}));
  EXPECT_THAT(vector, Holds({0, 1, 4, 4}));
}

TEST_F(ParameterVector, BadInputIsAnErrorBeforeAnyChange) {
  const Tensor w = leaf({1});
  EXPECT_ERROR(parameters_to_vector({}), "parameters_to_vector", "no parameters");
  EXPECT_ERROR(parameters_to_vector({w, Tensor()}), "parameters_to_vector", "undefined");
  EXPECT_ERROR(vector_to_parameters(constant({7}), {w, leaf(2)}), "vector_to_parameters", "2",
               "[1]");
  EXPECT_ERROR(vector_to_parameters(constant({{7}}), {w}), "[1, 1]");
  EXPECT_ERROR(vector_to_parameters(constant({7, 8}), {w, w * 2}), "leaf");
  EXPECT_ERROR(vector_to_parameters(indices({7}), {w}), "int64");
  EXPECT_THAT(w, Holds({1}));
  if (device().is_cpu()) return;
  EXPECT_ERROR(parameters_to_vector({w, ones({1})}), "cpu", "one device");
}

}  // namespace
}  // namespace accrue::test
