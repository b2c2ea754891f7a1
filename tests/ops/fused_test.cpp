// Each fused operation against its composite, and differentiate(), which joins the two.
#include <cmath>

#include "runtime/graph/recorder.h"
#include "runtime/ops/composites.h"
#include "runtime/ops/differentiate.h"
#include "runtime/ops/softmax.h"
#include "tests/ops/op_cases.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

namespace composite = detail::composite;

struct FusedCase {
  const char* name;
  std::vector<Sizes> sizes;
  Tensor (*fused)(In);
  Tensor (*composite)(In);
};

// The library's softmax never needs its composite, so that is here. The inputs are too small for
// exp() to overflow.
Tensor plain_softmax(const Tensor& x, std::int64_t dim, bool zero_if_masked) {
  const Tensor total = exp(x).sum(dim, true);
  return exp(x) / (zero_if_masked ? where(total == 0, 1, total) : total);
}

Tensor plain_log_softmax(const Tensor& x, std::int64_t dim) {
  return x - log(exp(x).sum(dim, true));
}

/// Row 0 is -inf from column 1 on, and row 1 all through if `whole_row`.
Tensor with_mask(const Tensor& x, bool whole_row) {
  const Tensor mask = zeros(x.sizes(), x.options());
  mask.select(0, 0).slice(0, 1).fill_(-HUGE_VAL);
  if (whole_row) mask.select(0, 1).fill_(-HUGE_VAL);
  return x + mask;
}

Tensor angles(const Tensor& x) {
  return arange(3 * 19, x.options().dtype(x.dtype() == kFloat64 ? kFloat64 : kFloat32))
      .view({3, 19});
}

Tensor labels() { return DeviceTest::indices({300, -100, 7}); }

// Rows of 7 are all tail, and rows of 301 take whole vectors and a GPU's larger blocks.
// clang-format off
const FusedCase kFusedCases[] = {
    {"Gelu", {{3, 67}}, [](In x) { return gelu(x[0]); }, [](In x) { return composite::gelu(x[0]); }},
    {"GeluTanh", {{3, 67}}, [](In x) { return gelu(x[0], "tanh"); },
     [](In x) { return composite::gelu_tanh(x[0]); }},
    {"Softmax", {{3, 301}}, [](In x) { return x[0].softmax(1); },
     [](In x) { return plain_softmax(x[0], 1, false); }},
    {"SoftmaxAcrossRows", {{2, 7, 3}}, [](In x) { return x[0].softmax(1); },
     [](In x) { return plain_softmax(x[0], 1, false); }},
    {"SoftmaxWithAMask", {{3, 7}}, [](In x) { return with_mask(x[0], false).softmax(1); },
     [](In x) { return plain_softmax(with_mask(x[0], false), 1, false); }},
    {"SoftmaxWithAMaskedRow", {{3, 7}},
     [](In x) { return detail::safe_softmax("softmax", with_mask(x[0], true)); },
     [](In x) { return plain_softmax(with_mask(x[0], true), 1, true); }},
    {"LogSoftmax", {{3, 301}}, [](In x) { return x[0].log_softmax(1); },
     [](In x) { return plain_log_softmax(x[0], 1); }},
    {"LogSoftmaxAcrossRows", {{2, 7, 3}}, [](In x) { return x[0].log_softmax(1); },
     [](In x) { return plain_log_softmax(x[0], 1); }},
    {"LogSoftmaxWithAMask", {{3, 7}}, [](In x) { return with_mask(x[0], false).log_softmax(1); },
     [](In x) { return plain_log_softmax(with_mask(x[0], false), 1); }},
    {"LayerNorm", {{3, 301}, {301}, {301}},
     [](In x) { return layer_norm(x[0], {301}, x[1], x[2], 0.01); },
     [](In x) { return composite::layer_norm(x[0], 1, x[1], x[2], 0.01); }},
    {"LayerNormOfMatrices", {{5, 2, 7}}, [](In x) { return layer_norm(x[0], {2, 7}, {}, {}, 0.01); },
     [](In x) { return composite::layer_norm(x[0], 2, {}, {}, 0.01); }},
    {"RmsNorm", {{3, 301}, {301}}, [](In x) { return rms_norm(x[0], {301}, x[1], 0.01); },
     [](In x) { return composite::layer_norm(x[0], 1, x[1], {}, 0.01, false); }},
    {"BatchNorm", {{2, 3, 67}, {3}, {3}},
     [](In x) { return batch_norm(x[0], x[1], x[2], {}, {}, true, 0.1, 0.01, true); },
     [](In x) { return composite::channel_norm(x[0], 0, x[1], x[2], 0.01); }},
    {"BatchNormOfShortRuns", {{37, 3, 2}, {3}},
     [](In x) { return batch_norm(x[0], x[1], {}, {}, {}, true, 0.1, 0.01, true); },
     [](In x) { return composite::channel_norm(x[0], 0, x[1], {}, 0.01); }},
    {"GroupNorm", {{2, 4, 7}, {4}, {4}}, [](In x) { return group_norm(x[0], 2, x[1], x[2], 0.01); },
     [](In x) { return composite::channel_norm(x[0], 2, x[1], x[2], 0.01); }},
    {"InstanceNormOfLongRuns", {{1, 2, 2053}},
     [](In x) { return instance_norm(x[0], {}, {}, {}, {}, true, 0.1, 0.01, true); },
     [](In x) { return composite::channel_norm(x[0], 2, {}, {}, 0.01); }},
    {"Silu", {{3, 67}}, [](In x) { return silu(x[0]); }, [](In x) { return composite::silu(x[0]); }},
    {"Swiglu", {{3, 67}, {3, 67}}, [](In x) { return swiglu(x[0], x[1]); },
     [](In x) { return composite::silu(x[0]) * x[1]; }},
    {"Rotary", {{2, 3, 2, 38}},
     [](In x) { return rotary_embedding(x[0].transpose(1, 2), angles(x[0]).cos(), angles(x[0]).sin()).tanh(); },
     [](In x) { return composite::rotary(x[0].transpose(1, 2), angles(x[0]).cos(), angles(x[0]).sin()).tanh(); }},
    {"Attention", {{1, 2, 3, 4}, {1, 2, 261, 4}, {1, 2, 261, 3}},
     [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2]); },
     [](In x) { return composite::attention(x[0], x[1], x[2], {}, false, 0.5, {}); }},
    {"CrossEntropy", {{3, 301}}, [](In x) { return cross_entropy_loss(x[0], labels(), {}, Reduction::None); },
     [](In x) { return -composite::pick_log_softmax(x[0], labels(), -100); }},
    {"LinearCrossEntropy", {{3, 2}, {301, 2}},
     [](In x) { return linear_cross_entropy(x[0], x[1], labels(), Reduction::None).to(x[0].dtype()); },
     [](In x) { return -composite::pick_log_softmax(linear(x[0], x[1]), labels(), -100); }},
};
// clang-format on

/// Numbers that every floating type holds, and that are the same for the same `salt`.
Tensor exact_values(IntArrayRef sizes, ScalarType type, std::uint64_t salt) {
  manual_seed(salt);
  return DeviceTest::on_device((randint(-48, 49, sizes) / 16).to(type));
}

/// The result, and then the gradient of each input.
Tensors value_and_gradients(const FusedCase& row, Tensor (*run)(In), ScalarType type,
                            bool create_graph) {
  Tensors inputs;
  for (const Sizes& sizes : row.sizes) {
    inputs.push_back(exact_values(sizes, type, inputs.size()).requires_grad_());
  }
  const Tensor result = run(inputs);
  const Tensor seed = exact_values(result.sizes(), type, inputs.size());
  Tensors all = autograd::grad({result}, inputs, {seed}, {}, create_graph);
  all.insert(all.begin(), result);
  if (!create_graph || type != kFloat64) return all;

  // Second derivatives: those of the squared length of the first input's gradient.
  for (const Tensor& each :
       autograd::grad({(all[1] * all[1]).sum()}, inputs, {}, {}, false, true)) {
    if (each.defined()) all.push_back(each);
  }
  return all;
}

class Fused : public DeviceTest, public ::testing::WithParamInterface<FusedCase> {
 protected:
  static void expect_agreement(bool create_graph) {
    const FusedCase& row = GetParam();
    const Tensors expected = value_and_gradients(row, row.composite, kFloat64, create_graph);
    const std::pair<ScalarType, double> tolerances[] = {
        {kFloat64, 1e-12}, {kFloat32, 0x1p-18}, {kFloat16, 0x1p-8}, {kBFloat16, 0x1p-5}};
    for (const auto& [type, tolerance] : tolerances) {
      const Tensors actual = value_and_gradients(row, row.fused, type, create_graph);
      ASSERT_EQ(actual.size(), type == kFloat64 ? expected.size() : 1 + row.sizes.size());
      for (std::size_t i = 0; i < actual.size(); ++i) {
        EXPECT_FALSE(actual[i].isnan().any().item<bool>()) << type << ", tensor " << i;
        EXPECT_THAT(actual[i], IsCloseTo(expected[i], tolerance)) << type << ", tensor " << i;
      }
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, Fused, ::testing::ValuesIn(kFusedCases),
                         [](const auto& each) { return each.param.name; });

TEST_P(Fused, KernelsGiveTheValuesAndGradientsOfTheComposite) { expect_agreement(false); }
TEST_P(Fused, RecordedPassGivesTheDerivativesOfTheComposite) { expect_agreement(true); }

/// a * a * b, as a fused operation that has no kernel for its gradients.
Tensor square_times(const Tensor& a, const Tensor& b) {
  Tensor out = a.detach() * a.detach() * b.detach();
  if (detail::Recorder rec{out, a, b}) {
    rec.attach("SquareTimesBackward",
               [x = rec.save(0), y = rec.save(1)](const Tensor& grad, detail::InputGrads& grads) {
                 detail::differentiate(grad, grads, {grads.load(x), grads.load(y)},
                                       [](TensorList in) { return in[0] * in[0] * in[1]; });
               });
  }
  return out;
}

Tensor derivative(const Tensor& y, const Tensor& x) {
  return autograd::grad({y}, {x}, {}, {}, true)[0];
}

using Differentiate = DeviceTest;

TEST_F(Differentiate, ServesAnOrdinaryPassAndLeavesNoGraph) {
  const Tensor a = leaf(3.0), b = leaf(5.0);
  square_times(a, b).backward();
  EXPECT_THAT(a.grad(), Holds(30));
  EXPECT_THAT(b.grad(), Holds(9));
  EXPECT_FALSE(a.grad().requires_grad());
}

TEST_F(Differentiate, CountsOnceAnOperandThatDependsOnAnother) {
  const Tensor x = leaf(3.0);
  const Tensor first = derivative(square_times(x, x * 2), x);  // of 2 x^3
  const Tensor second = derivative(first, x);
  EXPECT_THAT(first, Holds(54));
  EXPECT_THAT(second, Holds(36));
  EXPECT_THAT(derivative(second, x), Holds(12));
  EXPECT_THAT(derivative(square_times(x, x), x), Holds(27));
}

TEST_F(Differentiate, GivesTheThirdDerivativeOfSoftmaxBesideASubnormalProbability) {
  // The third class counts for nothing, so the first has p = sigmoid(x - 1).
  const double p = 1 / (1 + std::exp(1.0));
  for (const auto& [type, least] : {std::pair(kFloat32, -95.0), std::pair(kFloat64, -720.0)}) {
    const Tensor x = leaf(0.0, type);
    const Tensor y = stack({x, constant(1.0, type), x + least}).softmax(0)[0];
    const Tensor third = derivative(derivative(derivative(y, x), x), x);
    EXPECT_NEAR(third.item<double>(), p * (1 - p) * (1 - 6 * p * (1 - p)), 1e-6) << type;
  }
}

TEST_F(Differentiate, KeepsTheHistoryOfAnOperandWhoseGradientWasNotWanted) {
  const Tensor a = leaf(3.0), b = leaf(5.0);
  EXPECT_THAT(derivative(derivative(square_times(a, b), a), b), Holds(6));
}

TEST_F(Differentiate, RunsTheHooksOfAnOperandOnce) {
  const Tensor x = leaf(3.0);
  const Tensor middle = x * 1;
  int calls = 0;
  for (const Tensor& each : {x, middle}) each.register_hook([&](const Tensor&) { ++calls; });
  EXPECT_THAT(derivative(square_times(x, middle), x), Holds(27));
  EXPECT_EQ(calls, 2);
}

TEST_F(Differentiate, ComputesHalfPrecisionGradientsInFloat32) {
  // 2 * a * b is 0.5, and the gradient of a * a on the way is beyond float16.
  const Tensor a = leaf(0x1p-20, kFloat16);
  square_times(a, constant(512.0, kFloat16)).backward(constant(512.0, kFloat16));
  EXPECT_THAT(a.grad(), Holds(0.5));
}

TEST_F(Differentiate, PassesIntegerOperandsAsTheyAre) {
  const Tensor a = leaf(3.0);
  EXPECT_THAT(derivative(derivative(square_times(a, indices(5)), a), a), Holds(10));
}

}  // namespace
}  // namespace accrue::test
