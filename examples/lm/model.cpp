#include "examples/lm/model.h"

#include <cmath>

namespace lm {

namespace nn = accrue::nn;
using accrue::Tensor;

std::vector<Tensor> Model::trainable() const {
  std::vector<Tensor> list = parameters();
  std::erase_if(list, [](const Tensor& parameter) { return !parameter.requires_grad(); });
  return list;
}

nn::Module& add_group(nn::Module& parent, std::string_view name) {
  return *parent.register_module(name, std::make_shared<nn::Module>());
}

Tensor add_weight(nn::Module& parent, std::string_view name, accrue::IntArrayRef sizes,
                  accrue::TensorOptions options) {
  return add_group(parent, name).register_parameter("weight", accrue::empty(sizes, options));
}

LinearImpl::LinearImpl(const LinearShape& shape, accrue::TensorOptions options) : shape_(shape) {
  weight_ = register_parameter("weight", shape.transposed
                                             ? accrue::empty({shape.in, shape.out}, options)
                                             : accrue::empty({shape.out, shape.in}, options));
  if (shape.bias) bias_ = register_parameter("bias", accrue::empty({shape.out}, options));
}

Tensor LinearImpl::forward(const Tensor& x) const {
  Tensor y = accrue::linear(x, shape_.transposed ? weight_.t() : weight_, bias_);
  if (!lora_a_.defined()) return y;
  // Scaled between the two products, where there are fewest elements.
  return y + accrue::linear(accrue::linear(x, lora_a_) * lora_scale_, lora_b_);
}

void LinearImpl::add_adapter(int64_t rank, double scale) {
  lora_a_ = add_weight(*this, "lora_A", {rank, shape_.in}, weight_.options());
  lora_b_ = add_weight(*this, "lora_B", {shape_.out, rank}, weight_.options());
  lora_scale_ = scale;
  const double bound = 1 / std::sqrt(static_cast<double>(shape_.in));
  nn::init::uniform_(lora_a_, -bound, bound);
  nn::init::zeros_(lora_b_);
}

}  // namespace lm
