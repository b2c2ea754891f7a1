// The modules that pool, normalise and resize channels, and their functions that take options.
#include <cmath>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

namespace F = nn::functional;

/// Two batches in training mode and one in eval mode, and the state after each.
template <class Layer>
// NOLINTNEXTLINE(*-value-param)
void run_image_layer(Layer layer, const Sizes& sizes, ScalarType type = kFloat32) {
  int salt = 0;
  for (const auto& each : layer->named_parameters()) {
    note(each.key(), each.value());
    each.value().detach().copy_(sample_like(each.value(), ++salt));
  }
  for (const bool training : {true, true, false}) {
    layer->train(training);
    const Tensor x = sample_leaf(sizes, ++salt, type);
    const Tensor result = layer->forward(x);
    note("result", result);
    result.backward(sample_like(result));
    note("input's grad", x.grad());
    for (const Tensor& each : layer->parameters()) note("grad", each.grad());
    for (const auto& each : layer->named_buffers()) note(each.key(), each.value());
  }
}

void pooling_layers() {
  using std::nullopt;
  ATTEMPT(run_image_layer(nn::MaxPool1d(nn::MaxPool1dOptions(3).stride(2).dilation(2)), {2, 9}));
  ATTEMPT(run_image_layer(nn::MaxPool2d(2), {2, 2, 5, 4}));
  ATTEMPT(run_image_layer(nn::MaxPool2d(nn::MaxPool2dOptions({3, 2}).padding(1).ceil_mode(true)),
                          {2, 6, 5}));
  ATTEMPT(run_image_layer(nn::MaxPool2d(nn::MaxPool2dOptions(2).padding(2)), {2, 6, 5}));
  ATTEMPT(run_image_layer(nn::MaxPool2d(5), {1, 4, 4}));
  ATTEMPT(run_image_layer(nn::MaxPool3d(2), {1, 2, 4, 3, 4}));
  ATTEMPT(run_image_layer(
      nn::AvgPool1d(nn::AvgPool1dOptions(3).padding(1).count_include_pad(false)), {2, 1, 7}));
  ATTEMPT(run_image_layer(
      nn::AvgPool2d(nn::AvgPool2dOptions(3).stride(2).padding(1).ceil_mode(true)), {2, 6, 4}));
  ATTEMPT(
      run_image_layer(nn::AvgPool2d(nn::AvgPool2dOptions(2).divisor_override(3)), {1, 2, 4, 5}));
  ATTEMPT(
      run_image_layer(nn::AvgPool2d(nn::AvgPool2dOptions(2).divisor_override(0)), {1, 2, 4, 5}));
  ATTEMPT(run_image_layer(nn::AvgPool3d(2), {2, 4, 3, 4}));
  ATTEMPT(run_image_layer(nn::AdaptiveAvgPool1d(3), {2, 7}));
  ATTEMPT(run_image_layer(nn::AdaptiveAvgPool2d(1), {2, 3, 4, 5}));
  ATTEMPT(run_image_layer(nn::AdaptiveAvgPool2d(nn::AdaptiveAvgPool2dOptions({3, nullopt})),
                          {2, 5, 4}));
  ATTEMPT(run_image_layer(nn::AdaptiveAvgPool3d(nn::AdaptiveAvgPool3dOptions({1, 2, 3})),
                          {2, 3, 5, 4}));
  ATTEMPT(run_image_layer(nn::AdaptiveMaxPool1d(4), {1, 2, 3}));
  ATTEMPT(run_image_layer(nn::AdaptiveMaxPool2d(nn::AdaptiveMaxPool2dOptions({nullopt, 2})),
                          {2, 3, 5}));
  ATTEMPT(run_image_layer(nn::AdaptiveMaxPool3d(2), {1, 3, 2, 5}));

  const Tensor x = sample({2, 4, 5});
  OBSERVE(std::get<1>(nn::MaxPool2d(2)->forward_with_indices(x)));
  OBSERVE(std::get<1>(nn::AdaptiveMaxPool1d(2)->forward_with_indices(x)));
  OBSERVE(std::get<1>(F::max_pool1d_with_indices(x, F::MaxPool1dFuncOptions(2).stride(1))));
  OBSERVE(std::get<1>(F::adaptive_max_pool2d_with_indices(x, F::AdaptiveMaxPool2dFuncOptions(3))));
  OBSERVE(F::max_pool2d(x, F::MaxPool2dFuncOptions(2)));
  OBSERVE(F::avg_pool2d(x, F::AvgPool2dFuncOptions({2, 3})));
  OBSERVE(F::adaptive_avg_pool2d(x, F::AdaptiveAvgPool2dFuncOptions({0, 2})));
  OBSERVE(F::avg_pool1d(x, F::AvgPool1dFuncOptions(2).divisor_override(3)));
  OBSERVE(torch::max_pool2d(x, {3, 3}, {1}, {1}));
  OBSERVE(torch::max_pool2d(x, 2, 1, 1, 5));
  const double nan = std::nan("");
  const Tensor odd =
      torch::tensor({{{nan, 1.0, nan, 2.0, 2.0, 1.0, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL}}});
  OBSERVE(torch::max_pool1d(odd, 3));
  OBSERVE(std::get<1>(torch::max_pool2d_with_indices(odd, {1, 3})));
}

void norm_layers() {
  using Batch = nn::BatchNormOptions;
  using Instance = nn::InstanceNormOptions;
  ATTEMPT(run_image_layer(nn::BatchNorm1d(3), {5, 3}));
  ATTEMPT(run_image_layer(nn::BatchNorm1d(3), {1, 3}));
  ATTEMPT(run_image_layer(nn::BatchNorm1d(Batch(2).momentum(std::nullopt)), {3, 2, 4}));
  ATTEMPT(run_image_layer(nn::BatchNorm2d(Batch(2).momentum(0.3).eps(0.1)), {2, 2, 3, 3}));
  ATTEMPT(run_image_layer(nn::BatchNorm2d(Batch(2).affine(false)), {1, 2, 3, 2}));
  ATTEMPT(run_image_layer(nn::BatchNorm2d(Batch(2).track_running_stats(false)), {2, 2, 3, 2}));
  ATTEMPT(run_image_layer(nn::BatchNorm2d(2), {2, 2, 3, 3}, kBFloat16));
  ATTEMPT(run_image_layer(nn::BatchNorm2d(2), {0, 2, 3, 3}));
  ATTEMPT(run_image_layer(nn::BatchNorm2d(2), {2, 2, 3}));
  ATTEMPT(run_image_layer(nn::BatchNorm2d(2), {2, 3, 2, 2}));
  ATTEMPT(run_image_layer(nn::BatchNorm3d(2), {2, 2, 2, 1, 3}));
  ATTEMPT(run_image_layer(nn::InstanceNorm1d(2), {2, 5}));
  ATTEMPT(run_image_layer(nn::InstanceNorm2d(Instance(2).affine(true).track_running_stats(true)),
                          {3, 2, 2, 3}));
  ATTEMPT(run_image_layer(nn::InstanceNorm3d(Instance(1).track_running_stats(true).momentum(0.5)),
                          {1, 2, 2, 3}));
  ATTEMPT(run_image_layer(nn::GroupNorm(2, 4), {2, 4, 3}));
  ATTEMPT(
      run_image_layer(nn::GroupNorm(nn::GroupNormOptions(1, 3).affine(false).eps(0.1)), {2, 3}));
  ATTEMPT(run_image_layer(nn::GroupNorm(3, 4), {2, 4, 3}));

  const Tensor x = sample({3, 2, 4}), mean = sample({2}, 1), variance = sample({2}, 2).abs();
  const Tensor weight = sample({2}, 3);
  OBSERVE(F::batch_norm(x, mean, variance));
  OBSERVE(
      F::batch_norm(x, mean, variance, F::BatchNormFuncOptions().training(true).weight(weight)));
  OBSERVE(F::batch_norm(x, {}, {}));
  OBSERVE(F::instance_norm(
      x, F::InstanceNormFuncOptions().running_mean(mean).running_var(variance).bias(weight)));
  OBSERVE(torch::stack({mean, variance}));
  OBSERVE(F::group_norm(x, F::GroupNormFuncOptions(2).weight(weight).eps(0.5)));
}

void resizing_layers() {
  const auto sized = [](const Sizes& sizes) { return nn::UpsampleOptions().size(sizes); };
  const auto scaled = [](const Values& scales) {
    return nn::UpsampleOptions().scale_factor(scales);
  };
  ATTEMPT(run_image_layer(nn::Upsample(scaled({2, 3})), {1, 2, 2, 3}));
  ATTEMPT(run_image_layer(nn::Upsample(sized({3, 2, 5})), {1, 1, 2, 3, 2}));
  ATTEMPT(run_image_layer(nn::Upsample(scaled({1.7}).mode(torch::kLinear)), {2, 1, 5}));
  ATTEMPT(run_image_layer(nn::Upsample(scaled({0.6, 2}).mode(torch::kBilinear)), {1, 2, 6, 3}));
  ATTEMPT(run_image_layer(nn::Upsample(sized({4, 5}).mode(torch::kBilinear).align_corners(true)),
                          {1, 2, 2, 3}));
  ATTEMPT(run_image_layer(nn::Upsample(sized({3, 2, 4}).mode(torch::kTrilinear)), {1, 1, 2, 3, 2}));
  ATTEMPT(run_image_layer(nn::Upsample(sized({4, 4}).align_corners(false)), {1, 2, 2, 3}));
  ATTEMPT(run_image_layer(nn::Upsample(sized({4}).mode(torch::kBilinear)), {1, 2, 2}));
  ATTEMPT(run_image_layer(nn::Upsample(scaled({2})), {1, 2, 2, 3}));
  ATTEMPT(run_image_layer(nn::PixelShuffle(2), {2, 1, 8, 2, 3}));
  ATTEMPT(run_image_layer(nn::PixelUnshuffle(3), {2, 3, 6}));

  using Options = F::InterpolateFuncOptions;
  const Tensor x = sample({1, 1, 5, 7});
  OBSERVE(F::interpolate(x, Options().size(Sizes{2, 3}).mode(torch::kArea)));
  OBSERVE(F::interpolate(x, Options().scale_factor(Values{1.5, 0.7}).recompute_scale_factor(true)));
  OBSERVE(F::interpolate(x, Options().scale_factor(Values{1.1, 1.5}).mode(torch::kBilinear)));
  OBSERVE(F::interpolate(x, Options().size(Sizes{2, 3}).mode(torch::kBilinear).antialias(true)));
  OBSERVE(F::interpolate(x, Options().scale_factor(Values{1.19, 2.14})));
  OBSERVE(F::interpolate(x[0], Options().scale_factor(Values{2.14})));
  OBSERVE(F::interpolate(x[0], Options().scale_factor(Values{1.14})));
  // Which element is nearest, where rounding decides it.
  for (const std::int64_t size : {6, 14, 22, 26}) {
    const Tensor places = torch::arange(size, kFloat32).view({1, 1, size});
    for (const std::int64_t to : {9, 21, 33, 46, 74, 82})
      OBSERVE(torch::upsample_nearest1d(places, {to}));
  }
}

}  // namespace

void observe_images() {
  scenario("pooling", [] { pooling_layers(); });
  scenario("norms", [] { norm_layers(); });
  scenario("resizing", [] { resizing_layers(); });
}

}  // namespace accrue::test
