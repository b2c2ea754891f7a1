// What an Accumulator is: a window, a set of sums, and the backward passes between them.
#pragma once

#include <accrue/train.h>

#include "runtime/accumulate/loss_scale.h"
#include "runtime/accumulate/packed_weights.h"
#include "runtime/accumulate/sum_set.h"
#include "runtime/accumulate/window_scope.h"
#include "runtime/train/loss_sum.h"
#include "runtime/train/rank_sums.h"
#include "runtime/train/window.h"

namespace accrue::detail {

/// It is an error unless the loss is a scalar that requires grad.
void check_loss(const char* op, const Tensor& loss);

class AccumulatorImpl {
 public:
  /// All that it remembers, besides the tensors and the sum of losses.
  struct Progress {
    WindowCounters counters;
    LossScale::State loss_scale;
    std::optional<double> grad_norm;
    std::optional<double> mean_loss;
    std::optional<std::int64_t> steps;  ///< If they were set after it was made.
  };
  /// Adds a micro-batch's gradients and its loss. The ticket is for stochastic rounding.
  using Passes = FunctionRef<void(SumSet&, LossSum&, Seed, RandomTicket)>;

  AccumulatorImpl(const std::vector<Tensor>& parameters, const AccumulatorOptions& options);
  ~AccumulatorImpl();

  static AccumulatorImpl& of(const char* op, const Accumulator& accumulator);

  bool backward(const char* op, const Tensor& loss, double weight, bool is_summed);
  bool micro_batch(const char* op, double weight, const std::function<void(double)>& passes);
  bool backward_batch(const char* op, std::int64_t samples, const BatchLoss& loss);
  bool flush(const char* op);
  void discard(const char* op);
  void set_steps(const char* op, std::int64_t steps);

  // For captured micro-batches.

  /// It expires with the accumulator.
  std::weak_ptr<AccumulatorImpl*> handle() const { return handle_; }
  void check_weight(const char* op, double weight) const;
  /// It is an error in a split-invariant window.
  void check_takes_means(const char* op) const;
  /// Calls `accepted` once nothing can refuse the micro-batch, and then any passes that it has.
  bool take_micro_batch(const char* op, const Share& share, FunctionRef<void()> accepted,
                        Passes passes);
  /// `work` may move the sums, but leaves their values as they are.
  void between_micro_batches(const char* op, FunctionRef<void(SumSet&)> work);

  const AccumulatorOptions& options() const { return options_; }
  const SumSet& sums() const { return sums_; }
  const LossSum& losses() const { return losses_; }
  Progress progress() const {
    return {window_.counters(), scale_.state(), grad_norm_, mean_loss_, chosen_steps_};
  }

  /// It is an error if the open window cannot be saved.
  void check_savable(const char* op);
  /// Continues from a saved window, once the parameters have their saved values. There is one sum
  /// for each.
  void restore(const char* op, const Progress& progress, std::vector<PartialSum> sums,
               LossSum losses);

 private:
  void check_idle(const char* op) const;
  void check_closed(const char* op) const;
  void check_unchanged(const char* op);
  void check_streams(const char* op) const;
  Share share_of(const char* op, const Tensor& loss, double weight, bool is_summed) const;
  void warn_of_clearing(const char* op);
  void run_passes(const char* op, const Share& share, WindowScope::Samples samples, Passes passes);
  void add_part(const char* op, const SummedLoss& part, std::int64_t samples);
  bool meet_ranks(const char* op, bool is_open);
  bool close(const char* op);
  void reset_window();
  void drop_window();
  void spoil_window(const char* op);
  void fail_with_ranks(const char* op);
  [[noreturn]] static void rethrow_as_discarded(const char* op, const char* advice = "");

  const AccumulatorOptions options_;
  Window window_;
  LossScale scale_;
  SumSet sums_;
  LossSum losses_;
  PackedWeights packed_;
  std::optional<RankSums> ranks_;
  std::optional<double> grad_norm_;
  std::optional<double> mean_loss_;
  std::optional<std::int64_t> chosen_steps_;
  std::optional<std::int64_t> most_samples_;  // In a part of a batch, since more did not fit.
  const std::shared_ptr<AccumulatorImpl*> handle_ = std::make_shared<AccumulatorImpl*>(this);
  bool busy_ = false;
  bool spoiled_ = false;  // Backward has failed, and the window only counts on for the other ranks.
  bool has_warned_of_batch_norm_ = false;
  bool has_warned_of_clearing_ = false;
};

}  // namespace accrue::detail
