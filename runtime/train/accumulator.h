// What an Accumulator is: a window, a set of sums, and the backward passes between them.
#pragma once

#include <accrue/train.h>

#include "runtime/accumulate/loss_scale.h"
#include "runtime/accumulate/packed_weights.h"
#include "runtime/accumulate/sum_set.h"
#include "runtime/train/rank_sums.h"
#include "runtime/train/window.h"

namespace accrue::detail {

/// It is an error unless the loss is a scalar that requires grad.
void check_loss(const char* op, const Tensor& loss);

class AccumulatorImpl {
 public:
  /// All that it remembers, besides the tensors.
  struct Progress {
    WindowCounters counters;
    LossScale::State loss_scale;
    std::optional<double> grad_norm;
  };

  AccumulatorImpl(const std::vector<Tensor>& parameters, const AccumulatorOptions& options);

  static AccumulatorImpl& of(const char* op, const Accumulator& accumulator);

  bool backward(const Tensor& loss, double weight);
  bool flush();
  void discard();

  // For captured micro-batches.

  /// It expires with the accumulator.
  std::weak_ptr<AccumulatorImpl*> handle() const { return handle_; }
  void check_weight(const char* op, double weight) const;
  /// Calls `accepted` once nothing can refuse the micro-batch. Then, if it has weight, `pass` adds
  /// its gradients, given the loss's own and a ticket for stochastic rounding.
  bool take_micro_batch(const char* op, double weight, ScalarType loss_type,
                        FunctionRef<void()> accepted,
                        FunctionRef<void(SumSet&, double seed, RandomTicket)> pass);
  /// `work` may move the sums, but leaves their values as they are.
  void between_micro_batches(const char* op, FunctionRef<void(SumSet&)> work);

  const AccumulatorOptions& options() const { return options_; }
  const SumSet& sums() const { return sums_; }
  Progress progress() const { return {window_.counters(), scale_.state(), grad_norm_}; }

  /// It is an error if the open window cannot be saved.
  void check_savable(const char* op);
  /// Continues from a saved window, once the parameters have their saved values. There is one sum
  /// for each.
  void restore(const char* op, const Progress& progress, std::vector<PartialSum> sums);

 private:
  void check_idle(const char* op) const;
  void check_unchanged(const char* op);
  void check_streams(const char* op) const;
  bool meet_ranks(const char* op, bool is_open);
  bool close(const char* op);
  void drop_window();
  [[noreturn]] void discard_and_rethrow(const char* op, bool stays_in_step);

  const AccumulatorOptions options_;
  Window window_;
  LossScale scale_;
  SumSet sums_;
  PackedWeights packed_;
  std::optional<RankSums> ranks_;
  std::optional<double> grad_norm_;
  const std::shared_ptr<AccumulatorImpl*> handle_ = std::make_shared<AccumulatorImpl*>(this);
  bool busy_ = false;
  bool spoiled_ = false;  // Backward has failed, and the window only counts on for the other ranks.
};

}  // namespace accrue::detail
