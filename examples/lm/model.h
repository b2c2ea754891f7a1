// What the trainer needs of a language model, and the parts that the models are built from.
//
// Parameters have the names and shapes of the published files. They are made in their final dtype
// and left uninitialised, so that loading a model is the only pass over its memory.
#pragma once

#include <accrue/accrue.h>

#include <memory>
#include <string_view>
#include <vector>

#include "examples/lm/config.h"

namespace lm {

struct Limits {
  int64_t vocabulary = 0;
  int64_t positions = 0;
};

inline constexpr int64_t kMostLayers = 1024;

// Its first child holds everything but an untied output layer, as in transformers.
class Model : public accrue::nn::Module {
 public:
  // From [rows, length] ids, the [rows, length, width] input of the output layer.
  virtual accrue::Tensor forward(const accrue::Tensor& ids) const = 0;
  // The output layer's weight, [vocabulary, width]. It may be the token embeddings.
  virtual accrue::Tensor head() const = 0;
  virtual Limits limits() const = 0;

  // The parameters that are not frozen.
  std::vector<accrue::Tensor> trainable() const;
};

// Throws FileError, also for a variant that the model would compute wrongly.
using MakeModel = std::shared_ptr<Model> (*)(const Config&, accrue::TensorOptions);

// Registers a module that only groups names.
accrue::nn::Module& add_group(accrue::nn::Module& parent, std::string_view name);
// Registers the parameter "<name>.weight".
accrue::Tensor add_weight(accrue::nn::Module& parent, std::string_view name,
                          accrue::IntArrayRef sizes, accrue::TensorOptions options);

struct LinearShape {
  int64_t in = 0;
  int64_t out = 0;
  bool bias = false;
  bool transposed = false;  // The weight is stored as [in, out], as GPT-2's are.
};

// A linear layer that can take a low-rank adapter (LoRA).
class LinearImpl : public accrue::nn::Module {
 public:
  LinearImpl(const LinearShape& shape, accrue::TensorOptions options);

  accrue::Tensor forward(const accrue::Tensor& x) const;

  // From now on, the weight counts as weight + scale * lora_B @ lora_A. lora_B starts as zeros.
  void add_adapter(int64_t rank, double scale);

  const LinearShape& shape() const { return shape_; }

 private:
  LinearShape shape_;
  accrue::Tensor weight_, bias_, lora_a_, lora_b_;
  double lora_scale_ = 0;
};
ACCRUE_MODULE(Linear);

}  // namespace lm
