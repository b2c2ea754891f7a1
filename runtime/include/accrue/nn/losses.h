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
    NLLLossImpl::reset();
  }

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::nll_loss(input, target, options);
  }
  void reset() override { register_option("weight", weight, options.weight()); }

  NLLLossOptions options;
  Tensor weight;
};
ACCRUE_MODULE(NLLLoss);

class CrossEntropyLossImpl : public Cloneable<CrossEntropyLossImpl> {
 public:
  explicit CrossEntropyLossImpl(CrossEntropyLossOptions settings = {})
      : Cloneable("CrossEntropyLoss"), options(std::move(settings)) {
    CrossEntropyLossImpl::reset();
  }

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::cross_entropy(input, target, options);
  }
  void reset() override { register_option("weight", weight, options.weight()); }

  CrossEntropyLossOptions options;
  Tensor weight;
};
ACCRUE_MODULE(CrossEntropyLoss);

class L1LossImpl : public Cloneable<L1LossImpl> {
 public:
  explicit L1LossImpl(const L1LossOptions& settings = {})
      : Cloneable("L1Loss"), options(settings) {}

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::l1_loss(input, target, options);
  }
  void reset() override {}

  L1LossOptions options;
};
ACCRUE_DETAIL_LAYER(L1Loss);

class SmoothL1LossImpl : public Cloneable<SmoothL1LossImpl> {
 public:
  explicit SmoothL1LossImpl(const SmoothL1LossOptions& settings = {})
      : Cloneable("SmoothL1Loss"), options(settings) {}

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::smooth_l1_loss(input, target, options);
  }
  void reset() override {}

  SmoothL1LossOptions options;
};
ACCRUE_DETAIL_LAYER(SmoothL1Loss);

class HuberLossImpl : public Cloneable<HuberLossImpl> {
 public:
  explicit HuberLossImpl(const HuberLossOptions& settings = {})
      : Cloneable("HuberLoss"), options(settings) {}

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::huber_loss(input, target, options);
  }
  void reset() override {}

  HuberLossOptions options;
};
ACCRUE_DETAIL_LAYER(HuberLoss);

class KLDivLossImpl : public Cloneable<KLDivLossImpl> {
 public:
  explicit KLDivLossImpl(const KLDivLossOptions& settings = {})
      : Cloneable("KLDivLoss"), options(settings) {}

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::kl_div(input, target, options);
  }
  void reset() override {}

  KLDivLossOptions options;
};
ACCRUE_DETAIL_LAYER(KLDivLoss);

class BCELossImpl : public Cloneable<BCELossImpl> {
 public:
  explicit BCELossImpl(BCELossOptions settings = {})
      : Cloneable("BCELoss"), options(std::move(settings)) {
    BCELossImpl::reset();
  }

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::binary_cross_entropy(input, target, options);
  }
  void reset() override { register_option("weight", weight, options.weight()); }

  BCELossOptions options;
  Tensor weight;
};
ACCRUE_DETAIL_LAYER(BCELoss);

class BCEWithLogitsLossImpl : public Cloneable<BCEWithLogitsLossImpl> {
 public:
  explicit BCEWithLogitsLossImpl(BCEWithLogitsLossOptions settings = {})
      : Cloneable("BCEWithLogitsLoss"), options(std::move(settings)) {
    BCEWithLogitsLossImpl::reset();
  }

  Tensor forward(const Tensor& input, const Tensor& target) const {
    return functional::binary_cross_entropy_with_logits(input, target, options);
  }
  void reset() override {
    register_option("weight", weight, options.weight());
    register_option("pos_weight", pos_weight, options.pos_weight());
  }

  BCEWithLogitsLossOptions options;
  Tensor weight;
  Tensor pos_weight;
};
ACCRUE_DETAIL_LAYER(BCEWithLogitsLoss);

}  // namespace accrue::nn
