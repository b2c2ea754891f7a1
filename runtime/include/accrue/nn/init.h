// Weight initialisation. Each function fills a tensor in place, records no graph, and returns the
// tensor.
#pragma once

#include <accrue/tensor.h>

#include <cstdint>

namespace accrue {

namespace nn::init {
/// FanIn preserves the variance of the forward pass, and FanOut that of the backward pass.
enum class FanModeType : std::uint8_t { FanIn, FanOut };
enum class NonlinearityType : std::uint8_t {
  Linear,
  Sigmoid,
  Tanh,
  ReLU,
  LeakyReLU,
  Conv1D,
  Conv2D,
  ConvTranspose2D
};
}  // namespace nn::init

constexpr auto kFanIn = nn::init::FanModeType::FanIn;
constexpr auto kFanOut = nn::init::FanModeType::FanOut;
constexpr auto kLinear = nn::init::NonlinearityType::Linear;
constexpr auto kSigmoid = nn::init::NonlinearityType::Sigmoid;
constexpr auto kTanh = nn::init::NonlinearityType::Tanh;
constexpr auto kReLU = nn::init::NonlinearityType::ReLU;
constexpr auto kLeakyReLU = nn::init::NonlinearityType::LeakyReLU;
constexpr auto kConv1D = nn::init::NonlinearityType::Conv1D;
constexpr auto kConv2D = nn::init::NonlinearityType::Conv2D;
constexpr auto kConvTranspose2D = nn::init::NonlinearityType::ConvTranspose2D;

namespace nn::init {

Tensor constant_(const Tensor& tensor, const Scalar& value);
inline Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }
inline Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }
Tensor uniform_(const Tensor& tensor, double low = 0, double high = 1);
Tensor normal_(const Tensor& tensor, double mean = 0, double deviation = 1);
/// Makes a matrix the identity.
Tensor eye_(const Tensor& matrix);
/// Fills the tensor with a random (semi-)orthogonal matrix, times `gain`. Dimensions after the
/// first are treated as one.
Tensor orthogonal_(const Tensor& tensor, double gain = 1);

/// The recommended `gain` for a nonlinearity. `slope` is the negative slope of kLeakyReLU.
double calculate_gain(NonlinearityType nonlinearity, double slope = 0.01);

// These take weights of shape [outputs, inputs, ...], and draw values with mean 0.

/// Returns fan_in and fan_out: the number of weights that feed one output, and that read one input.
std::tuple<std::int64_t, std::int64_t> _calculate_fan_in_and_fan_out(const Tensor& tensor);
/// The standard deviation is gain * sqrt(2 / (fan_in + fan_out)).
Tensor xavier_uniform_(const Tensor& tensor, double gain = 1);
Tensor xavier_normal_(const Tensor& tensor, double gain = 1);
/// The standard deviation is calculate_gain(nonlinearity, slope) / sqrt(fan).
Tensor kaiming_uniform_(const Tensor& tensor, double slope = 0, FanModeType mode = kFanIn,
                        NonlinearityType nonlinearity = kLeakyReLU);
Tensor kaiming_normal_(const Tensor& tensor, double slope = 0, FanModeType mode = kFanIn,
                       NonlinearityType nonlinearity = kLeakyReLU);

}  // namespace nn::init
}  // namespace accrue
