// An Accumulator's settings end with it, and a window notices every change.
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

class SumSettings : public DeviceTest {
 protected:
  SumSettings() { model->to(device(), kBFloat16); }

  Tensor loss() const { return w.sum() + model->bias.sum(); }

  /// 256 + 1, which bfloat16 rounds to 256.
  double sum_past_bfloat16() const {
    w.mutable_grad().reset();
    (w * 256).sum().backward();
    w.sum().backward();
    return w.grad().item<double>();
  }

  const nn::Linear model{1, 1};
  const Tensor w = model->weight;
};

TEST_F(SumSettings, EndWithTheirAccumulator) {
  for (int kind = 0; kind < 8; ++kind) {
    for (const ScalarType later : {kFloat32, kFloat64}) {
      model->to(kBFloat16);
      {
        const auto precision = static_cast<Precision>(kind / 2);
        Accumulator acc(model->parameters(),
                        {.steps = 2, .precision = precision, .flat = kind % 2 == 0});
        acc.backward(loss());
      }
      EXPECT_EQ(w.grad_dtype(), kBFloat16);
      EXPECT_THAT(w.grad(), IsAll(1));
      model->to(later);
      EXPECT_EQ(w.grad().dtype(), later);
      EXPECT_EQ(sum_past_bfloat16(), 257);
      EXPECT_EQ(w.grad().dtype(), later);
    }
  }
}

TEST_F(SumSettings, OfTheProgramComeBackAfterwards) {
  w.set_grad_dtype(kFloat32);
  {
    Accumulator acc({w}, {.precision = Precision::Native});
    acc.backward(w.sum() * 256);
    EXPECT_EQ(w.grad().dtype(), kBFloat16);
  }
  w.sum().backward();
  EXPECT_THAT(w.grad(), IsAll(257));

  const Tensor buffer = zeros({1, 1}, options());
  w.set_grad_buffer(buffer);
  Accumulator({w}, {.flat = true}).backward(w.sum());
  EXPECT_EQ(sum_past_bfloat16(), 257);
  EXPECT_THAT(buffer, IsAll(257));
  EXPECT_ERROR(Accumulator({w}, {.precision = Precision::Kahan}), "Accumulator", "buffer of type");
  EXPECT_EQ(w.grad_dtype(), kFloat32);
}

TEST_F(SumSettings, OfAnOlderAccumulatorComeBackInEitherOrder) {
  for (const bool older_goes_first : {false, true}) {
    std::optional<Accumulator> wide(Accumulator({w}, {}));
    std::optional<Accumulator> narrow(Accumulator({w}, {.precision = Precision::Native}));
    EXPECT_EQ(sum_past_bfloat16(), 256);
    (older_goes_first ? wide : narrow).reset();
    EXPECT_EQ(sum_past_bfloat16(), older_goes_first ? 256 : 257);
  }
}

TEST_F(SumSettings, EachLivingAccumulatorFillsItsOwnFlatBuffer) {
  Accumulator first({w}, {.flat = true});
  Accumulator second({w}, {.precision = Precision::Native, .flat = true});
  ASSERT_TRUE(first.backward(w.sum() * 2));
  ASSERT_TRUE(second.backward(w.sum() * 3));
  EXPECT_THAT(first.flat_gradients(), IsAll(2));
  EXPECT_THAT(second.flat_gradients(), IsAll(3));
}

TEST_F(SumSettings, FollowAModelThatIsConvertedWhileTheAccumulatorLives) {
  for (const bool flat : {false, true}) {
    model->to(kBFloat16);
    Accumulator acc(model->parameters(), {.precision = Precision::Kahan, .flat = flat});
    ASSERT_TRUE(acc.backward(loss()));
    model->to(kFloat32);
    EXPECT_EQ(sum_past_bfloat16(), 257);
    ASSERT_TRUE(acc.backward(loss() * 257));
    EXPECT_THAT(flat ? acc.flat_gradients() : w.grad(), IsAll(257));
  }
}

TEST_F(SumSettings, OfAnOpenWindowDoNotRoundAModelThatWasWidened) {
  for (const Precision precision : {Precision::Kahan, Precision::Stochastic}) {
    model->to(kBFloat16);
    Accumulator acc({w}, {.steps = 3, .precision = precision});
    for (const int factor : {255, 1}) acc.backward(w.sum() * factor);
    model->to(kFloat64);
    w.sum().backward();
    EXPECT_THAT(w.grad(), IsAll(257));
  }
}

TEST_F(SumSettings, DoNotLeaveANarrowSumBehindSetData) {
  Accumulator({w}, {.precision = Precision::Kahan, .flat = true}).backward(w.sum() * 256);
  w.set_data(w.detach().to(kFloat32));
  w.sum().backward();
  EXPECT_THAT(w.grad(), IsAll(257));
}

TEST_F(SumSettings, LatestBufferIsUsedWhoeverSetIt) {
  const Tensor lent = zeros({1}, options());
  const Tensor own = zeros({1, 1}, options());
  Accumulator flat({w}, {.buffer = lent});
  Accumulator({w}).backward(w.sum() * 2);
  EXPECT_TRUE(check_accumulation(
      {w}, [&] { return w.sum(); }, 1, [&](std::int64_t) { return MicroBatch{w.sum()}; }));
  EXPECT_THAT(lent, IsAll(2));
  w.set_grad_buffer(own);
  flat.backward(w.sum() * 3);
  EXPECT_THAT(own, IsAll(3));
  w.set_grad_buffer({});
  EXPECT_EQ(sum_past_bfloat16(), 257);
}

TEST_F(SumSettings, LentBufferThatNoLongerFitsIsAnErrorThatLosesNothing) {
  Accumulator acc({w}, {.buffer = zeros({1}, options())});
  ASSERT_TRUE(acc.backward(w.sum() * 2));
  model->to(kFloat64);
  EXPECT_ERROR(acc.backward(w.sum()), "Accumulator::backward", "the buffer is float32", "float64");
  EXPECT_THAT(w.grad(), IsAll(2));
}

using WindowChanges = DeviceTest;

// Whether the second gradient gets the memory of the first depends on the sizes.
TEST_F(WindowChanges, GradientThatIsClearedAndMadeAgainIsNoticed) {
  for (const std::int64_t inputs : {1, 3, 16, 100, 700}) {
    for (const std::int64_t outputs : {1, 2, 8}) {
      const Tensor w = zeros({outputs, inputs}, options()).requires_grad_();
      const auto loss = [&](int x) { return linear(full({1, inputs}, x, options()), w).sum(); };
      Accumulator acc({w}, {.steps = 2});
      acc.backward(loss(1));
      w.mutable_grad().reset();
      loss(100).backward();
      EXPECT_ERROR(acc.backward(loss(3)), "gradient of", "was changed");
    }
  }
}

TEST_F(WindowChanges, ParameterThatIsReplacedTwiceIsNoticed) {
  const Tensor w = leaf({1, 2});
  Accumulator acc({w}, {.steps = 2});
  acc.backward(w.sum());
  for (int i = 0; i < 2; ++i) w.set_data(constant({3, 4}));
  EXPECT_ERROR(acc.backward(w.sum()), "the parameter", "was changed");
}

TEST_F(WindowChanges, AnotherViewOfTheGradientIsNoticedButTheSameElementsAreNoChange) {
  const Tensor w = leaf({{1, 2}, {3, 4}});
  Accumulator acc({w}, {.steps = 3});
  acc.backward(w.sum());
  w.set_data(w.detach());
  w.mutable_grad() = w.grad().detach();
  acc.backward(w.sum());
  w.mutable_grad() = w.grad().t();
  EXPECT_ERROR(acc.flush(), "gradient of", "was changed");
}

TEST_F(WindowChanges, MeasuringASparseGradientIsNoChange) {
  const Tensor table = leaf({{1}, {2}});
  Accumulator acc({table}, {.steps = 2});
  acc.backward(sparse_lookup(table, indices({1, 1})).sum());
  for (int i = 0; i < 2; ++i) EXPECT_EQ(nn::utils::clip_grad_norm_({table}, INFINITY), 2);
  ASSERT_TRUE(acc.backward(sparse_lookup(table, indices({0})).sum()));
  EXPECT_THAT(table.grad(), Holds({{0.5}, {1}}));
}

TEST_F(WindowChanges, EditOfASparseGradientsValuesIsNoticed) {
  const Tensor table = leaf({{1}, {2}});
  Accumulator acc({table}, {.steps = 2});
  acc.backward(sparse_lookup(table, indices({1})).sum());
  table.grad()._values().mul_(2);
  EXPECT_ERROR(acc.flush(), "gradient of", "was changed");
}

}  // namespace
}  // namespace accrue::test
