// The promises that every row of the op table keeps.
#include <algorithm>
#include <cmath>
#include <cstddef>

#include "tests/ops/op_cases.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

struct Family {
  const char* name;
  OpCases (*cases)();
};

enum class Strides {
  Contiguous,
  Reversed,   ///< Without gaps, and the first dimension varies fastest.
  Scattered,  ///< Reversed, with gaps, and not at the start of its memory.
};

Tensor laid_out(const Array& array, ScalarType type, Strides layout = Strides::Contiguous) {
  const Tensor source = DeviceTest::constant(array.values, type).view(array.sizes);
  if (layout == Strides::Contiguous) return source.clone();
  const bool gaps = layout == Strides::Scattered;
  Sizes strides;
  std::int64_t step = gaps ? 2 : 1;
  for (const std::int64_t size : array.sizes) {
    strides.push_back(step);
    step = step * std::max<std::int64_t>(size, 1) + gaps;
  }
  Sizes sizes = array.sizes;
  sizes.push_back(2);
  strides.push_back(step);
  return empty_strided(sizes, strides, source.options()).select(-1, gaps).copy_(source).detach();
}

/// The row's inputs. Its variables are of `type` and require grad.
Tensors inputs_of(const OpCase& row, ScalarType type, Strides layout = Strides::Contiguous) {
  Tensors inputs;
  for (const Array& array : row.arrays()) {
    const Input& input = row.inputs[inputs.size()];
    ScalarType own = type;
    if (input.kind == Input::Kind::Integer) own = kInt64;
    if (input.kind == Input::Kind::Bool) own = kBool;
    inputs.push_back(laid_out(array, own, layout).requires_grad_(input.is_variable()));
  }
  return inputs;
}

Array seed_for(const Tensor& result) {
  int position = 0;
  return tabulate(result.sizes().vec(), [&](const Index&) { return ++position % 5 * 0.5 - 1.25; });
}

struct Outcome {
  Tensor result;
  Tensors gradients;  ///< Undefined for an input that does not require grad.
};

Outcome evaluate(const OpCase& row, const Tensors& inputs, Strides seed = Strides::Contiguous,
                 bool create_graph = false) {
  Outcome outcome{row.run(inputs), {}};
  const Tensor& result = outcome.result;
  if (result.requires_grad()) {
    result.backward(laid_out(seed_for(result), result.scalar_type(), seed), {}, create_graph);
  }
  for (const Tensor& input : inputs) {
    outcome.gradients.push_back(std::exchange(input.mutable_grad(), {}));
  }
  return outcome;
}

Outcome in_float64(const OpCase& row) { return evaluate(row, inputs_of(row, kFloat64)); }

void expect_same(const Outcome& actual, const Outcome& expected, double tolerance) {
  EXPECT_THAT(actual.result, IsCloseTo(expected.result, tolerance));
  for (std::size_t i = 0; i < expected.gradients.size(); ++i) {
    if (!expected.gradients[i].defined()) continue;
    EXPECT_THAT(actual.gradients[i], IsCloseTo(expected.gradients[i], tolerance))
        << "the gradient of input " << i;
  }
}

constexpr double kRounding = 1e-12;

class OpTable : public DeviceTest, public ::testing::WithParamInterface<Family> {
 protected:
  static void for_each_row(const std::function<void(const OpCase&)>& check) {
    for (const OpCase& row : GetParam().cases()) {
      SCOPED_TRACE(row.title());
      EXPECT_NO_THROW(check(row));
    }
  }

  /// Finite differences need a floating result that is a number: not the mean of nothing.
  static void for_each_differentiable_row(const std::function<void(const OpCase&)>& check) {
    for_each_row([&](const OpCase& row) {
      if (!row.type && std::isfinite(total(row.reference(row.arrays()).values))) check(row);
    });
  }
};

TEST_P(OpTable, ValuesMatchPlainLoops) {
  for_each_row([](const OpCase& row) {
    const Tensor result = row.run(inputs_of(row, kFloat64));
    const Array expected = row.reference(row.arrays());
    ASSERT_EQ(result.sizes().vec(), expected.sizes);
    EXPECT_THAT(
        to_vector<double>(result),
        ::testing::Pointwise(::testing::NanSensitiveDoubleNear(kRounding), expected.values));
    EXPECT_EQ(result.scalar_type(), row.type.value_or(kFloat64));
    EXPECT_EQ(result.device().type(), device().type());
    EXPECT_EQ(result.requires_grad(), !row.type);
  });
}

TEST_P(OpTable, GradientsMatchFiniteDifferences) {
  for_each_differentiable_row([](const OpCase& row) {
    EXPECT_TRUE(
        autograd::gradcheck(row.run, inputs_of(row, kFloat64), {.atol = 1e-6, .rtol = 1e-6}));
  });
}

TEST_P(OpTable, SecondDerivativesMatchFiniteDifferences) {
  for_each_differentiable_row([](const OpCase& row) {
    EXPECT_TRUE(autograd::gradgradcheck(row.run, inputs_of(row, kFloat64), {.rtol = 1e-5}));
  });
}

TEST_P(OpTable, RecordedPassGivesTheSameGradients) {
  const Warnings about_cycles;
  for_each_row([](const OpCase& row) {
    const Outcome recorded = evaluate(row, inputs_of(row, kFloat64), Strides::Contiguous, true);
    expect_same(recorded, in_float64(row), kRounding);
  });
}

TEST_P(OpTable, NarrowTypesAgreeWithFloat64) {
  const std::pair<ScalarType, double> tolerances[] = {
      {kFloat32, 0x1p-18}, {kFloat16, 0x1p-8}, {kBFloat16, 0x1p-5}};
  for_each_row([&](const OpCase& row) {
    const Outcome expected = in_float64(row);
    for (const auto& [type, tolerance] : tolerances) {
      SCOPED_TRACE(type);
      const Outcome narrow = evaluate(row, inputs_of(row, type));
      expect_same(narrow, expected, tolerance);
      EXPECT_EQ(narrow.result.scalar_type(), row.type.value_or(type));
    }
  });
}

TEST_P(OpTable, LayoutDoesNotMatter) {
  for_each_row([](const OpCase& row) {
    for (const ScalarType type : {kFloat64, kFloat32}) {
      const Outcome expected = evaluate(row, inputs_of(row, type));
      for (const Strides layout : {Strides::Reversed, Strides::Scattered}) {
        for (const Strides seed : {Strides::Contiguous, layout}) {
          expect_same(evaluate(row, inputs_of(row, type, layout), seed), expected,
                      type == kFloat64 ? kRounding : 1e-6);
        }
      }
    }
  });
}

TEST_P(OpTable, GradientDoesNotDependOnWhichOthersAreWanted) {
  for_each_differentiable_row([](const OpCase& row) {
    const Outcome together = in_float64(row);
    for (std::size_t i = 0; i < row.inputs.size(); ++i) {
      if (!together.gradients[i].defined()) continue;
      const Tensors inputs = inputs_of(row, kFloat64);
      for (std::size_t j = 0; j < inputs.size(); ++j) inputs[j].requires_grad_(i == j);
      EXPECT_THAT(evaluate(row, inputs).gradients[i], IsCloseTo(together.gradients[i], kRounding));
    }
  });
}

TEST_P(OpTable, SecondPassDoublesTheGradientsAndChangesNothingElse) {
  for_each_differentiable_row([](const OpCase& row) {
    const Outcome once = in_float64(row);
    const Tensors inputs = inputs_of(row, kFloat64);
    const Tensor result = row.run(inputs);
    const Tensor seed = laid_out(seed_for(result), kFloat64);
    result.backward(seed, true);
    result.backward(seed);
    EXPECT_THAT(result, IsCloseTo(once.result, 0));
    EXPECT_EQ(to_vector<double>(seed), seed_for(result).values);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_EQ(to_vector<double>(inputs[i]), to_vector<double>(inputs_of(row, kFloat64)[i]));
      if (!once.gradients[i].defined()) continue;
      EXPECT_THAT(inputs[i].grad(), IsCloseTo(once.gradients[i] * 2, kRounding));
    }
  });
}

TEST_P(OpTable, UndefinedOperandIsAnError) {
  for_each_row([](const OpCase& row) {
    Tensors inputs = inputs_of(row, kFloat32);
    inputs[0].reset();
    EXPECT_ERROR(row.run(inputs), "undefined");
  });
}

INSTANTIATE_TEST_SUITE_P(
    , OpTable,
    ::testing::Values(Family{"Elementwise", elementwise_cases}, Family{"Shapes", shape_cases},
                      Family{"Reductions", reduction_cases}, Family{"Products", product_cases},
                      Family{"Convolutions", convolution_cases}, Family{"Layers", layer_cases},
                      Family{"OwnLayers", own_layer_cases}),
    [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace accrue::test
