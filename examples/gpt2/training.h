// Fine-tunes on sequences of uneven lengths, weighting each micro-batch by its tokens.
#pragma once

#include <functional>
#include <optional>

#include "examples/gpt2/model.h"
#include "examples/gpt2/text.h"

namespace gpt2 {

struct Settings {
  int64_t micro_batch_size = 1;
  int64_t window = 8;
  std::optional<int64_t> steps;  // one pass over the sequences, if empty
  double learning_rate = 5e-5;
  double max_norm = 1;
};

struct Step {
  int64_t number = 0;
  int64_t tokens = 0;
  double loss = 0;  // the mean over those tokens, before the update
  double grad_norm = 0;
};

accrue::Tensor mean_loss(const Model& model, const Batch& batch);

// Takes the sequences in order, again and again. Each pass ends with a window that may be short.
// `report` is called after each update, while the parameters still have their gradients.
void train(const Model& model, std::span<const Sequence> sequences, const Settings& settings,
           const std::function<void(const Step&)>& report);

}  // namespace gpt2
