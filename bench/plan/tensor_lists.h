// The shapes of a model's parameters.
#pragma once

#include <cstdint>

#include "cli/support/text.h"

namespace cli::bench {

/// Each tensor is seen as a matrix. None is empty.
struct TensorList {
  std::string name;
  std::vector<std::int64_t> counts;
  std::vector<std::int64_t> rows;

  void add(std::int64_t height, std::int64_t width = 1) {
    counts.push_back(height * width);
    rows.push_back(height);
  }
  double total() const;
};

/// `tensors` of one size, each as square as that allows.
TensorList equal_tensors(std::int64_t tensors, std::int64_t count);

/// "gpt2", "resnet50", or the path of a safetensors file, of which only the header is read.
TensorList model_tensors(const std::string& name);

}  // namespace cli::bench
