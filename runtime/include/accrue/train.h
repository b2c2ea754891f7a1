// Gradient accumulation: summing micro-batches' gradients into the gradient of the whole batch.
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

/// How an Accumulator sums the gradients of float16 and bfloat16 parameters over micro-batches.
enum class Precision {
  /// Sums in float32, which is then the dtype of `grad()`.
  Float32,
  /// Sums in the parameter's dtype, so a term that is much smaller than the sum is rounded away.
  Native,
  /// Sums in the parameter's dtype, and keeps the rounding error in a second tensor. This mode also
  /// applies to float32 and float64 parameters.
  Kahan,
  /// Sums in the parameter's dtype, and rounds up or down at random so that the errors cancel.
  Stochastic,
};

/// Dynamic loss scaling, as with PyTorch's GradScaler. The Accumulator multiplies the loss by a
/// scale so that small float16 gradients do not underflow, and unscales them when the window ends.
struct LossScaling {
  double initial = 65536;  ///< The scale of the first window.
  double growth = 2;     ///< Multiplies the scale after `growth_interval` finite windows in a row.
  double backoff = 0.5;  ///< Multiplies the scale after a window whose gradient is not finite.
  std::int64_t growth_interval = 2000;
};

/// The processes (ranks) of a data-parallel job, and the all-reduce between them. Every rank must
/// make the same calls in the same order. Get a group from <accrue/mpi.h> or <accrue/nccl.h>, or
/// implement this class for another transport.
class ProcessGroup {
 public:
  virtual ~ProcessGroup() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// The device that tensors must be on for `start_sum`.
  virtual Device device() const { return kCPU; }

  /// Starts an in-place all-reduce (sum) of `values`, a contiguous float32 or float64 tensor that
  /// is ready on the current stream. Do not use the tensor until `finish` returns. Every rank gets
  /// the same bits.
  virtual void start_sum(const Tensor& values) = 0;
  /// Lets the all-reduces in flight make progress, without blocking.
  virtual void poll() {}
  /// Returns once the results of all started all-reduces can be used on the current stream. Throws
  /// Error if a rank has left or failed.
  virtual void finish() = 0;
};

/// Overwrites `tensors` on every rank with their values on rank 0. Every rank must call it. If the
/// ranks' lists differ in length, shapes or dtypes, each rank throws Error and nothing is written.
void broadcast(ProcessGroup& group, TensorList tensors);

struct AccumulatorOptions {
  std::int64_t steps = 1;  ///< The number of micro-batches in a window.
  Precision precision = Precision::Float32;
  /// Clips each window's gradient to this 2-norm, taken over all parameters together. Pass infinity
  /// to get `grad_norm()` without clipping.
  std::optional<double> max_norm;
  std::optional<LossScaling> loss_scaling;
  /// Makes training data-parallel: each window's gradient becomes the weighted mean over all ranks'
  /// micro-batches. Every rank must end the same number of windows.
  std::shared_ptr<ProcessGroup> group;
  /// Makes every `grad()` a part of one flat tensor, in the order of the parameters: see
  /// `flat_gradients`. All trainable parameters must then have one gradient dtype and one device.
  bool flat = false;
  /// Your own memory for the flat tensor. It must be contiguous, with exactly the gradients' dtype,
  /// device and total number of elements. Setting it implies `flat`.
  Tensor buffer;
  /// The approximate size of each all-reduce, if there is a `group`.
  std::int64_t bucket_bytes = std::int64_t{8} << 20;
  /// Makes the gradient bit-identical however the batch is split into micro-batches, given the same
  /// samples in the same order. Samples must lie along the first dimension, and `precision` must be
  /// Float32. Use `backward_sum` or `backward_batch`; the other ways to add a micro-batch throw. So
  /// does a backward pass that is found to depend on the split: see docs/split-invariance.md.
  ///
  /// Construct the Accumulator before the forward pass. While it exists, every matrix product and
  /// sum in the process uses kernels whose result for a row does not depend on the number of rows.
  bool split_invariant = false;
};

/// A loss that is summed over samples, and the count that would turn it into a mean, such as the
/// number of tokens.
struct SummedLoss {
  Tensor loss;
  std::int64_t count = 0;
};

/// Your forward pass over the samples `first` to `first + count - 1` of a batch.
using BatchLoss = std::function<SummedLoss(std::int64_t first, std::int64_t count)>;

/// A micro-batch's forward and backward passes, recorded by `Accumulator::capture`. Call it to
/// replay them. The Accumulator must still exist.
class CapturedMicroBatch {
 public:
  CapturedMicroBatch(CapturedMicroBatch&&) noexcept;
  CapturedMicroBatch& operator=(CapturedMicroBatch&&) noexcept;
  ~CapturedMicroBatch();

  /// Replays the micro-batch on the current stream, with the values that the captured tensors hold
  /// now and with new random numbers. The effect and the result are those of the Accumulator's
  /// `backward(mean_loss(), weight)`.
  ///
  /// Throws Error, and leaves the window as it was, if a captured tensor has moved in memory,
  /// changed shape or been assigned to with `=`, or if a parameter has been frozen, unfrozen or
  /// given a hook. Remove any hook, and capture again.
  bool operator()(double weight = 1) const;

 private:
  friend class Accumulator;
  explicit CapturedMicroBatch(std::unique_ptr<detail::CapturedImpl> impl);

  std::unique_ptr<detail::CapturedImpl> impl_;
};

/// Accumulates gradients over a *window*: the micro-batches that make up one optimizer step. When a
/// window ends, each parameter's `grad()` is the weighted mean of the micro-batches' gradients,
/// which is the gradient of the whole batch.
///
///     Accumulator acc(model->parameters(), {.steps = 8});
///     for (auto& batch : batches)
///       if (acc.backward(mean_loss(batch), batch.tokens)) optimizer.step();
///     if (acc.flush()) optimizer.step();
///
/// A window is *open* from its first micro-batch until it ends. The first micro-batch clears the
/// gradients, so `zero_grad` is not needed. While the window is open, `grad()` and hooks see scaled
/// values. The host waits for the device only in the call that ends the window.
///
/// Pass every trainable tensor to an Accumulator: a leaf that none lists gets a scaled, wrong
/// gradient. A leaf that only another Accumulator lists gets no gradient from this one.
class Accumulator {
 public:
  /// `parameters` must be leaves, and may include duplicates, frozen tensors and unused ones. The
  /// Accumulator sets their gradient dtype as `options.precision` requires, until it is destroyed.
  explicit Accumulator(const std::vector<Tensor>& parameters,
                       const AccumulatorOptions& options = {});
  Accumulator(Accumulator&&) noexcept;
  Accumulator& operator=(Accumulator&&) noexcept;
  ~Accumulator();

  /// Runs backward on a micro-batch's mean loss, adds the gradient to the window, and frees the
  /// graph. `weight` is the count that the mean was taken over, such as the number of tokens. With
  /// a weight of 0 the micro-batch is counted but no backward pass runs, so the loss may be NaN.
  ///
  /// Returns true if this call ended the window and the gradients are ready for `optimizer.step()`.
  /// A window whose total weight is 0, or whose gradient is not finite, is skipped: the gradients
  /// are cleared and the result is false.
  ///
  /// Throws Error, and leaves the window as it was, for a bad argument, or if a parameter or
  /// gradient was changed while the window was open. If the backward pass itself throws, the window
  /// is discarded and the exception is rethrown nested in an Error; an OutOfMemoryError keeps its
  /// type. With a group, go on to the end of that window to stay in step with the other ranks.
  bool backward(const Tensor& loss, double weight = 1);

  /// Like `backward(summed_loss / count, count)`, but the division happens once, when the window
  /// ends. A split-invariant window runs backward even for a count of 0, if the loss requires grad.
  bool backward_sum(const Tensor& summed_loss, double count);

  /// Like `backward`, for a micro-batch that needs several backward passes. `passes` runs them
  /// itself, and must multiply the mean loss by `seed`, which carries the micro-batch's weight and
  /// the loss scale. If `passes` throws, the window is discarded.
  ///
  ///     acc.micro_batch(tokens, [&](double seed) {
  ///       Tensor cut = hidden.detach().requires_grad_();
  ///       (head_loss(cut) * seed).backward();
  ///       hidden.backward(cut.grad());
  ///     });
  bool micro_batch(double weight, const std::function<void(double seed)>& passes);

  /// Runs one whole window over a batch of `samples` samples, in micro-batches as large as fit in
  /// memory, and returns what `backward` would at its end. It ignores `steps`, and throws Error if
  /// a window is already open.
  ///
  /// After an OutOfMemoryError it halves the micro-batch size, and keeps that size for later
  /// batches. If backward ran out of memory, the batch restarts from its first sample. So `loss`
  /// may see a sample more than once, and should have no side effects. If a single sample does not
  /// fit, or anything else throws, the window is discarded and the error reaches the caller.
  bool backward_batch(std::int64_t samples, const BatchLoss& loss);

  /// Records the forward pass `mean_loss()` and its backward pass as a CUDA graph, so that a replay
  /// costs one graph launch. On "cuda" and "sim" a replay runs none of your host code; on the CPU
  /// it calls `mean_loss`. Between replays, write new data into the input tensors with `copy_`.
  ///
  /// On a device, `capture` calls `mean_loss` twice: once to warm up, and once to record it. It
  /// leaves the gradients, the window, the random state and running statistics as they were, even
  /// if it throws. There it throws Error for what cannot be recorded: a hook, a read by the host
  /// such as `item()`, a copy from the CPU, or a gradient for a leaf that the Accumulator does not
  /// list. It always throws if the Accumulator is split-invariant.
  CapturedMicroBatch capture(std::function<Tensor()> mean_loss);

  /// Ends the open window before it has `steps` micro-batches, and returns what `backward` would at
  /// its end. If no rank has an open window, it does nothing and returns false.
  bool flush();

  /// Abandons the open window, and clears the gradients. With a group, every rank must call it.
  void discard();

  /// Changes the number of micro-batches in a window. Throws Error if a window is open.
  void set_steps(std::int64_t steps);

  /// The number of micro-batches in the open window so far, and their total weight on this rank.
  std::int64_t position() const;
  double weight() const;

  /// The number of windows that have ended, and how many of those were skipped.
  std::int64_t windows() const;
  std::int64_t skipped() const;

  /// The 2-norm of the last window's gradient, before clipping. Empty if `max_norm` is not set, or
  /// if that window's total weight was 0.
  std::optional<double> grad_norm() const;
  /// The weighted mean of the last window's losses, over all ranks. Empty if that window's total
  /// weight was 0, or if it used `micro_batch`. Calling this does not wait for the device.
  std::optional<double> mean_loss() const;
  /// The current loss scale, or 1 without loss scaling. It changes only between windows.
  double loss_scale() const;

  /// The tensor that holds all gradients if `flat` or `buffer` is set, and otherwise undefined.
  /// After a window, the part of a parameter that got no gradient is zeros.
  Tensor flat_gradients() const;

 private:
  friend class detail::AccumulatorImpl;
  std::unique_ptr<detail::AccumulatorImpl> impl_;
};

/// A micro-batch for `check_accumulation`: the two arguments of `Accumulator::backward`.
struct MicroBatch {
  Tensor loss;
  double weight = 1;
};

/// The result of `check_accumulation`. It converts to true if the check passed, and describes the
/// parameter whose accumulated gradient is furthest from the full batch's.
struct AccumulationReport {
  explicit operator bool() const { return error <= tolerance; }

  Tensor parameter;
  std::size_t index = 0;  ///< The parameter's position in `parameters`.
  /// The relative error, norm(accumulated - full) / norm(full). So that a gradient near zero does
  /// not fail, the denominator is at least 1% of the root mean square of all parameters' norms.
  double error = 0;
  double tolerance = 0;
  /// The name of the first batch norm layer that ran in training mode, or empty if none did. Such a
  /// layer makes the gradient depend on how the batch is split.
  std::string_view batch_norm{};
};

std::ostream& operator<<(std::ostream& out, const AccumulationReport& report);

/// Checks that your model can be trained by accumulation: that `micro_batch(0)` to
/// `micro_batch(steps - 1)` accumulate to the gradient of `full_batch()`, the whole batch's mean
/// loss. Turn dropout off first. The check leaves gradients and running statistics as they were.
/// `tolerance` defaults to 1e-9, 1e-4 or 0.05 if the narrowest parameter has 64, 32 or 16 bits.
AccumulationReport check_accumulation(const std::vector<Tensor>& parameters,
                                      const std::function<Tensor()>& full_batch, std::int64_t steps,
                                      const std::function<MicroBatch(std::int64_t)>& micro_batch,
                                      Precision precision = Precision::Float32,
                                      std::optional<double> tolerance = {});

/// Checks that your model is split-invariant: that a batch of `samples` samples gives bit-identical
/// gradients as a whole and in micro-batches of `micro_batch_size`, which must be less than
/// `samples`. The report's tolerance is 0.
AccumulationReport check_accumulation(const std::vector<Tensor>& parameters, std::int64_t samples,
                                      const BatchLoss& loss, std::int64_t micro_batch_size = 1);

}  // namespace accrue
