// Convolutional layers.
#include <sstream>

#include "tests/support/device_test.h"
#include "tests/support/text.h"

namespace accrue::test {
namespace {

class ConvolutionLayers : public DeviceTest {
 protected:
  /// With weights of 1 and no bias, a layer gives the sum of each window.
  template <class Layer>
  static Layer summing(Layer layer) {
    layer->to(device());
    nn::init::ones_(layer->weight);
    nn::init::zeros_(layer->bias);
    return layer;
  }
};

TEST_F(ConvolutionLayers, StartUniformWithinABoundThatTheWeightsRowSets) {
  const nn::Conv2d grouped(nn::Conv2dOptions(8, 2000, 2).groups(2));
  const nn::ConvTranspose1d up(2000, 4, 4);
  for (const Tensor& each : {grouped->weight, grouped->bias, up->weight}) {
    EXPECT_THAT(each.detach().abs().max() * 4, IsAll(1, 0.005));
    EXPECT_THAT(each.detach().abs().mean() * 4, IsAll(0.5, 0.025));
  }
  EXPECT_EQ(up->weight.sizes(), IntArrayRef({2000, 4, 4}));
  EXPECT_FALSE(nn::Conv3d(nn::Conv3dOptions(1, 1, 1).bias(false))->bias.defined());
}

TEST_F(ConvolutionLayers, PadAsTheirModeSays) {
  const Tensor x = constant({{1, 2, 4}});
  const auto sums = [&](PadMode mode) {
    return summing(nn::Conv1d(nn::Conv1dOptions(1, 1, 3).padding(1).padding_mode(mode)))(x);
  };
  EXPECT_THAT(sums(kZeros), Holds({{3, 7, 6}}));
  EXPECT_THAT(sums(kReflect), Holds({{5, 7, 8}}));
  EXPECT_THAT(sums(kReplicate), Holds({{4, 7, 10}}));
  EXPECT_THAT(sums(kCircular), Holds({{7, 7, 7}}));
}

TEST_F(ConvolutionLayers, SamePaddingFollowsEachSideOfTheKernel) {
  const Tensor x = constant({{{1, 2, 4}, {8, 16, 32}}});
  nn::Conv2dOptions same = nn::Conv2dOptions(1, 1, {1, 2}).padding(kSame);
  EXPECT_THAT(summing(nn::Conv2d(same))(x), Holds({{{3, 6, 4}, {24, 48, 32}}}));
  EXPECT_THAT(summing(nn::Conv2d(same.padding_mode(kCircular)))(x),
              Holds({{{3, 6, 5}, {24, 48, 40}}}));
  EXPECT_THAT(summing(nn::Conv2d(same.padding(kValid)))(x), Holds({{{3, 6}, {24, 48}}}));
}

TEST_F(ConvolutionLayers, OutputSizeChoosesTheOutputPadding) {
  nn::ConvTranspose1d up =
      summing(nn::ConvTranspose1d(nn::ConvTranspose1dOptions(1, 1, 2).stride(2).dilation(2)));
  const Tensor x = constant({{{1, 2}}});
  EXPECT_THAT(nn::Sequential(up)->forward(x), Holds({{{1, 0, 3, 0, 2}}}));
  EXPECT_THAT(up->forward(x, IntArrayRef({6})), Holds({{{1, 0, 3, 0, 2, 0}}}));
  EXPECT_EQ(up->forward(x, IntArrayRef({1, 1, 6})).size(2), 6);
  EXPECT_ERROR(up->forward(x, IntArrayRef({7})), "ConvTranspose1d", "[7]", "from 5 to 6");
  EXPECT_ERROR(up->forward(x, IntArrayRef({1, 6})), "ConvTranspose1d", "[1, 6]");
}

TEST_F(ConvolutionLayers, ACloneHasItsOwnEqualParameters) {
  const nn::Conv2d layer(nn::Conv2dOptions(2, 3, 2).stride(2));
  const auto copy = std::dynamic_pointer_cast<nn::Conv2dImpl>(layer->clone());
  EXPECT_THAT(copy->weight, IsCloseTo(layer->weight, 0));
  EXPECT_FALSE(copy->weight.is_alias_of(layer->weight));
  EXPECT_TRUE(copy->bias.is_same(copy->parameters()[1]));
}

TEST_F(ConvolutionLayers, PrintWhatIsNotTheDefault) {
  EXPECT_EQ(text_of(*nn::Conv1d(3, 4, 5)), "Conv1d(3, 4, kernel_size=5, stride=1)");
  EXPECT_EQ(text_of(*nn::Conv2d(
                nn::Conv2dOptions(2, 4, 3).padding(kSame).groups(2).padding_mode(kReflect))),
            "Conv2d(2, 4, kernel_size=[3, 3], stride=[1, 1], padding='same', groups=2, "
            "padding_mode=kReflect)");
  EXPECT_EQ(text_of(*nn::ConvTranspose1d(
                nn::ConvTranspose1dOptions(1, 2, 3).stride(2).padding(1).output_padding(1))),
            "ConvTranspose1d(1, 2, kernel_size=3, stride=2, padding=1, output_padding=1)");
}

TEST_F(ConvolutionLayers, BadOptionsAreNamed) {
  EXPECT_ERROR(nn::Conv2d(nn::Conv2dOptions(3, 4, 1).groups(2)), "Conv2d", "in_channels is 3");
  EXPECT_ERROR(nn::Conv1d(1, 1, -2), "Conv1d", "-2");
  EXPECT_ERROR(nn::Conv1d(nn::Conv1dOptions(1, 1, 1).stride(2).padding(kSame)), "Conv1d", "kSame");
  EXPECT_ERROR(nn::Conv1d(nn::Conv1dOptions(1, 1, 1).padding_mode(kConstant)), "kConstant");
  EXPECT_ERROR(
      nn::Conv1d(nn::Conv1dOptions(1, 1, 1).padding(-1).padding_mode(kReflect))(ones({1, 5})),
      "Conv1d", "-1");
  nn::ConvTranspose1d reflecting(nn::ConvTranspose1dOptions(1, 1, 1).padding_mode(kReflect));
  EXPECT_ERROR(reflecting(ones({1, 2})), "ConvTranspose1d", "reflect");
}

}  // namespace
}  // namespace accrue::test
