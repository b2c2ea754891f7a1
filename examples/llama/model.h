// Llama, and the models that differ from it only in their biases: Mistral and Qwen2.
#pragma once

#include "examples/lm/model.h"

namespace llama {

std::shared_ptr<lm::Model> make_model(const lm::Config& config, accrue::TensorOptions options);

}  // namespace llama
