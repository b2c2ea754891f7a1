// What an Accumulator is.
#pragma once

#include <accrue/train.h>

#include "runtime/graph/grad_state.h"

namespace accrue::detail {

class RankSums;

/// All that a window remembers, besides the tensors.
struct WindowCounters {
  std::int64_t position = 0;
  double weight = 0;
  double seeded_weight = 0;  ///< The same, as the seeds had it once rounded to the losses' types.
  double first_weight = 0;   ///< The first that was not zero. Seeds are relative to it.
  double loss_scale = 1;
  std::int64_t finite_run = 0;  ///< Finite windows since the loss scale last changed.
  std::int64_t windows = 0;
  std::int64_t skipped = 0;
  std::optional<double> grad_norm;
};

/// One parameter's share of an open window. Either may be undefined, and `sum` may be sparse.
struct PartialSum {
  Tensor sum;
  Tensor compensation;  ///< For Precision::Kahan. It has the sum's type and sizes.
};

class Window {
 public:
  Window(const std::vector<Tensor>& parameters, const AccumulatorOptions& options);
  ~Window();

  static Window& of(const char* op, const Accumulator& accumulator);

  bool backward(const Tensor& loss, double weight);
  bool flush();
  void discard();

  /// Each once, in the order in which they were first listed.
  const std::vector<Tensor>& parameters() const { return parameters_; }
  const AccumulatorOptions& options() const { return options_; }
  const WindowCounters& counters() const { return counters_; }
  const Tensor& flat() const { return flat_; }

  /// One for each parameter, without copies; all undefined if no window is open. It is an error if
  /// a parameter or gradient has changed in mid-window.
  std::vector<PartialSum> partial_sums(const char* op);
  /// The type that a parameter's sum has.
  ScalarType sum_type(const Tensor& parameter) const;
  /// Continues from a saved window, once the parameters have their saved values. It takes over the
  /// tensors, whose types, sizes and devices the caller has checked.
  void restore(const WindowCounters& counters, std::vector<PartialSum> sums);

 private:
  /// Tells whether a tensor has been changed or replaced.
  struct Stamp {
    static Stamp of(const Tensor& tensor);
    friend bool operator==(const Stamp&, const Stamp&) = default;

    const void* storage = nullptr;
    std::uint64_t version = 0;
  };

  void set_sum_types();
  void lay_out_flat();
  void open();
  void prepare_sums();
  void stamp();
  void check_unchanged(const char* op);
  void run_backward(const Tensor& loss, double weight);
  bool close(const char* op);
  bool settle(const char* op, double divisor);
  void adjust_loss_scale(bool finite);
  void end_window();
  void clear_gradients();
  [[noreturn]] void discard_and_rethrow(const char* op, bool stays_in_step);

  const AccumulatorOptions options_;
  std::vector<Tensor> parameters_;
  std::vector<std::pair<Stamp, Stamp>> stamps_;  // Of each parameter and its gradient.
  Tensor flat_;
  std::vector<Tensor> slices_;  // Of that, as the parameters hold them.
  std::unique_ptr<RankSums> ranks_;
  WindowCounters counters_;
  bool busy_ = false;
  bool spoiled_ = false;  // Backward has failed, and the window only counts on for the other ranks.
};

}  // namespace accrue::detail
