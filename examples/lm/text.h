// Tokenized text: its file, and its padding into micro-batches.
#pragma once

#include <accrue/accrue.h>

#include <filesystem>
#include <span>
#include <vector>

#include "examples/lm/model.h"

namespace lm {

// At least two token ids. Each but the first is predicted from those before it.
using Sequence = std::vector<int64_t>;

// Reads a file with one sequence on each line, which must be within the limits. Throws FileError.
std::vector<Sequence> read_sequences(const std::filesystem::path& path, const Limits& limits);

struct Batch {
  accrue::Tensor inputs;   // [rows, longest]
  accrue::Tensor targets;  // the same, with cross_entropy's ignore_index as padding
  int64_t tokens = 0;      // targets that are not padding
};

// The most tokens that any of them predicts.
int64_t longest_of(std::span<const Sequence> sequences);

// Pads to at least `length` on the right, where causal attention hides it from every real token.
Batch make_batch(std::span<const Sequence> sequences, accrue::Device device, int64_t length = 0);

}  // namespace lm
