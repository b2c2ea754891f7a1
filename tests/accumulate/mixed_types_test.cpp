// A narrow gradient reaches a wider grad() without a widened copy.
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

class MixedTypes : public DeviceTest {
 protected:
  static constexpr std::int64_t kSide = 128;
  /// Less than any copy of a weight, and more than a few small tensors.
  static constexpr std::int64_t kLittle = kSide * kSide;

  static Tensor weight(ScalarType own, ScalarType sum) {
    Tensor w = zeros({kSide, kSide}, options(own)).requires_grad_().set_grad_dtype(sum);
    w.mutable_grad() = full({kSide, kSide}, 4096, options(sum));
    return w;
  }

  static std::int64_t extra_bytes(const std::function<void()>& pass) {
    reset_peak_memory(device());
    const std::int64_t start = memory_stats(device()).in_use;
    pass();
    return memory_stats(device()).peak - start;
  }
};

TEST_F(MixedTypes, NeedNoTemporaryHoweverTheGradientArrives) {
  const std::pair<ScalarType, ScalarType> pairs[] = {
      {kBFloat16, kFloat32}, {kFloat16, kFloat32}, {kBFloat16, kFloat64}, {kFloat32, kFloat64}};
  for (const auto& [own, sum] : pairs) {
    SCOPED_TRACE(toString(own));
    const Tensor w = weight(own, sum);
    w.register_post_accumulate_grad_hook([](const Tensor&) {});
    Tensor seed = ones_like(w);
    const variable_list roots[] = {
        {w}, {w + 1}, {w.t()}, {sending(w, [=] { return seed; })}, {w + 1, w + 2}};
    for (const variable_list& each : roots) {
      const variable_list seeds(each.size(), each[0].dim() == 0 ? Tensor() : seed);
      EXPECT_LT(extra_bytes([&] { autograd::backward(each, seeds); }), kLittle);
    }
    EXPECT_EQ(w.grad().dtype(), sum);
    EXPECT_THAT(w.grad(), IsAll(4096 + 6));
  }
}

TEST_F(MixedTypes, BroadcastIsUndoneWithoutOne) {
  const Tensor bias = zeros({kSide}, options(kBFloat16)).requires_grad_().set_grad_dtype(kFloat32);
  const Tensor seed = ones({301, kSide}, options(kBFloat16));
  const Tensor y = seed + bias;
  EXPECT_LT(extra_bytes([&] { y.backward(seed); }), seed.numel());
  EXPECT_THAT(bias.grad(), IsAll(301));
}

TEST_F(MixedTypes, UsesThatAHookSeparatesNeedOnlyTheirOwnSum) {
  const Tensor w = weight(kBFloat16, kFloat32);
  ScalarType seen = kBool;
  w.register_hook([&](const Tensor& grad) { seen = grad.dtype(); });
  const variable_list roots = {w + 1, w + 2, w + 3};
  const variable_list seeds = {full_like(w, 256), ones_like(w), ones_like(w)};
  const auto one_sum = static_cast<std::int64_t>(w.grad().nbytes());
  EXPECT_LT(extra_bytes([&] { autograd::backward(roots, seeds); }), one_sum + kLittle);
  EXPECT_EQ(seen, kFloat32);
  EXPECT_THAT(w.grad(), IsAll(4096 + 258));
}

// The largest float16 is 65,504.
TEST_F(MixedTypes, ProductIsNotRoundedToPassATranspose) {
  for (const bool at_source : {true, false}) {
    const AtSource mode(at_source);
    const Tensor w = ones({1, 2}, options(kFloat16)).requires_grad_().set_grad_dtype(kFloat32);
    const Tensor transposed = w.t();
    const Tensor x = on_backward(full({300, 2}, 300, options(kFloat16)).requires_grad_(), [] {});
    (mm(x, transposed).to(kFloat32).sum() + transposed.sum()).backward();
    EXPECT_THAT(w.grad(), IsAll(90001));
  }
}

TEST_F(MixedTypes, FirstGradientIsWidenedIntoItsPlace) {
  const Tensor w = weight(kBFloat16, kFloat32);
  w.mutable_grad().reset();
  w.set_grad_buffer(zeros({kSide, kSide}, options()));
  const Tensor seed = ones_like(w);
  EXPECT_LT(extra_bytes([&] { w.backward(seed); }), kLittle);
  EXPECT_THAT(w.grad(), IsAll(1));
}

}  // namespace
}  // namespace accrue::test
