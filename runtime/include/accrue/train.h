// Summing micro-batches' gradients into that of the whole batch.
#pragma once

#include <accrue/tensor.h>

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace accrue {

namespace detail {
class AccumulatorImpl;
class CapturedImpl;
}  // namespace detail

/// How the gradients of float16 and bfloat16 parameters are summed.
enum class Precision {
  Float32,     ///< In float32, which is then the type of `grad()`.
  Native,      ///< In their own type, where a term under half the sum's spacing is lost.
  Kahan,       ///< In their own type, with a second tensor for what was lost. For wider ones too.
  Stochastic,  ///< In their own type, rounding up or down at random so that errors cancel.
};

/// Multiplies the loss, so that small float16 gradients do not vanish.
struct LossScaling {
  double initial = 65536;
  double growth = 2;                    ///< The factor after enough finite windows in a row.
  double backoff = 0.5;                 ///< The factor after a window that was not finite.
  std::int64_t growth_interval = 2000;  ///< How many are enough.
};

/// Processes that sum tensors together. All make the same calls in the same order. <accrue/mpi.h>
/// has one.
class ProcessGroup {
 public:
  virtual ~ProcessGroup() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Where the tensors to be summed must be.
  virtual Device device() const { return kCPU; }

  /// Starts to replace a contiguous float32 or float64 tensor, which is ready on the current
  /// stream, with its sum over all ranks. Every rank gets the same bits.
  virtual void start_sum(const Tensor& values) = 0;
  /// Lets the sums that were started get on, without waiting.
  virtual void poll() {}
  /// Returns once those sums can be used on the current stream. Throws if a rank has gone.
  virtual void finish() = 0;
};

/// Gives every rank the values that these tensors have on rank 0. If the ranks' lists differ in
/// length, sizes or types, each gets an error and nothing is written.
void broadcast(ProcessGroup& group, TensorList tensors);

struct AccumulatorOptions {
  std::int64_t steps = 1;  ///< Micro-batches in a window.
  Precision precision = Precision::Float32;
  /// Clips each window's gradient to this norm. With infinity, it is only measured.
  std::optional<double> max_norm;
  std::optional<LossScaling> loss_scaling;
  /// Sums each window over these ranks too. All must end the same number of windows.
  std::shared_ptr<ProcessGroup> group;
  /// Keeps all gradients in one tensor, in the order of the parameters: see `flat_gradients`.
  bool flat = false;
  /// That tensor, if it is to be yours. It implies `flat`.
  Tensor buffer;
  /// About how much goes into each of the group's sums.
  std::int64_t bucket_bytes = std::int64_t{8} << 20;
  /// The same samples in the same order give the same gradient bits, however they are split into
  /// micro-batches. Samples lie along the first dimension, and windows take only summed losses. A
  /// gradient that cannot be summed so is an error. Make the accumulator before the forward pass:
  /// while it lives, all products and sums in the process use kernels that suit it.
  bool split_invariant = false;
};

/// The sum of some samples' losses, and what to divide it by, such as their number of tokens.
struct SummedLoss {
  Tensor loss;
  std::int64_t count = 0;
};

/// Runs forward on `count` samples of a batch, from `first` on.
using BatchLoss = std::function<SummedLoss(std::int64_t first, std::int64_t count)>;

/// A micro-batch that `Accumulator::capture` has recorded.
class CapturedMicroBatch {
 public:
  CapturedMicroBatch(CapturedMicroBatch&&) noexcept;
  CapturedMicroBatch& operator=(CapturedMicroBatch&&) noexcept;
  ~CapturedMicroBatch();

  /// Does what the accumulator's `backward(mean_loss(), weight)` would, on the current stream, with
  /// the values that the captured tensors hold now and with new random numbers.
  ///
  /// It is an error, which leaves the window as it was, if one of those tensors has moved,
  /// changed shape or been assigned to, or a parameter has been frozen, unfrozen or given a hook.
  bool operator()(double weight = 1) const;

 private:
  friend class Accumulator;
  explicit CapturedMicroBatch(std::unique_ptr<detail::CapturedImpl> impl);

  std::unique_ptr<detail::CapturedImpl> impl_;
};

/// Runs backward for each micro-batch of a *window*. When the window completes, each parameter's
/// `grad()` is the weighted mean of their gradients, which is the gradient of the whole batch.
///
///     Accumulator acc(model->parameters(), {.steps = 8});
///     for (auto& batch : batches)
///       if (acc.backward(mean_loss(batch), batch.tokens)) optimizer.step();
///     if (acc.flush()) optimizer.step();
///
/// A window starts by clearing the gradients. Inside it, they and the hooks see scaled values, as
/// does any leaf that no Accumulator lists. Leaves that only other Accumulators list are left
/// alone. Only a window's end waits for a device.
class Accumulator {
 public:
  /// A parameter may be listed twice, frozen, or never used. While the accumulator lives, it has
  /// the gradient type that the precision calls for.
  explicit Accumulator(const std::vector<Tensor>& parameters,
                       const AccumulatorOptions& options = {});
  Accumulator(Accumulator&&) noexcept;
  Accumulator& operator=(Accumulator&&) noexcept;
  ~Accumulator();

  /// Adds the gradient of a micro-batch's mean loss, and frees its graph. `weight` is what the mean
  /// was over, such as the number of tokens; with 0, the loss is not looked at.
  ///
  /// Returns whether it is time for an optimizer's step. A window with no weight, or whose sum is
  /// not finite, is skipped: it clears the gradients and gives false.
  ///
  /// A bad argument is an error that leaves the window as it was, as is a parameter or gradient
  /// that has changed since the last call. A throw from within the backward pass discards the
  /// window.
  bool backward(const Tensor& loss, double weight = 1);

  /// As `backward(summed_loss / count, count)`, but nothing is divided until the window's end. A
  /// split-invariant window runs backward even for a count of 0, unless the loss has no history.
  bool backward_sum(const Tensor& summed_loss, double count);

  /// As `backward`, for a micro-batch that takes any number of backward passes. `passes` runs them,
  /// with the mean loss multiplied by `seed`. A throw from it discards the window.
  ///
  ///     acc.micro_batch(tokens, [&](double seed) {
  ///       (head_loss(cut) * seed).backward();
  ///       hidden.backward(cut.grad());
  ///     });
  bool micro_batch(double weight, const std::function<void(double seed)>& passes);

  /// Runs one whole window over a batch of `samples`, whatever `steps` is, in micro-batches as
  /// large as fit in memory. None may be open.
  ///
  /// After an OutOfMemoryError it halves their size, which it remembers. If backward had begun, it
  /// starts again from the first sample, so `loss` may be called for a sample more than once. If
  /// one sample does not fit, or anything else is thrown, the window is discarded.
  bool backward_batch(std::int64_t samples, const BatchLoss& loss);

  /// Records `mean_loss` and its backward pass as a graph, which a replay launches as a whole. On a
  /// device a replay runs none of the program's code; on the CPU it calls the function. Give it new
  /// data with `copy_`.
  ///
  /// The function may be run up to four times here. The gradients, the window, the random state and
  /// running statistics are left as they were, also if it is refused: for a hook, a read by the
  /// host, a copy from the CPU, a gradient for a leaf that is not listed, or a split-invariant
  /// window.
  CapturedMicroBatch capture(std::function<Tensor()> mean_loss);

  /// Ends a window early, with the same result. If none is open on any rank, it does nothing.
  bool flush();

  /// Drops the open window, and clears the gradients. With a group, every rank must do so.
  void discard();

  /// Changes the number of micro-batches in a window. None may be open.
  void set_steps(std::int64_t steps);

  /// How many micro-batches the open window has had, and their total weight on this rank.
  std::int64_t position() const;
  double weight() const;

  /// How many windows have ended, and how many of those were skipped.
  std::int64_t windows() const;
  std::int64_t skipped() const;

  /// The last window's norm, before clipping. Empty without `max_norm`, or if it had no weight.
  std::optional<double> grad_norm() const;
  /// The last window's loss over all ranks, weighted as its gradient is. Empty if it had no weight,
  /// or a `micro_batch`. It waits for no device.
  std::optional<double> mean_loss() const;
  /// 1 without loss scaling. It changes only between windows.
  double loss_scale() const;

  /// Undefined unless the options ask for it. After a window, an unused parameter's part is zeros.
  Tensor flat_gradients() const;

 private:
  friend class detail::AccumulatorImpl;
  std::unique_ptr<detail::AccumulatorImpl> impl_;
};

/// A mean loss, and what the mean was over.
struct MicroBatch {
  Tensor loss;
  double weight = 1;
};

/// The parameter whose accumulated gradient is furthest from the full batch's.
struct AccumulationReport {
  explicit operator bool() const { return error <= tolerance; }

  Tensor parameter;
  std::size_t index = 0;  ///< In the list that was given.
  /// The norm of the difference, over that of the full batch's gradient. For one that is nearly
  /// zero, a hundredth of a typical parameter's is used in its place.
  double error = 0;
  double tolerance = 0;
  /// Names the first batch norm that ran in training mode, which makes the gradient depend on the
  /// split. Empty if there was none.
  std::string_view batch_norm{};
};

std::ostream& operator<<(std::ostream& out, const AccumulationReport& report);

/// Checks on your own model that `micro_batch(0)` to `micro_batch(steps - 1)` accumulate to the
/// gradient of `full_batch()`, a mean loss. Turn dropout off first. The parameters' gradients
/// and any running statistics are left as they were. `tolerance` defaults to 1e-9, 1e-4 or 0.05 for
/// parameters of 64, 32 or 16 bits.
AccumulationReport check_accumulation(const std::vector<Tensor>& parameters,
                                      const std::function<Tensor()>& full_batch, std::int64_t steps,
                                      const std::function<MicroBatch(std::int64_t)>& micro_batch,
                                      Precision precision = Precision::Float32,
                                      std::optional<double> tolerance = {});

/// Checks that split-invariant windows give equal bits for a whole batch of `samples` and for
/// micro-batches of `micro_batch_size`. The report's tolerance is 0.
AccumulationReport check_accumulation(const std::vector<Tensor>& parameters, std::int64_t samples,
                                      const BatchLoss& loss, std::int64_t micro_batch_size = 1);

}  // namespace accrue
