// Convolutional layers, their functions with options, and what both refuse.
#include <cmath>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

template <class Layer, class... Rest>
void run_convolution(Layer&& layer, const Sizes& sizes, const Rest&... rest) {
  int salt = 0;
  for (const auto& each : layer->named_parameters()) {
    each.value().detach().copy_(sample_like(each.value(), ++salt));
    note(each.key(), each.value());
  }
  std::string text = text_of(*layer);
  note("text", text.erase(0, text.find("Conv")));
  const Tensor x = sample(sizes, 0, kFloat32).requires_grad_();
  const Tensor result = layer->forward(x, rest...);
  note("result", result);
  result.backward(sample_like(result));
  note("input's grad", x.grad());
  for (const Tensor& each : layer->parameters()) note("grad", each.grad());
}

void convolution_layers() {
  using Line = nn::Conv1dOptions;
  using Plane = nn::Conv2dOptions;
  ATTEMPT(run_convolution(nn::Conv1d(2, 3, 2), {2, 2, 4}));
  ATTEMPT(run_convolution(nn::Conv1d(Line(2, 2, 2).bias(false).dilation(2).groups(2)), {2, 5}));
  ATTEMPT(run_convolution(nn::Conv1d(Line(1, 1, 4).padding(torch::kSame)), {1, 1, 5}));
  ATTEMPT(run_convolution(nn::Conv1d(Line(1, 1, 2).padding(torch::kValid).stride(2)), {1, 1, 5}));
  ATTEMPT(run_convolution(nn::Conv1d(Line(1, 1, 2).padding(torch::kSame).stride(2)), {1, 1, 5}));
  ATTEMPT(run_convolution(nn::Conv1d(Line(3, 2, 1).groups(2)), {1, 3, 2}));
  ATTEMPT(run_convolution(nn::Conv1d(0, 2, 1), {1, 0, 2}));
  ATTEMPT(run_convolution(nn::Conv2d(Plane(1, 2, {2, 3}).stride({2, 1}).padding({0, 1})),
                          {1, 1, 4, 3}));
  for (const Plane::padding_mode_t mode :
       std::vector<Plane::padding_mode_t>{torch::kReflect, torch::kReplicate, torch::kCircular}) {
    const Plane options = Plane(1, 1, 2).padding_mode(mode);
    ATTEMPT(run_convolution(nn::Conv2d(Plane(options).padding({1, 2})), {1, 1, 3, 3}));
    ATTEMPT(run_convolution(nn::Conv2d(Plane(options).padding(torch::kSame)), {1, 3, 3}));
  }
  ATTEMPT(
      run_convolution(nn::Conv3d(nn::Conv3dOptions(1, 2, 2).padding({1, 0, 0})), {1, 1, 2, 3, 2}));
}

void transposed_layers() {
  using Line = nn::ConvTranspose1dOptions;
  using Plane = nn::ConvTranspose2dOptions;
  const Plane doubling = Plane(2, 2, 3).stride(2).padding(1);
  ATTEMPT(run_convolution(nn::ConvTranspose1d(2, 3, 2), {2, 2, 3}));
  ATTEMPT(run_convolution(nn::ConvTranspose1d(Line(2, 4, 2).groups(2).dilation(2)), {2, 3}));
  ATTEMPT(
      run_convolution(nn::ConvTranspose1d(Line(1, 1, 2).padding_mode(torch::kReflect)), {1, 3}));
  ATTEMPT(
      run_convolution(nn::ConvTranspose2d(Plane(doubling).output_padding({1, 0})), {1, 2, 2, 2}));
  for (const std::vector<std::int64_t>& size :
       std::vector<std::vector<std::int64_t>>{{4, 3}, {1, 2, 3, 4}, {5, 3}, {2, 3}, {4}}) {
    ATTEMPT(run_convolution(nn::ConvTranspose2d(doubling), {1, 2, 2, 2}, IntArrayRef(size)));
  }
  ATTEMPT(run_convolution(nn::ConvTranspose3d(nn::ConvTranspose3dOptions(1, 1, 2).bias(false)),
                          {1, 1, 2, 1, 2}));
}

void convolution_functions() {
  namespace F = nn::functional;
  const Tensor x = sample({1, 2, 3, 4}), w = sample({2, 2, 2, 2}, 1), bias = sample({2}, 2);
  OBSERVE(std::round(nn::Conv2d(4, 500, 2)->weight.abs().max().item<double>() * 100));
  OBSERVE(std::round(nn::ConvTranspose1d(500, 4, 4)->weight.abs().max().item<double>() * 100));
  OBSERVE(F::conv1d(x[0], w[0].narrow(1, 0, 1).expand({2, 3, 2})));
  OBSERVE(F::conv2d(x, w, F::Conv2dFuncOptions().bias(bias).stride(2).padding(1).dilation(2)));
  OBSERVE(F::conv2d(x, w.narrow(1, 0, 1), F::Conv2dFuncOptions().padding(torch::kSame).groups(2)));
  OBSERVE(F::conv3d(x, w.view({2, 1, 2, 2, 2}), F::Conv3dFuncOptions().padding({0, 1, 0})));
  OBSERVE(F::conv_transpose1d(x[0][0].narrow(0, 0, 2), w[0]));
  OBSERVE(F::conv_transpose2d(
      x, w, F::ConvTranspose2dFuncOptions().bias(bias).stride(2).padding(1).output_padding(1)));
  OBSERVE(F::conv_transpose3d(x, w.view({1, 2, 2, 2, 2})));

  OBSERVE(torch::conv2d(x, w, {}, 1, "full"));
  OBSERVE(torch::conv2d(x, w, {}, 1, -1));
  OBSERVE(torch::conv2d(x, w, {}, 0));
  OBSERVE(torch::conv2d(x, w, {}, {1, 1, 1}));
  OBSERVE(torch::conv2d(x, w, {}, 1, 1, 0));
  OBSERVE(torch::conv2d(x, w, {}, 1, "valid", 3));
  OBSERVE(torch::conv2d(x, w, bias.narrow(0, 0, 1)));
  OBSERVE(torch::conv2d(x, w, bias.to(kHalf)));
  OBSERVE(torch::conv2d(x, w.narrow(0, 0, 0)));
  OBSERVE(torch::conv2d(x.narrow(2, 0, 0), w, {}, 1, 1));
  OBSERVE(torch::conv_transpose2d(x, w, {}, 2, 0, 2));
  OBSERVE(torch::conv_transpose2d(x, w, {}, 1, 0, 1, 1, 2));
  OBSERVE(torch::conv_transpose2d(x, w, {}, 1, 3));
}

void convolution_differences() {
  const Tensor x = sample({1, 2, 2, 3}, 0, kFloat32);
  const Tensor channels_last = x.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2});
  note("channels last", nn::Conv2d(2, 2, 1)(channels_last).stride(1));
  note("no channels", torch::conv2d(x.narrow(1, 0, 0), x.narrow(1, 0, 0)).size(1));
  nn::Conv2d wide(
      nn::Conv2dOptions(2, 1, {1, 3}).padding(torch::kSame).padding_mode(torch::kReplicate));
  note("same", wide(x).sizes());
  nn::ConvTranspose2d up(nn::ConvTranspose2dOptions(2, 1, 2).stride(2).dilation(2));
  note("output_size", up->forward(x, IntArrayRef({5, 7})).sizes());
}

}  // namespace

void observe_convolutions() {
  convolution_layers();
  transposed_layers();
  convolution_functions();
  scenario("differences", [] { convolution_differences(); });
}

}  // namespace accrue::test
