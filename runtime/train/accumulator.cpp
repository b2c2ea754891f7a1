#include "runtime/train/accumulator.h"

#include <accrue/ops.h>

#include <cmath>
#include <exception>

#include "runtime/core/scoped_value.h"
#include "runtime/device/capture.h"

namespace accrue {
namespace detail {
namespace {

constexpr const char* kAccumulator = "Accumulator";
constexpr const char* kAccumulatorBackward = "Accumulator::backward";
constexpr const char* kAccumulatorFlush = "Accumulator::flush";
constexpr const char* kAccumulatorDiscard = "Accumulator::discard";

const AccumulatorOptions& checked_options(const AccumulatorOptions& options) {
  constexpr const char* kOp = kAccumulator;
  ACCRUE_CHECK(options.steps > 0, kOp, ": steps is ", options.steps, ", but must be positive.");
  ACCRUE_CHECK(options.max_norm.value_or(1) > 0, kOp, ": max_norm is ", *options.max_norm,
               ", but must be positive. Leave it out for no clipping.");
  ACCRUE_CHECK(options.bucket_bytes > 0, kOp, ": bucket_bytes is ", options.bucket_bytes,
               ", but must be positive.");
  return options;
}

}  // namespace

AccumulatorImpl::AccumulatorImpl(const std::vector<Tensor>& parameters,
                                 const AccumulatorOptions& options)
    : options_(checked_options(options)),
      window_(options.steps),
      scale_(kAccumulator, options.loss_scaling),
      sums_(kAccumulator, parameters, options) {
  if (options.group) ranks_.emplace(*options.group, sums_, options.bucket_bytes);
}

AccumulatorImpl& AccumulatorImpl::of(const char* op, const Accumulator& accumulator) {
  ACCRUE_CHECK(accumulator.impl_, op, ": the accumulator has been moved from.");
  return *accumulator.impl_;
}

// Inside a window.

void check_loss(const char* op, const Tensor& loss) {
  ACCRUE_CHECK(defined_impl(op, loss).count == 1, op, ": the loss is ", Describe{loss},
               ", but must be a scalar. Pass its mean.");
  ACCRUE_CHECK(loss.requires_grad(), op, ": the loss, ", Describe{loss},
               ", does not require grad and has no grad_fn.");
}

void AccumulatorImpl::check_weight(const char* op, double weight) const {
  ACCRUE_CHECK(weight >= 0 && std::isfinite(window_.counters().weight + weight), op,
               ": the weight is ", weight, ", but must be finite and not negative.");
}

bool AccumulatorImpl::backward(const Tensor& loss, double weight) {
  constexpr const char* kOp = kAccumulatorBackward;
  check_weight(kOp, weight);
  if (weight > 0) check_loss(kOp, loss);
  const auto pass = [&](SumSet& /*sums*/, double value, RandomTicket /*rounding*/) {
    // A shorter window would not repay the copies.
    const ScopedValue packing(packed_weights, options_.steps >= 6 ? &packed_ : nullptr);
    const Tensor seed = full(loss.sizes(), value, loss.options());
    if (!ranks_ || !window_.is_at_last()) return loss.backward(seed);
    ranks_->overlap(window_.to_weighted_sum(scale_.value()), [&] { loss.backward(seed); });
  };
  return take_micro_batch(
      kOp, weight, weight > 0 ? loss.dtype() : kFloat32, [] {}, pass);
}

bool AccumulatorImpl::take_micro_batch(const char* op, double weight, ScalarType loss_type,
                                       FunctionRef<void()> accepted,
                                       FunctionRef<void(SumSet&, double, RandomTicket)> pass) {
  check_unchanged(op);
  check_streams(op);
  if (window_.is_at_last()) meet_ranks(op, /*is_open=*/true);
  sums_.take_charge(op, /*afresh=*/!window_.is_open());
  accepted();

  const ScopedValue busy(busy_, true);
  try {
    if (weight > 0 && !spoiled_) {
      // Made from the counters, so that the program's random numbers are left alone and a resumed
      // run rounds in the same way.
      const std::int64_t rank = options_.group ? options_.group->rank() : 0;
      const RandomTicket rounding{window_.counters().windows ^ (rank << 40),
                                  window_.counters().position};
      sums_.start_rounding(rounding);
      pass(sums_, window_.seed(weight, scale_.value(), loss_type), rounding);
    }
    window_.advance();
    if (window_.is_full()) return close(op);
  } catch (...) {
    // The other ranks go on to the window's end, and this one has to arrive there with them.
    discard_and_rethrow(op, /*stays_in_step=*/ranks_ && !window_.is_full());
  }
  sums_.stamp();
  return false;
}

void AccumulatorImpl::between_micro_batches(const char* op, FunctionRef<void(SumSet&)> work) {
  check_unchanged(op);
  check_streams(op);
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
  if (!ranks_ || !ranks_->meets_first()) return true;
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
               ": it was called from within the accumulator's own backward pass or capture.");
}

void AccumulatorImpl::check_unchanged(const char* op) {
  check_idle(op);
  if (!window_.is_open()) return;
  const auto when = [&] {
    return concat({" was changed after ", window_.counters().position, " of the window's ",
                   options_.steps, " micro-batches"});
  };
  if (const Tensor* leaf = sums_.find_changed_sum()) {
    fail({op, ": the gradient of ", Describe{*leaf}, when(),
          ". Clip or call zero_grad only after backward has returned true. Call discard() to start "
          "again."});
  }
  if (const Tensor* leaf = sums_.find_changed_leaf()) {
    sums_.stamp();
    fail({op, ": the parameter ", Describe{*leaf}, when(),
          ", so the sum would mix two models. Step only after backward has returned true. The sums "
          "are intact: go on, or call discard()."});
  }
}

// A window's end.

bool AccumulatorImpl::flush() {
  constexpr const char* kOp = kAccumulatorFlush;
  check_unchanged(kOp);
  if (!window_.is_open() && !ranks_) return false;
  check_streams(kOp);
  if (!meet_ranks(kOp, window_.is_open())) return false;
  if (window_.is_open()) sums_.take_charge(kOp, /*afresh=*/false);
  const ScopedValue busy(busy_, true);
  try {
    return close(kOp);
  } catch (...) {
    discard_and_rethrow(kOp, /*stays_in_step=*/false);
  }
}

bool AccumulatorImpl::close(const char* op) {
  bool has_weight = window_.counters().weight > 0;
  if (ranks_) {
    const RankSums::Totals own{window_.counters().seeded_weight, window_.is_open(), spoiled_};
    const RankSums::Totals all = ranks_->finish(own, window_.to_weighted_sum(scale_.value()));
    if (!all.is_open) return false;
    if (all.failed && !spoiled_) {
      warn({op, ": the window was skipped, because backward failed on another rank."});
    }
    has_weight = all.weight > 0 && !all.failed;
    if (!own.is_open) sums_.take_charge(op, /*afresh=*/true);
    if (has_weight) ranks_->write_mean(all.weight);
  }

  SumSet::Verdict verdict{.finite = false};
  if (has_weight) {
    verdict = sums_.settle(op, ranks_ ? 1 : window_.divisor(scale_.value()), options_.max_norm);
    scale_.update(verdict.finite);
  }
  grad_norm_ = verdict.norm;
  if (!verdict.finite) sums_.clear();
  sums_.zero_unused_slices();
  sums_.stop_rounding();
  packed_.clear();
  window_.end(verdict.finite);
  spoiled_ = false;
  if (has_weight && !verdict.finite && !options_.loss_scaling) {
    warn({op, ": window ", window_.counters().windows,
          " was skipped, because its gradient is not finite."});
  }
  return verdict.finite;
}

void AccumulatorImpl::drop_window() {
  if (ranks_) ranks_->give_back_sums();
  sums_.clear();
  sums_.stop_rounding();
  packed_.clear();
  window_.reset();
  spoiled_ = false;
}

void AccumulatorImpl::discard() {
  check_idle(kAccumulatorDiscard);
  drop_window();
}

void AccumulatorImpl::discard_and_rethrow(const char* op, bool stays_in_step) {
  if (stays_in_step) {
    sums_.clear();
    spoiled_ = true;
    window_.advance();
    sums_.stamp();
    try {
      if (window_.is_full()) close(op);
    } catch (const std::exception&) {
      drop_window();  // The first error is the one to report.
    }
  } else {
    drop_window();
  }
  try {
    throw;
  } catch (const std::exception& error) {
    std::throw_with_nested(
        Error(concat({op, ": the window was discarded, because of this: ", error.what()})));
  }
}

// For checkpoints.

void AccumulatorImpl::check_savable(const char* op) {
  check_unchanged(op);
  ACCRUE_CHECK(!spoiled_, op,
               ": backward has failed in the open window. Save once that has ended.");
}

void AccumulatorImpl::restore(const char* op, const Progress& progress,
                              std::vector<PartialSum> sums) {
  drop_window();
  sums_.take_charge(op, /*afresh=*/true);
  for (std::size_t i = 0; i < sums.size(); ++i) sums_.restore(i, std::move(sums[i]));
  window_.restore(progress.counters);
  scale_.restore(progress.loss_scale);
  grad_norm_ = progress.grad_norm;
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
  return AccumulatorImpl::of(detail::kAccumulatorBackward, *this).backward(loss, weight);
}

bool Accumulator::flush() { return AccumulatorImpl::of(detail::kAccumulatorFlush, *this).flush(); }
void Accumulator::discard() { AccumulatorImpl::of(detail::kAccumulatorDiscard, *this).discard(); }

std::int64_t Accumulator::position() const { return progress_of(*this).counters.position; }
double Accumulator::weight() const { return progress_of(*this).counters.weight; }
std::int64_t Accumulator::windows() const { return progress_of(*this).counters.windows; }
std::int64_t Accumulator::skipped() const { return progress_of(*this).counters.skipped; }
std::optional<double> Accumulator::grad_norm() const { return progress_of(*this).grad_norm; }
double Accumulator::loss_scale() const { return progress_of(*this).loss_scale.scale; }

Tensor Accumulator::flat_gradients() const {
  return AccumulatorImpl::of(detail::kAccumulator, *this).sums().flat();
}

}  // namespace accrue
