// Gradient clipping.
#include <cmath>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using nn::utils::clip_grad_norm_;
using nn::utils::clip_grad_value_;

class Clip : public DeviceTest {
 protected:
  static Tensor with_grad(const Tensor& gradient) {
    Tensor w = zeros(gradient.sizes(), gradient.options()).requires_grad_();
    w.mutable_grad() = gradient;
    return w;
  }
};

TEST_F(Clip, ScalesAllGradientsByOneFactorAcrossTypesAndDevices) {
  const std::vector<Tensor> w = {with_grad(constant({2}, kFloat16)), leaf({1}),
                                 with_grad(tensor({-4.0})), with_grad(constant({4}, kFloat64)),
                                 with_grad(zeros({0}, options()))};
  const std::int64_t version = w[0].grad()._version();
  EXPECT_NEAR(clip_grad_norm_(w, 7), 6, 1e-6);
  EXPECT_EQ(w[0].grad()._version(), version);
  EXPECT_NEAR(clip_grad_norm_(w, 3), 6, 1e-6);
  EXPECT_GT(w[0].grad()._version(), version);
  EXPECT_THAT(w[0].grad(), Holds({1}));
  EXPECT_FALSE(w[1].grad().defined());
  EXPECT_THAT(w[2].grad(), Holds({-2}, 1e-6));
  EXPECT_THAT(w[3].grad(), IsAll(4 * 3 / (6 + 1e-6), 1e-12));
  EXPECT_EQ(clip_grad_norm_(w[1], 1), 0);
}

TEST_F(Clip, TakesANormOfAnyOrder) {
  const std::vector<Tensor> w = {with_grad(constant({1, -4})), with_grad(constant({4}))};
  const auto norm = [&](double order) { return clip_grad_norm_(w, INFINITY, order); };
  EXPECT_NEAR(norm(1), 9, 1e-5);
  EXPECT_NEAR(norm(3), std::cbrt(129), 1e-5);
  EXPECT_NEAR(norm(0.5), 25, 1e-4);
  EXPECT_NEAR(norm(-1), 1 / 1.5, 1e-6);
  EXPECT_EQ(norm(INFINITY), 4);
  EXPECT_EQ(norm(-INFINITY), 1);
  EXPECT_EQ(norm(0), 2);  // The tensors that are not all zeros.
}

TEST_F(Clip, SumsRepeatedSparseRowsBeforeMeasuring) {
  const Tensor table = leaf({{0}, {0}, {0}});
  const Tensor rows = indices({2, 0, 2, 0, 2, 0, 2});
  embedding(table, rows, -1, false, true).sum().backward();
  EXPECT_NEAR(clip_grad_norm_(table, 1), 5, 1e-6);
  EXPECT_TRUE(table.grad().is_sparse());
  EXPECT_THAT(table.grad(), Holds({{0.6}, {0.0}, {0.8}}, 1e-6));
  EXPECT_THAT(rows, Holds({2, 0, 2, 0, 2, 0, 2}));
}

TEST_F(Clip, GradientsThatShareMemoryAreScaledOnce) {
  const Tensor shared = constant({2, 2});
  const std::vector<Tensor> w = {with_grad(shared), with_grad(shared),
                                 with_grad(shared.slice(0, 1)),
                                 with_grad(constant({2}).expand({4}))};
  EXPECT_NEAR(clip_grad_norm_(w, 3), 6, 1e-6);
  for (const Tensor& each : w) EXPECT_THAT(each.grad(), IsAll(1, 1e-6));
}

TEST_F(Clip, NonFiniteNormIsReturnedOrIsAnErrorBeforeAnyWrite) {
  const Tensor w = with_grad(constant({1.0F, NAN}));
  EXPECT_ERROR(clip_grad_norm_(w, 1, 2, true), "clip_grad_norm_", "nan");
  EXPECT_THAT(w.grad(), Holds({1.0F, NAN}));
  EXPECT_TRUE(std::isnan(clip_grad_norm_(w, 1, INFINITY)));
  EXPECT_THAT(w.grad(), Holds({NAN, NAN}));
  EXPECT_EQ(clip_grad_norm_(with_grad(constant({INFINITY})), 1), INFINITY);
}

TEST_F(Clip, HalfGradientsHaveANormBeyondTheirRange) {
  const Tensor w = with_grad(full({4}, 60000, options(kFloat16)));
  EXPECT_NEAR(clip_grad_norm_(w, 2), 120000, 0.1);
  EXPECT_THAT(w.grad(), IsAll(1));
}

TEST_F(Clip, ByValueLimitsEachElement) {
  const Tensor w = with_grad(constant({-5, 1, 5}));
  const Tensor table = leaf({{0}, {0}});
  embedding(table, indices({1, 1, 1}), -1, false, true).sum().backward();
  clip_grad_value_({w, table}, 2);
  EXPECT_THAT(w.grad(), Holds({-2, 1, 2}));
  EXPECT_THAT(table.grad(), Holds({{0}, {2}}));
}

TEST_F(Clip, BadArgumentsAreErrors) {
  const Tensor w = with_grad(constant({1}));
  EXPECT_ERROR(clip_grad_norm_(w, -1), "max_norm", "-1");
  EXPECT_ERROR(clip_grad_norm_(w, 1, NAN), "norm_type");
  EXPECT_ERROR(clip_grad_norm_({w, Tensor()}, 1), "clip_grad_norm_", "undefined");
  EXPECT_ERROR(clip_grad_value_(w, NAN), "clip_value");
}

}  // namespace
}  // namespace accrue::test
