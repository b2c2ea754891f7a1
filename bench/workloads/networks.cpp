// Training steps of convolutional and recurrent networks.
#include <cmath>

#include "bench/worker/random.h"
#include "bench/workloads/workloads.h"

namespace worker {
namespace {

namespace nn = torch::nn;

/// What libtorch 2.13 finds in a network's second step. Every run checks its worker against them
/// too.
struct Expected {
  double loss;
  double norm;        ///< Of all the gradients together.
  double projection;  ///< Their sum, with a random weight in [-1, 1) for each element.
};

struct Network {
  std::shared_ptr<nn::Module> model;
  /// The mean loss of some inputs and their targets.
  std::function<Tensor(const Tensor&, const Tensor&)> loss;
  Tensor inputs, targets;  ///< With the samples first.
  Expected expected;
};

Tensor random_tensor(Random& random, const std::vector<std::int64_t>& sizes, double radius = 1) {
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) count *= size;
  return tensor_of(random.floats(count, radius), sizes);
}

Network classifier(const nn::Sequential& model, const std::vector<std::int64_t>& sizes,
                   std::int64_t classes, const Expected& expected) {
  Random random;
  return {model.ptr(),
          [model = model](const Tensor& images, const Tensor& labels) mutable {
            return nn::functional::cross_entropy(model->forward(images), labels);
          },
          random_tensor(random, sizes), tensor_of(random.indices(sizes[0], classes)), expected};
}

/// The model of the Fashion-MNIST example.
Network small_convnet() {
  const nn::Sequential model(nn::Conv2d(nn::Conv2dOptions(1, 16, 3).padding(1)), nn::MaxPool2d(2),
                             nn::ReLU(), nn::Conv2d(nn::Conv2dOptions(16, 32, 3).padding(1)),
                             nn::MaxPool2d(2), nn::ReLU(), nn::Flatten(),
                             nn::Linear(32 * 7 * 7, 128), nn::ReLU(), nn::Linear(128, 10));
  return classifier(model, {256, 1, 28, 28}, 10, {2.30982, 1.30108, 0.43011});
}

nn::Conv2d unbiased(std::int64_t in, std::int64_t out, std::int64_t size, std::int64_t stride) {
  return nn::Conv2d(nn::Conv2dOptions(in, out, size).stride(stride).padding(size / 2).bias(false));
}

class ResidualBlock : public nn::Module {
 public:
  ResidualBlock(std::int64_t in, std::int64_t out) {
    const std::int64_t stride = out / in;
    body_ = register_module(
        "body", nn::Sequential(unbiased(in, out, 3, stride), nn::BatchNorm2d(out), nn::ReLU(true),
                               unbiased(out, out, 3, 1), nn::BatchNorm2d(out)));
    if (in == out) return;
    shortcut_ = register_module("shortcut",
                                nn::Sequential(unbiased(in, out, 1, stride), nn::BatchNorm2d(out)));
  }

  Tensor forward(const Tensor& x) {
    return body_->forward(x).add_(shortcut_ ? shortcut_->forward(x) : x).relu_();
  }

 private:
  nn::Sequential body_{nullptr}, shortcut_{nullptr};
};

/// Of He et al., "Deep Residual Learning for Image Recognition" (2015), at ImageNet's sizes.
Network resnet18() {
  nn::Sequential model(unbiased(3, 64, 7, 2), nn::BatchNorm2d(64), nn::ReLU(true),
                       nn::MaxPool2d(nn::MaxPool2dOptions(3).stride(2).padding(1)));
  std::int64_t width = 64;
  for (const std::int64_t next : {64, 64, 128, 128, 256, 256, 512, 512}) {
    model->push_back(std::make_shared<ResidualBlock>(std::exchange(width, next), next));
  }
  model->push_back(nn::AdaptiveAvgPool2d(1));
  model->push_back(nn::Flatten());
  model->push_back(nn::Linear(width, 1000));
  return classifier(model, {16, 3, 224, 224}, 1000, {7.20788, 12.1434, 2.18});
}

Network lstm() {
  Random random;
  nn::LSTM model(nn::LSTMOptions(128, 128).batch_first(true));
  return {model.ptr(),
          [model](const Tensor& inputs, const Tensor& targets) mutable {
            return torch::mse_loss(std::get<0>(model->forward(inputs)), targets);
          },
          random_tensor(random, {16, 32, 128}),
          random_tensor(random, {16, 32, 128}),
          {0.352396, 0.0104649, 0.0019875}};
}

void verify(const Expected& expected, double loss, const Tensors& parameters) {
  Random random;
  double squares = 0, projection = 0;
  for (const Tensor& parameter : parameters) {
    for (const double value : values_of(parameter.grad())) {
      squares += value * value;
      projection += value * random.real();
    }
  }
  // Rounding can put a ReLU's input on either side of zero.
  const double slack = 0.03 * expected.norm;
  if (std::abs(loss / expected.loss - 1) < 1e-4 &&
      std::abs(std::sqrt(squares) - expected.norm) < slack &&
      std::abs(projection - expected.projection) < slack) {
    return;
  }
  throw std::runtime_error("the loss, the gradient's norm and its projection are " + to_text(loss) +
                           ", " + to_text(std::sqrt(squares)) + " and " + to_text(projection) +
                           ", but should be " + to_text(expected.loss) + ", " +
                           to_text(expected.norm) + " and " + to_text(expected.projection));
}

}  // namespace

Job network_step(const Arguments& arguments, const std::function<Tensor(const Tensor&)>& lay_out) {
  const std::string& name = arguments.text("network");
  const Network network = name == "convnet" ? small_convnet()
                          : name == "lstm"  ? lstm()
                                            : resnet18();
  const Tensors parameters = network.model->parameters();
  Random random;
  random.bits();
  for (const Tensor& parameter : parameters) {
    // The libraries' own random numbers differ. A vector is a bias, or else a norm's weight.
    const auto fan_in =
        static_cast<double>(parameter.numel()) / static_cast<double>(parameter.size(0));
    const Tensor values = random_tensor(random, parameter.sizes().vec(),
                                        parameter.dim() > 1 ? std::sqrt(3 / fan_in) : 0.1);
    const bool is_gain = (parameter == 1).all().item<bool>();
    parameter.set_data(lay_out(is_gain ? values + 1 : values));
  }
  const std::int64_t batch = arguments.number("batch");
  const Tensors inputs = lay_out(network.inputs).split(batch),
                targets = network.targets.split(batch);
  // Low enough that timing ends before the batch is memorised and gradients become subnormal.
  const auto optimizer = std::make_shared<torch::optim::SGD>(parameters, 1e-4);

  // Returns the mean loss, if it is asked to read that.
  const auto step = [=, loss_of = network.loss](bool reads_loss) {
    double mean = 0;
    optimizer->zero_grad();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor loss = loss_of(inputs[i], targets[i]) / static_cast<double>(inputs.size());
      loss.backward();
      if (reads_loss) mean += loss.item<double>();
    }
    optimizer->step();
    return mean;
  };
  return {[step] { step(false); },
          [step, parameters, expected = network.expected] {
            step(false);
            verify(expected, step(true), parameters);
          }};
}

}  // namespace worker
