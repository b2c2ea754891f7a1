// The losses of nn::functional as modules.
#pragma once

#include <accrue/nn/cloneable.h>
#include <accrue/nn/functional.h>

#include <utility>

namespace accrue::nn {

class MSELossImpl : public Cloneable<MSELossImpl> {
 public:
  explicit MSELossImpl(const MSELossOptions& settings = {})
      : Cloneable("MSELoss"), options(settings) {}

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::mse_loss(input, target, options);
  }
  void reset() override {}

  MSELossOptions options;
};
ACCRUE_MODULE(MSELoss);

class NLLLossImpl : public Cloneable<NLLLossImpl> {
 public:
  explicit NLLLossImpl(NLLLossOptions settings = {})
      : Cloneable("NLLLoss"), options(std::move(settings)) {
    reset();
  }

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::nll_loss(input, target, options);
  }
  void reset() override { register_buffer("weight", options.weight()); }

  NLLLossOptions options;
};
ACCRUE_MODULE(NLLLoss);

class CrossEntropyLossImpl : public Cloneable<CrossEntropyLossImpl> {
 public:
  explicit CrossEntropyLossImpl(CrossEntropyLossOptions settings = {})
      : Cloneable("CrossEntropyLoss"), options(std::move(settings)) {
    reset();
  }

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::cross_entropy(input, target, options);
  }
  void reset() override { register_buffer("weight", options.weight()); }

  CrossEntropyLossOptions options;
};
ACCRUE_MODULE(CrossEntropyLoss);

}  // namespace accrue::nn
