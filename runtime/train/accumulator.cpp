#include "runtime/train/accumulator.h"

#include <accrue/ops.h>

#include <cmath>
#include <exception>

#include "runtime/core/scoped_value.h"
#include "runtime/device/capture.h"
#include "runtime/graph/statistics_scope.h"

namespace accrue {
namespace detail {
namespace {

constexpr const char* kAccumulator = "Accumulator";

void check_steps(const char* op, std::int64_t steps) {
  ACCRUE_CHECK(steps > 0, op, ": steps is ", steps, ", but must be positive.");
}

const AccumulatorOptions& checked_options(const AccumulatorOptions& options) {
  constexpr const char* kOp = kAccumulator;
  check_steps(kOp, options.steps);
  ACCRUE_CHECK(options.max_norm.value_or(1) > 0, kOp, ": max_norm is ", *options.max_norm,
               ", but must be positive. Leave it out for no clipping.");
  ACCRUE_CHECK(options.bucket_bytes > 0, kOp, ": bucket_bytes is ", options.bucket_bytes,
               ", but must be positive.");
  ACCRUE_CHECK(!options.split_invariant || options.precision == Precision::Float32, kOp,
               ": split_invariant needs Precision::Float32, since the others round after each "
               "micro-batch.");
  return options;
}

/// Who changed a sum behind the window's back, as far as it is known, and what to do.
std::string cause_of_change(const LeafSum::Changes& changes, const SumSet& own) {
  constexpr const char* kWhen = ". Do that only after backward has returned true";
  if (changes.window != &own) return "another Accumulator that lists it too. List it in one";
  if (changes.op) return concat({changes.op, kWhen});
  if (changes.added_at) {
    return "a backward pass outside the Accumulator. Run all of a micro-batch's passes inside "
           "micro_batch, or use autograd::grad";
  }
  return concat({"an assignment or an operation in place", kWhen});
}

}  // namespace

AccumulatorImpl::AccumulatorImpl(const std::vector<Tensor>& parameters,
                                 const AccumulatorOptions& options)
    : options_(checked_options(options)),
      window_(options),
      scale_(kAccumulator, options.loss_scaling),
      sums_(kAccumulator, parameters, options) {
  if (options.group) ranks_.emplace(options_, sums_);
  StatisticsScope::take_unscoped_batch_norm();
}

// No later call is left to refuse a step that came too early.
AccumulatorImpl::~AccumulatorImpl() {
  const Tensor* leaf = window_.is_open() ? sums_.find_changed_leaf() : nullptr;
  if (!leaf || !leaf_sum(*leaf).changes.op) return;
  warn_without_throwing(
      {kAccumulator, ": the parameter ", Describe{*leaf}, " was changed after ",
       window_.counters().position, " of the last window's ", window_.steps(),
       " micro-batches, when its gradient was neither averaged nor clipped. Call flush() before "
       "the last step."});
}

AccumulatorImpl& AccumulatorImpl::of(const char* op, const Accumulator& accumulator) {
  ACCRUE_CHECK(accumulator.impl_, op, ": the accumulator has been moved from.");
  return *accumulator.impl_;
}

void AccumulatorImpl::set_steps(const char* op, std::int64_t steps) {
  check_closed(op);
  check_steps(op, steps);
  window_.set_steps(steps);
  chosen_steps_ = steps;
}

// Inside a window.

void check_loss(const char* op, const Tensor& loss) {
  ACCRUE_CHECK(defined_impl(op, loss).count == 1, op, ": the loss is ", Describe{loss},
               ", but must be a scalar. Reduce it first.");
  ACCRUE_CHECK(loss.requires_grad(), op, ": the loss, ", Describe{loss},
               ", does not require grad and has no grad_fn.");
}

void AccumulatorImpl::check_weight(const char* op, double weight) const {
  ACCRUE_CHECK(weight >= 0 && std::isfinite(window_.counters().weight + weight), op,
               ": the weight is ", weight, ", but must be finite and not negative.");
}

void AccumulatorImpl::check_takes_means(const char* op) const {
  ACCRUE_CHECK(
      !options_.split_invariant, op,
      ": a split-invariant window takes only summed losses, run eagerly by backward_sum or "
      "backward_batch. The window is as it was.");
}

Share AccumulatorImpl::share_of(const char* op, const Tensor& loss, double weight,
                                bool is_summed) const {
  if (!is_summed) check_takes_means(op);
  ACCRUE_CHECK(!is_summed || (weight >= 0 && std::isfinite(weight)), op, ": the count is ", weight,
               ", but must be finite and not negative.");
  check_weight(op, weight);
  ACCRUE_CHECK(!options_.split_invariant || weight == std::floor(weight), op, ": the count is ",
               weight, ", but a split-invariant window needs whole numbers.");
  // In another split, samples that count for nothing would still take up rows.
  const bool has_pass =
      weight > 0 || (options_.split_invariant && loss.defined() && loss.requires_grad());
  if (has_pass) check_loss(op, loss);
  return {weight, has_pass ? loss.dtype() : kFloat32, is_summed, has_pass};
}

bool AccumulatorImpl::backward(const char* op, const Tensor& loss, double weight, bool is_summed) {
  const auto passes = [&](SumSet& /*sums*/, LossSum& losses, Seed seed, RandomTicket /*rounding*/) {
    const std::string_view batch_norm =
        options_.split_invariant ? StatisticsScope::take_unscoped_batch_norm() : "";
    const auto pass = [&] { loss.backward(full(loss.sizes(), seed.value, loss.options())); };
    // Rows may be waiting until a split-invariant window ends.
    if (ranks_ && window_.is_at_last() && !options_.split_invariant) {
      ranks_->overlap(window_.to_weighted_sum(scale_.value()), pass);
    } else {
      pass();
    }
    // Backward refuses one that it meets. This one is either frozen, or another model's.
    if (!batch_norm.empty() && !std::exchange(has_warned_of_batch_norm_, true)) {
      warn({op, ": ", batch_norm, kMixesSamples,
            ". If the loss depends on it, the gradient is not split-invariant."});
    }
    losses.add(op, loss, seed.loss_factor);
  };
  return take_micro_batch(
      op, share_of(op, loss, weight, is_summed), [] {}, passes);
}

bool AccumulatorImpl::micro_batch(const char* op, double weight,
                                  const std::function<void(double)>& passes) {
  check_takes_means(op);
  check_weight(op, weight);
  ACCRUE_CHECK(passes, op, ": the function is empty.");
  const auto run = [&](SumSet& sums, LossSum& losses, Seed seed, RandomTicket /*rounding*/) {
    losses.forget();
    sums.stamp_sums();
    passes(seed.value);
    if (const Tensor* leaf = sums.find_misused_sum()) {
      LeafSum::Changes changes = leaf_sum(*leaf).changes;
      changes.added_at.reset();  // Its passes were the window's own.
      fail({"inside the function, the unfinished gradient of ", Describe{*leaf}, " was used by ",
            cause_of_change(changes, sums), "."});
    }
  };
  Share share{weight};
  share.is_bounded = std::ranges::count(sums_.leaves(), kFloat16, &Tensor::scalar_type) > 0;
  return take_micro_batch(
      op, share, [] {}, run);
}

bool AccumulatorImpl::take_micro_batch(const char* op, const Share& share,
                                       FunctionRef<void()> accepted, Passes passes) {
  check_unchanged(op);
  check_streams(op);
  warn_of_clearing(op);
  if (window_.is_at_last()) meet_ranks(op, /*is_open=*/true);
  sums_.take_charge(op, /*afresh=*/!window_.is_open());
  accepted();

  const ScopedValue busy(busy_, true);
  try {
    using Samples = WindowScope::Samples;
    run_passes(op, share, share.weight == 1 ? Samples::One : Samples::Unknown, passes);
    if (window_.is_full()) return close(op);
  } catch (...) {
    // The other ranks go on to the window's end, and this one has to arrive there with them.
    if (ranks_ && !window_.is_full()) {
      spoil_window(op);
    } else {
      drop_window();
    }
    rethrow_as_discarded(
        op, window_.is_open() ? " (go on to its end, to stay in step with the other ranks)" : "");
  }
  return false;
}

void AccumulatorImpl::warn_of_clearing(const char* op) {
  if (window_.is_open() || has_warned_of_clearing_) return;
  const Tensor* leaf = sums_.find_unused_gradient();
  if (!leaf) return;
  has_warned_of_clearing_ = true;
  warn({op, ": a window starts by clearing the gradients, but ", Describe{*leaf},
        " has one from a backward pass outside the Accumulator, which no step has used. If it is "
        "to count, run all of the micro-batch's passes inside micro_batch."});
}

void AccumulatorImpl::run_passes(const char* op, const Share& share, WindowScope::Samples samples,
                                 Passes passes) {
  if (share.has_pass && !spoiled_) {
    if (const double factor = window_.rebase(share); factor != 1) sums_.rescale(op, factor);
    // Made from the counters, so that the program's random numbers are left alone and a resumed
    // run rounds in the same way.
    const std::int64_t rank = options_.group ? options_.group->rank() : 0;
    const RandomTicket rounding{window_.counters().windows ^ (rank << 40),
                                window_.counters().position};
    sums_.start_rounding(rounding);
    WindowScope scope{&sums_, options_.split_invariant, samples};
    const ScopedValue inside(current_window, &scope);
    // A shorter window would not repay the copies.
    const ScopedValue packing(packed_weights, window_.steps() >= 6 ? &packed_ : nullptr);
    passes(sums_, losses_, window_.seed(share, scale_.value()), rounding);
    sums_.end_micro_batch();
  }
  window_.advance();
  sums_.stamp();
}

void AccumulatorImpl::between_micro_batches(const char* op, FunctionRef<void(SumSet&)> work) {
  check_unchanged(op);
  check_streams(op);
  warn_of_clearing(op);
  const ScopedValue busy(busy_, true);
  const auto stamp = [&] { window_.is_open() ? sums_.stamp_sums() : sums_.stamp(); };
  stamp();
  try {
    work(sums_);
  } catch (...) {
    stamp();
    throw;
  }
  stamp();
}

/// Returns whether any rank's window is open. An error here leaves the window as it was.
bool AccumulatorImpl::meet_ranks(const char* op, bool is_open) {
  if (!ranks_) return true;
  bool any_is_open = false;
  between_micro_batches(op, [&](SumSet& /*sums*/) { any_is_open = ranks_->meet(op, is_open); });
  return any_is_open;
}

/// Refuses a stream that takes no work now, before the window could be lost to it.
void AccumulatorImpl::check_streams(const char* op) const {
  check_not_captured(op, "an Accumulator cannot be used. Only return the loss");
  Device checked = kCPU;
  for (const Tensor& leaf : sums_.leaves()) {
    if (impl(leaf).device.is_cpu() || impl(leaf).device == checked) continue;
    checked = impl(leaf).device;
    Platform& platform = Platform::of(op, checked);
    platform.backend().check_stream(op, platform.queue(current_stream(checked)));
  }
}

void AccumulatorImpl::check_idle(const char* op) const {
  ACCRUE_CHECK(!busy_, op,
               ": it was called from within the accumulator's own backward pass or capture, or a "
               "function that it runs.");
}

void AccumulatorImpl::check_closed(const char* op) const {
  check_idle(op);
  ACCRUE_CHECK(!window_.is_open(), op, ": a window is open, with ", window_.counters().position,
               " of its ", window_.steps(),
               " micro-batches. It is as it was: finish it, or call flush() or discard(), first.");
}

void AccumulatorImpl::check_unchanged(const char* op) {
  check_idle(op);
  if (!window_.is_open()) return;
  const auto when = [&] {
    return concat({" was changed after ", window_.counters().position, " of the window's ",
                   window_.steps(), " micro-batches"});
  };
  if (const Tensor* leaf = sums_.find_changed_sum()) {
    fail({op, ": the gradient of ", Describe{*leaf}, when(), ", by ",
          cause_of_change(leaf_sum(*leaf).changes, sums_), ". Call discard() to start again."});
  }
  if (const Tensor* leaf = sums_.find_changed_leaf()) {
    sums_.stamp();
    fail({op, ": the parameter ", Describe{*leaf}, when(),
          ", so the sum would mix two models. Change it only after backward has returned true. The "
          "sums are intact: go on, or call discard()."});
  }
}

// A window's end.

bool AccumulatorImpl::flush(const char* op) {
  check_unchanged(op);
  if (!window_.is_open() && !ranks_) return false;
  check_streams(op);
  if (!meet_ranks(op, window_.is_open())) return false;
  if (window_.is_open()) sums_.take_charge(op, /*afresh=*/false);
  const ScopedValue busy(busy_, true);
  try {
    return close(op);
  } catch (...) {
    drop_window();
    rethrow_as_discarded(op);
  }
}

bool AccumulatorImpl::close(const char* op) {
  sums_.finish_order();
  double weight = window_.counters().seeded_weight;
  bool has_weight = window_.counters().weight > 0;
  if (ranks_) {
    const RankSums::Totals own{weight, spoiled_};
    const RankSums::Totals all =
        ranks_->finish(own, losses_, window_.to_weighted_sum(scale_.value()));
    if (all.failed && !spoiled_) {
      warn({op, ": the window was skipped, because backward failed on another rank."});
    }
    weight = all.weight;
    has_weight = weight > 0 && !all.failed;
    losses_ = LossSum(all.loss);
    if (!window_.is_open()) sums_.take_charge(op, /*afresh=*/true);
    if (has_weight) ranks_->write_mean(weight);
  }

  bool is_finite = false;
  std::optional<double> norm, mean_loss;
  const double scale = scale_.value();
  if (has_weight) {
    const auto [loss, verdict] = losses_.read_with(
        sums_.settle(op, ranks_ ? 1 : window_.divisor(scale_.value()), options_.max_norm));
    is_finite = options_.max_norm ? std::isfinite(verdict) : verdict == 0;
    if (options_.max_norm) norm = verdict;
    if (losses_.is_known()) mean_loss = loss / weight;
    scale_.update(is_finite);
  }
  grad_norm_ = norm;
  mean_loss_ = mean_loss;
  if (!is_finite) sums_.clear();
  sums_.zero_unused_slices();
  window_.end(is_finite);
  reset_window();
  if (has_weight && !is_finite && scale <= 1) {
    warn({op, ": window ", window_.counters().windows,
          " was skipped, because its gradient is not finite",
          options_.loss_scaling ? concat({" even at a loss scale of ", scale}) : "", "."});
  }
  return is_finite;
}

void AccumulatorImpl::reset_window() {
  window_.reset();
  sums_.stop_rounding();
  sums_.stamp_sums();
  losses_ = LossSum();
  packed_.clear();
  spoiled_ = false;
}

void AccumulatorImpl::drop_window() {
  if (ranks_) ranks_->give_back_sums();
  sums_.clear();
  reset_window();
}

void AccumulatorImpl::discard(const char* op) {
  check_idle(op);
  drop_window();
}

/// Counts a micro-batch that has failed.
void AccumulatorImpl::spoil_window(const char* op) {
  sums_.clear();
  spoiled_ = true;
  window_.advance();
  sums_.stamp();
  try {
    if (window_.is_full()) close(op);
  } catch (const std::exception&) {
    drop_window();  // The first error is the one to report.
  }
}

void AccumulatorImpl::rethrow_as_discarded(const char* op, const char* advice) {
  const auto message = [&](const char* cause) {
    return concat({op, ": the window was discarded", advice, ", because of this: ", cause});
  };
  try {
    throw;
  } catch (const OutOfMemoryError& error) {
    std::throw_with_nested(OutOfMemoryError(message(error.what())));
  } catch (const std::exception& error) {
    std::throw_with_nested(Error(message(error.what())));
  }
}

// For checkpoints.

void AccumulatorImpl::check_savable(const char* op) {
  check_unchanged(op);
  ACCRUE_CHECK(!spoiled_, op,
               ": backward has failed in the open window. Save once that has ended.");
}

void AccumulatorImpl::restore(const char* op, const Progress& progress,
                              std::vector<PartialSum> sums, LossSum losses) {
  drop_window();
  sums_.take_charge(op, /*afresh=*/true);
  for (std::size_t i = 0; i < sums.size(); ++i) sums_.restore(i, std::move(sums[i]));
  window_.restore(progress.counters);
  chosen_steps_ = progress.steps;
  window_.set_steps(chosen_steps_.value_or(options_.steps));
  scale_.restore(progress.loss_scale);
  losses_ = std::move(losses);
  grad_norm_ = progress.grad_norm;
  mean_loss_ = progress.mean_loss;
  sums_.stamp();
}

}  // namespace detail

using detail::AccumulatorImpl;

namespace {

AccumulatorImpl::Progress progress_of(const Accumulator& accumulator) {
  return AccumulatorImpl::of(detail::kAccumulator, accumulator).progress();
}

}  // namespace

Accumulator::Accumulator(const std::vector<Tensor>& parameters, const AccumulatorOptions& options)
    : impl_(std::make_unique<AccumulatorImpl>(parameters, options)) {}

Accumulator::Accumulator(Accumulator&&) noexcept = default;
Accumulator& Accumulator::operator=(Accumulator&&) noexcept = default;
Accumulator::~Accumulator() = default;

bool Accumulator::backward(const Tensor& loss, double weight) {
  constexpr const char* kOp = "Accumulator::backward";
  return AccumulatorImpl::of(kOp, *this).backward(kOp, loss, weight, /*is_summed=*/false);
}

bool Accumulator::backward_sum(const Tensor& summed_loss, double count) {
  constexpr const char* kOp = "Accumulator::backward_sum";
  return AccumulatorImpl::of(kOp, *this).backward(kOp, summed_loss, count, /*is_summed=*/true);
}

bool Accumulator::micro_batch(double weight, const std::function<void(double)>& passes) {
  constexpr const char* kOp = "Accumulator::micro_batch";
  return AccumulatorImpl::of(kOp, *this).micro_batch(kOp, weight, passes);
}

bool Accumulator::backward_batch(std::int64_t samples, const BatchLoss& loss) {
  constexpr const char* kOp = "Accumulator::backward_batch";
  return AccumulatorImpl::of(kOp, *this).backward_batch(kOp, samples, loss);
}

bool Accumulator::flush() {
  constexpr const char* kOp = "Accumulator::flush";
  return AccumulatorImpl::of(kOp, *this).flush(kOp);
}

void Accumulator::discard() {
  constexpr const char* kOp = "Accumulator::discard";
  AccumulatorImpl::of(kOp, *this).discard(kOp);
}

void Accumulator::set_steps(std::int64_t steps) {
  constexpr const char* kOp = "Accumulator::set_steps";
  AccumulatorImpl::of(kOp, *this).set_steps(kOp, steps);
}

std::int64_t Accumulator::position() const { return progress_of(*this).counters.position; }
double Accumulator::weight() const { return progress_of(*this).counters.weight; }
std::int64_t Accumulator::windows() const { return progress_of(*this).counters.windows; }
std::int64_t Accumulator::skipped() const { return progress_of(*this).counters.skipped; }
std::optional<double> Accumulator::grad_norm() const { return progress_of(*this).grad_norm; }
std::optional<double> Accumulator::mean_loss() const { return progress_of(*this).mean_loss; }
double Accumulator::loss_scale() const { return progress_of(*this).loss_scale.scale; }

Tensor Accumulator::flat_gradients() const {
  return AccumulatorImpl::of(detail::kAccumulator, *this).sums().flat();
}

}  // namespace accrue
