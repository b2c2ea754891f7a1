// Pooling, the norms over channels and resizing: what the op table's rows cannot show.
#include <cmath>
#include <sstream>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using ImageLayers = DeviceTest;

TEST_F(ImageLayers, MaxPoolPropagatesNanAndBreaksTiesByPosition) {
  const double nan = std::nan(""), inf = HUGE_VAL;
  for (const ScalarType type : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    const Tensor x = leaf({{1.0, nan, 3.0, 2.0, 5.0, 5.0, -inf, -inf, -inf}}, type);
    const auto [y, positions] = max_pool1d_with_indices(x, 3);
    EXPECT_THAT(y, Holds({{nan, 5.0, -inf}}));
    EXPECT_THAT(positions, Holds({{1, 4, 6}}));
    y.backward(constant({{1, 2, 3}}, type));
    EXPECT_THAT(x.grad(), Holds({{0, 1, 0, 0, 2, 0, 3, 0, 0}}));
  }
}

TEST_F(ImageLayers, PoolingRefusesBadArgumentsByName) {
  const Tensor x = random_leaf({1, 2, 4, 4});
  EXPECT_ERROR(max_pool2d(x[0][0], 2), "max_pool2d", "[4, 4]", "4 dimensions");
  EXPECT_ERROR(max_pool2d(x, {2, 2, 2}), "max_pool2d", "kernel_size", "[2, 2, 2]");
  EXPECT_ERROR(max_pool2d(x, 0), "kernel_size", "[0]");
  EXPECT_ERROR(max_pool2d(x, 2, {1, 0}), "stride", "[1, 0]");
  EXPECT_ERROR(max_pool2d(x, 2, 1, 2), "padding [2]", "half");
  EXPECT_ERROR(max_pool2d(x, INT32_MAX, 1, 0, INT32_MAX), "too small", "dilation");
  EXPECT_ERROR(max_pool2d(x, 2, 1, 1, 5), "too small", "dilation [5]");
  EXPECT_ERROR(max_pool2d(x.to(kInt64), 2), "max_pool2d", "int64");
  EXPECT_ERROR(avg_pool2d(x, 5), "avg_pool2d", "too small", "[5]");
  EXPECT_ERROR(avg_pool2d(x, 2, 2, 0, false, true, 0), "divisor_override");
  EXPECT_ERROR(nn::AvgPool1d(nn::AvgPool1dOptions(2).divisor_override(3))(x[0]), "avg_pool1d",
               "divisor_override");
  EXPECT_ERROR(adaptive_avg_pool2d(x, 2), "adaptive_avg_pool2d", "output_size", "[2]");
  EXPECT_ERROR(adaptive_max_pool2d(x, {2, -1}), "adaptive_max_pool2d", "[2, -1]");
  EXPECT_ERROR(adaptive_avg_pool2d(x.narrow(2, 0, 0), {1, 1}), "empty", "[1, 2, 0, 4]");
}

TEST_F(ImageLayers, NormsRefuseBadArgumentsBeforeTheyWrite) {
  const nn::BatchNorm2d layer(3);
  layer->to(device());
  const Tensor x = random_leaf({2, 3, 2, 2});
  const Tensor mean = layer->running_mean, variance = layer->running_var;
  const auto with = [&](const Tensor& a, const Tensor& b, bool training) {
    batch_norm(x, {}, {}, a, b, training, 0.1, 1e-5, true);
  };
  EXPECT_ERROR(layer(x[0]), "BatchNorm2d", "[3, 2, 2]", "4 dimensions");
  EXPECT_ERROR(layer(x.narrow(1, 0, 2)), "batch_norm", "weight", "2 channels");
  EXPECT_ERROR(layer(x.to(kFloat64)), "batch_norm", "float64", "float32");
  EXPECT_ERROR(layer(random_leaf({1, 3, 1, 1})), "batch_norm", "one value");
  EXPECT_ERROR(with(mean, {}, true), "only one of");
  EXPECT_ERROR(with({}, {}, false), "eval mode");
  EXPECT_ERROR(with(mean, random_leaf({3}), true), "running_var", "requires grad");
  EXPECT_ERROR(with(mean, variance.narrow(0, 0, 1).expand({3}), true), "batch_norm");
  EXPECT_THAT(mean, IsAll(0));
  EXPECT_THAT(layer->num_batches_tracked, Holds(0));
  EXPECT_ERROR(group_norm(x, 2), "group_norm", "3 channels", "2 groups");
  EXPECT_ERROR(group_norm(x, 0), "group_norm", "0 groups");
  EXPECT_ERROR(group_norm(mean, 1), "group_norm", "[3]");
  EXPECT_ERROR(nn::InstanceNorm1d(3)(x), "InstanceNorm1d", "2 or 3 dimensions");
  EXPECT_ERROR(nn::BatchNorm1d(-1), "BatchNorm1d", "-1");
}

TEST_F(ImageLayers, ResizingRefusesBadArgumentsByName) {
  const Tensor x = random_leaf({1, 3, 2, 2});
  using Options = nn::functional::InterpolateFuncOptions;
  const auto sized = [] { return Options().size(std::vector<std::int64_t>{3, 3}); };
  const auto scaled = [](double scale) {
    return Options().scale_factor(std::vector{scale, scale});
  };
  EXPECT_ERROR(nn::functional::interpolate(x), "interpolate", "neither");
  EXPECT_ERROR(nn::functional::interpolate(x, sized().scale_factor(std::vector{2.0})), "both");
  EXPECT_ERROR(nn::functional::interpolate(x[0], sized()), "length of the size is 2");
  EXPECT_ERROR(nn::functional::interpolate(x, sized().mode(kLinear)), "kLinear", "kBilinear");
  EXPECT_ERROR(nn::functional::interpolate(x, sized().align_corners(true)), "align_corners");
  EXPECT_ERROR(nn::functional::interpolate(x, sized().mode(kBilinear).antialias(true)),
               "antialias");
  EXPECT_ERROR(nn::functional::interpolate(x, scaled(0.25)), "[0, 0]", "positive");
  EXPECT_ERROR(nn::functional::interpolate(x, scaled(std::nan(""))), "scale factor", "nan");
  EXPECT_ERROR(sized().mode(kTanh), "nonlinearity");
  EXPECT_ERROR(pixel_shuffle(x, 2), "pixel_shuffle", "3 channels");
  EXPECT_ERROR(pixel_unshuffle(x, 0), "pixel_unshuffle", "factor is 0");
}

TEST_F(ImageLayers, VarianceSurvivesALargeMean) {
  const Tensor signs = constant({-1, 1}).expand({4, 2, 300, 2}).flatten(2);
  const Tensor x = signs + 10'000;
  EXPECT_THAT(batch_norm(x, {}, {}, {}, {}, true, 0.1, 0, true), IsCloseTo(signs, 1e-3));
  EXPECT_THAT(group_norm(x, 1, {}, {}, 0), IsCloseTo(signs, 1e-3));
}

TEST_F(ImageLayers, HalfPrecisionInputKeepsFloat32ParametersAndStatistics) {
  // No half-precision number is 2,051, or within 1e-5 of a tenth.
  for (const ScalarType type : {kFloat16, kBFloat16}) {
    const nn::BatchNorm1d layer(1);
    layer->to(device());
    const Tensor y = layer(ones({7, 1, 293}, options(type)));
    y.backward(ones_like(y));
    EXPECT_EQ(y.dtype(), type);
    EXPECT_THAT(layer->bias.grad(), Holds({2051}));
    EXPECT_THAT(layer->running_mean, IsAll(0.1, 1e-7));

    layer->to(type);
    Accumulator acc(layer->parameters());
    ASSERT_TRUE(acc.backward(layer(ones_like(y)).sum(kFloat32)));
    EXPECT_EQ(layer->bias.grad().item<double>(), 2051);
  }
}

TEST_F(ImageLayers, EvalBackwardUsesTheStatisticsOfItsForwardPass) {
  const nn::BatchNorm1d layer(nn::BatchNormOptions(1).eps(0));
  layer->to(device());
  const Tensor x = leaf({{1}, {7}});
  layer->eval();
  const Tensor y = layer(x);
  layer->train();
  layer(x);
  y.sum().backward();
  EXPECT_THAT(x.grad(), IsAll(1));
  EXPECT_THAT(layer->weight.grad(), Holds({8}));
}

TEST_F(ImageLayers, CloneHasStatisticsOfItsOwn) {
  const nn::Sequential model(nn::BatchNorm1d(nn::BatchNormOptions(1).affine(false)),
                             nn::MaxPool1d(1));
  model->to(device());
  const Tensor x = constant({{1}, {3}});
  model->forward(x);
  const std::shared_ptr<nn::Module> copy = model->clone();
  model->forward(x);
  EXPECT_THAT(copy->named_buffers()["0.running_mean"], IsAll(0.2, 1e-6));
  EXPECT_THAT(model->named_buffers()["0.running_mean"], IsAll(0.38, 1e-6));
}

TEST_F(ImageLayers, PrintTheirOptions) {
  const auto text = [](const auto& layer) { return (std::ostringstream() << layer).str(); };
  EXPECT_EQ(text(nn::MaxPool2d(nn::MaxPool2dOptions({3, 2}).stride(2))),
            "MaxPool2d(kernel_size=[3, 2], stride=[2, 2], padding=[0, 0], dilation=[1, 1], "
            "ceil_mode=false)");
  EXPECT_EQ(text(nn::AvgPool1d(3)), "AvgPool1d(kernel_size=3, stride=3, padding=0)");
  EXPECT_EQ(text(nn::AdaptiveAvgPool2d(nn::AdaptiveAvgPool2dOptions({5, std::nullopt}))),
            "AdaptiveAvgPool2d(output_size=[5, None])");
  EXPECT_EQ(text(nn::BatchNorm2d(nn::BatchNormOptions(4).momentum(std::nullopt))),
            "BatchNorm2d(4, eps=1e-05, momentum=None, affine=true, track_running_stats=true)");
  EXPECT_EQ(text(nn::GroupNorm(2, 4)), "GroupNorm(2, 4, eps=1e-05, affine=true)");
  EXPECT_EQ(text(nn::Upsample(nn::UpsampleOptions().scale_factor(std::vector{0.5, 2.0}))),
            "Upsample(scale_factor=[0.5, 2], mode=kNearest)");
}

}  // namespace
}  // namespace accrue::test
