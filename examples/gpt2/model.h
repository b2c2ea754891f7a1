// GPT-2, without dropout.
#pragma once

#include "examples/lm/model.h"

namespace gpt2 {

std::shared_ptr<lm::Model> make_model(const lm::Config& config, accrue::TensorOptions options);

}  // namespace gpt2
