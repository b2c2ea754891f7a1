// Fine-tunes on sequences of uneven lengths, weighting each micro-batch by its tokens.
#pragma once

#include <accrue/checkpoint.h>

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "examples/lm/model.h"
#include "examples/lm/text.h"

namespace lm {

struct Settings {
  int64_t micro_batch_size = 1;
  int64_t window = 8;
  int64_t epochs = 1;
  std::optional<int64_t> steps;  // in place of `epochs`
  double learning_rate = 5e-5;
  std::string schedule = "constant";  // or "linear" or "cosine", which fall towards 0
  double warmup = 0;                  // the share of the steps over which the rate first rises
  double max_norm = 1;
  std::shared_ptr<accrue::ProcessGroup> ranks;  // They share out each window's micro-batches.
  // Pads each step's sequences to one length, and gives the same bits however they are split.
  bool split_invariant = false;
  // Leaves the split of each step's sequences to accrue, which makes it as coarse as fits.
  bool splits_to_fit = false;
};

struct Step {
  int64_t number = 0;
  int64_t tokens = 0;
  double loss = 0;  // the mean over those tokens, before the update
  double grad_norm = 0;
  double learning_rate = 0;
};

// For the step with this number, from 1 to `steps`. It is never 0.
double learning_rate_at(const Settings& settings, int64_t number, int64_t steps);

accrue::Tensor mean_loss(const Model& model, const Batch& batch);

// Takes the sequences in order, again and again. Each pass ends with a window that may be short.
// The model and the sequences must outlive it.
class Trainer {
 public:
  Trainer(const Model& model, std::span<const Sequence> sequences, const Settings& settings);

  // Runs one micro-batch on each rank, or with `splits_to_fit` a whole window. If that ends a
  // window, it updates the parameters, which keep their gradients until the next call.
  std::optional<Step> advance();

  int64_t steps() const { return steps_; }
  int64_t steps_done() const { return accumulator_.windows(); }
  int64_t micro_batches() const;
  int64_t micro_batches_done() const { return micro_batches_done_; }
  bool done() const { return steps_done() >= steps_; }
  // How many tokens the last call of advance() took.
  int64_t last_tokens() const { return last_tokens_; }

  // A run may be saved after any micro-batch. The file leaves out the frozen parameters.
  // `model_options` is whatever else must not change for the run to be resumed.
  void save(const std::filesystem::path& path, const std::string& model_options);
  // Throws a FileError, and changes nothing, if the file is of another run.
  void resume(const std::filesystem::path& path, const std::string& model_options);

 private:
  std::span<const Sequence> sequences_of(int64_t place_in_pass, int64_t micro_batches) const;
  bool add_micro_batch(int64_t place_in_pass, int64_t count, int64_t length);
  bool add_whole_window(std::span<const Sequence> sequences, int64_t length);
  double window_loss() const;
  std::string describe(const std::string& model_options) const;
  accrue::TrainingState state(std::string& plan, double& loss_sum);

  const Model& model_;
  std::span<const Sequence> sequences_;
  Settings settings_;
  int64_t micro_batches_per_pass_, steps_per_pass_, steps_;
  accrue::optim::AdamW optimizer_;
  accrue::Accumulator accumulator_;
  // Summed on the device, so that the host waits once for a window and not for each micro-batch.
  accrue::Tensor window_loss_;
  int64_t window_tokens_ = 0;
  int64_t micro_batches_done_ = 0;
  int64_t last_tokens_ = 0;
};

}  // namespace lm
