// The losses of nn::functional as modules.
#pragma once

#include <accrue/nn/functional.h>
#include <accrue/nn/module.h>

#include <utility>

namespace accrue::nn {

class MSELossImpl : public Module {
 public:
  explicit MSELossImpl(const MSELossOptions& settings = {})
      : Module("MSELoss"), options(settings) {}

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::mse_loss(input, target, options);
  }

  MSELossOptions options;
};
ACCRUE_MODULE(MSELoss);

class NLLLossImpl : public Module {
 public:
  explicit NLLLossImpl(NLLLossOptions settings = {})
      : Module("NLLLoss"), options(std::move(settings)) {
    register_buffer("weight", options.weight());
  }

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::nll_loss(input, target, options);
  }

  NLLLossOptions options;
};
ACCRUE_MODULE(NLLLoss);

class CrossEntropyLossImpl : public Module {
 public:
  explicit CrossEntropyLossImpl(CrossEntropyLossOptions settings = {})
      : Module("CrossEntropyLoss"), options(std::move(settings)) {
    register_buffer("weight", options.weight());
  }

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::cross_entropy(input, target, options);
  }

  CrossEntropyLossOptions options;
};
ACCRUE_MODULE(CrossEntropyLoss);

}  // namespace accrue::nn
