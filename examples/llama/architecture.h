// The keys of config.json that decide what a Llama-style model computes.
#pragma once

#include <vector>

#include "examples/lm/model.h"

namespace llama {

struct Architecture {
  lm::Limits limits;
  int64_t width, inner_width, layers;
  int64_t heads, key_heads, head_width;
  double epsilon;
  bool tied;  // The output layer is the token embeddings.
  bool qkv_bias, out_bias, mlp_bias;
  int64_t padding;                 // A token whose lookup gets no gradient, or -1.
  std::vector<float> frequencies;  // Radians for each position, for each pair in a head.
};

// Throws FileError, also for an option that the model does not implement.
Architecture read_architecture(const lm::Config& config);

}  // namespace llama
