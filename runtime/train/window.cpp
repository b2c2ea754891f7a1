#include "runtime/train/window.h"

#include <cmath>
#include <exception>
#include <unordered_set>

#include "runtime/core/scoped_value.h"
#include "runtime/tensor/stream_use.h"
#include "runtime/train/gradients.h"
#include "runtime/train/rank_sums.h"

namespace accrue::detail {
namespace {

constexpr const char* kMaking = "Accumulator";
constexpr const char* kBackward = "Accumulator::backward";

// The loss scale stays where a float32 seed can hold it.
constexpr double kLeastScale = 0x1p-24;
constexpr double kGreatestScale = 0x1p100;

const AccumulatorOptions& checked(const AccumulatorOptions& options) {
  ACCRUE_CHECK(options.steps > 0, kMaking, ": steps is ", options.steps, ", but must be positive.");
  ACCRUE_CHECK(options.max_norm.value_or(1) > 0, kMaking, ": max_norm is ", *options.max_norm,
               ", but must be positive. Leave it out for no clipping.");
  ACCRUE_CHECK(options.bucket_bytes > 0, kMaking, ": bucket_bytes is ", options.bucket_bytes,
               ", but must be positive.");
  const auto [initial, growth, backoff, interval] = options.loss_scaling.value_or(LossScaling());
  ACCRUE_CHECK(initial >= kLeastScale && initial <= kGreatestScale && growth >= 1 &&
                   std::isfinite(growth) && backoff > 0 && backoff <= 1 && interval > 0,
               kMaking,
               ": loss scaling needs 2^-24 <= initial <= 2^100, growth >= 1, 0 < backoff <= 1 and "
               "growth_interval > 0, but they are ",
               initial, ", ", growth, ", ", backoff, " and ", interval, ".");
  return options;
}

/// Rounds to the loss's type. A seed that is too great is infinite, so that its window is skipped.
double round_seed(double value, ScalarType type) {
  if (type == kFloat64) return value;
  if (value > (type == kFloat16 ? 65504 : 0x1.FEp127)) return INFINITY;
  const auto single = static_cast<float>(value);
  if (type == kFloat16) return Half(single);
  if (type == kBFloat16) return BFloat16(single);
  return single;
}

Summation& summation_of(const Tensor& parameter) { return grad_state(impl(parameter)).summation; }

}  // namespace

Window::Stamp Window::Stamp::of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {impl(tensor).storage.get(), impl(tensor).storage->version()};
}

Window::Window(const std::vector<Tensor>& parameters, const AccumulatorOptions& options)
    : options_(checked(options)) {
  ACCRUE_CHECK(!parameters.empty(), kMaking, ": the list of parameters is empty.");
  std::unordered_set<const TensorImpl*> seen;
  for (const Tensor& each : parameters) {
    floating_impl(kMaking, each);
    ACCRUE_CHECK(each.is_leaf(), kMaking, ": the parameter ", Describe{each}, " is not a leaf.");
    if (seen.insert(&impl(each)).second) parameters_.push_back(each);
  }
  stamps_.resize(parameters_.size());
  if (options.loss_scaling) counters_.loss_scale = options.loss_scaling->initial;
  if (options.group)
    ranks_ = std::make_unique<RankSums>(*options.group, parameters_, options.bucket_bytes);
  if (options.flat || options.buffer.defined()) lay_out_flat();
  set_sum_types();
}

Window::~Window() {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    GradState& state = grad_state(impl(parameters_[i]));
    if (counters_.position > 0) state.summation = {};
    // Another accumulator may have put its own buffer there since.
    if (i >= slices_.size() || !state.buffer.is_same(slices_[i])) continue;
    state.grad_dtype = state.buffer.dtype();
    state.buffer.reset();
    // The caller may now free memory that it lent.
    Tensor& gradient = state.grad->value;
    if (!gradient.defined() || impl(gradient).storage->owned()) continue;
    try {
      gradient = gradient.detach().clone();
    } catch (const Error&) {
      gradient.reset();
    }
  }
}

Window& Window::of(const char* op, const Accumulator& accumulator) {
  ACCRUE_CHECK(accumulator.window_, op, ": the accumulator has been moved from.");
  return *accumulator.window_;
}

ScalarType Window::sum_type(const Tensor& parameter) const {
  const ScalarType own = parameter.dtype();
  return options_.precision == Precision::Float32 ? compute_type(own) : own;
}

void Window::set_sum_types() {
  for (const Tensor& each : parameters_) {
    if (each.grad_dtype() != sum_type(each)) each.set_grad_dtype(sum_type(each));
  }
}

void Window::lay_out_flat() {
  const Tensor& first = parameters_[0];
  std::int64_t count = 0;
  for (const Tensor& each : parameters_) {
    ACCRUE_CHECK(sum_type(each) == sum_type(first) && each.device() == first.device(), kMaking,
                 ": one flat buffer cannot hold the gradients of both ", Describe{first}, " and ",
                 Describe{each}, ".");
    count += each.numel();
  }
  const Tensor& given = options_.buffer;
  ACCRUE_CHECK(
      !given.defined() || (given.is_contiguous() && given.numel() == count &&
                           given.dtype() == sum_type(first) && given.device() == first.device()),
      kMaking, ": the buffer is ", Describe{given}, ", but must be ", count,
      " contiguous elements of ", sum_type(first), " on ", first.device(), ".");
  flat_ = given.defined() ? given.detach().view({count})
                          : zeros({count}, first.options().dtype(sum_type(first)));
  std::int64_t offset = 0;
  for (const Tensor& each : parameters_) {
    const TensorImpl& leaf = impl(each);
    const Shape strides = leaf.dense ? leaf.strides : contiguous_strides(leaf.sizes);
    each.set_grad_buffer(alias(impl(flat_), leaf.sizes, strides, offset));
    slices_.push_back(grad_state(impl(each)).buffer);
    offset += leaf.count;
  }
}

// Inside a window.

bool Window::backward(const Tensor& loss, double weight) {
  ACCRUE_CHECK(weight >= 0 && std::isfinite(counters_.weight + weight), kBackward,
               ": the weight is ", weight, ", but must be finite and not negative.");
  if (weight > 0) {
    ACCRUE_CHECK(loss.numel() == 1, kBackward, ": the loss is ", Describe{loss},
                 ", but must be a scalar. Pass its mean.");
    ACCRUE_CHECK(loss.requires_grad(), kBackward, ": the loss, ", Describe{loss},
                 ", does not require grad and has no grad_fn.");
  }
  check_unchanged(kBackward);
  if (counters_.position == 0) open();

  const ScopedValue busy(busy_, true);
  try {
    if (weight > 0 && !spoiled_) run_backward(loss, weight);
    if (++counters_.position == options_.steps) return close(kBackward);
  } catch (...) {
    // The other ranks go on to the window's end, and this one has to arrive there with them.
    discard_and_rethrow(kBackward, ranks_ && counters_.position < options_.steps);
  }
  stamp();
  return false;
}

void Window::open() {
  clear_gradients();
  set_sum_types();
}

void Window::prepare_sums() {
  const Precision precision = options_.precision;
  if (precision != Precision::Kahan && precision != Precision::Stochastic) return;
  // Made from the counters, so that the program's random numbers are left alone and a resumed run
  // rounds in the same way.
  const std::int64_t rank = options_.group ? options_.group->rank() : 0;
  RandomTicket ticket{counters_.windows ^ (rank << 40), counters_.position};
  for (const Tensor& each : parameters_) {
    Summation& how = summation_of(each);
    how.kind = precision == Precision::Kahan    ? Summation::Kahan
               : elementSize(each.dtype()) == 2 ? Summation::Stochastic
                                                : Summation::Plain;
    how.ticket = ticket;
    ticket.call += std::int64_t{1} << 40;
  }
}

void Window::run_backward(const Tensor& loss, double weight) {
  if (counters_.first_weight == 0) counters_.first_weight = weight;
  const double wanted = counters_.loss_scale * (weight / counters_.first_weight);
  const double rounded = round_seed(wanted, loss.dtype());
  counters_.weight += weight;
  counters_.seeded_weight +=
      rounded == wanted || std::isinf(rounded) ? weight : weight * (rounded / wanted);
  prepare_sums();
  const Tensor seed = full(loss.sizes(), rounded, loss.options());
  if (!ranks_ || counters_.position + 1 < options_.steps) return loss.backward(seed);
  ranks_->overlap(counters_.first_weight / counters_.loss_scale, [&] { loss.backward(seed); });
}

void Window::stamp() {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    stamps_[i] = {Stamp::of(parameters_[i]), Stamp::of(parameters_[i].grad())};
  }
}

void Window::check_unchanged(const char* op) {
  ACCRUE_CHECK(!busy_, op, ": it was called from within the accumulator's own backward pass.");
  if (counters_.position == 0) return;
  const Tensor* changed = nullptr;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor& each = parameters_[i];
    ACCRUE_CHECK(
        Stamp::of(each.grad()) == stamps_[i].second, op, ": the gradient of ", Describe{each},
        " was changed after ", counters_.position, " of the window's ", options_.steps,
        " micro-batches. Clip or call zero_grad only after backward has returned true. Call "
        "discard() to start again.");
    if (!changed && Stamp::of(each) != stamps_[i].first) changed = &each;
  }
  if (!changed) return;
  stamp();
  fail({op, ": the parameter ", Describe{*changed}, " was changed after ", counters_.position,
        " of the window's ", options_.steps,
        " micro-batches, so the sum would mix two models. Step only after backward has returned "
        "true. "
        "The sums are intact: go on, or call discard()."});
}

// A window's end.

bool Window::flush() {
  constexpr const char* kOp = "Accumulator::flush";
  check_unchanged(kOp);
  if (counters_.position == 0 && !ranks_) return false;
  const ScopedValue busy(busy_, true);
  try {
    return close(kOp);
  } catch (...) {
    discard_and_rethrow(kOp, /*stays_in_step=*/false);
  }
}

bool Window::close(const char* op) {
  bool has_weight = counters_.weight > 0;
  double divisor =
      has_weight ? counters_.loss_scale * (counters_.seeded_weight / counters_.first_weight) : 1;
  if (ranks_) {
    const bool is_open = counters_.position > 0;
    const RankSums::Totals all = ranks_->finish({counters_.seeded_weight, is_open, spoiled_},
                                                counters_.first_weight / counters_.loss_scale);
    if (!all.is_open) return false;
    if (all.failed && !spoiled_)
      warn({op, ": the window was skipped, because backward failed on another rank."});
    has_weight = all.weight > 0 && !all.failed;
    if (!is_open) open();
    if (has_weight) ranks_->write_mean(all.weight);
    divisor = 1;
  }
  counters_.grad_norm.reset();
  const bool usable = has_weight && settle(op, divisor);
  if (has_weight) adjust_loss_scale(usable);
  if (!usable) clear_gradients();
  if (!usable && flat_.defined()) {
    claim(flat_);
    flat_.zero_();
  }
  ++counters_.windows;
  counters_.skipped += usable ? 0 : 1;
  end_window();
  if (has_weight && !usable && !options_.loss_scaling) {
    warn({op, ": window ", counters_.windows, " was skipped, because its gradient is not finite."});
  }
  return usable;
}

/// Unscales, divides and clips in one pass. Returns false, having done none of it, for a sum that
/// is not finite.
bool Window::settle(const char* op, double divisor) {
  for (const Tensor& each : parameters_) {
    if (each.grad().defined()) {
      claim(each.grad());
    } else if (const Tensor& part = grad_state(impl(each)).buffer;
               flat_.defined() && part.defined()) {
      part.zero_();
    }
  }
  Gradients gradients(op, parameters_);
  double factor = 1 / divisor;
  if (options_.max_norm) {
    const double norm = counters_.grad_norm.emplace(gradients.norm(2) / divisor);
    if (!std::isfinite(norm)) return false;
    if (norm > *options_.max_norm) factor *= *options_.max_norm / norm;
  } else if (!gradients.are_finite()) {
    return false;
  }
  if (factor != 1) gradients.scale(factor);
  return true;
}

void Window::adjust_loss_scale(bool finite) {
  if (!options_.loss_scaling) return;
  const LossScaling& rule = *options_.loss_scaling;
  if (finite && ++counters_.finite_run < rule.growth_interval) return;
  const double next = counters_.loss_scale * (finite ? rule.growth : rule.backoff);
  counters_.loss_scale = std::clamp(next, kLeastScale, kGreatestScale);
  counters_.finite_run = 0;
}

void Window::end_window() {
  spoiled_ = false;
  counters_.position = 0;
  counters_.weight = counters_.seeded_weight = counters_.first_weight = 0;
  for (const Tensor& each : parameters_) summation_of(each) = {};
}

void Window::clear_gradients() {
  for (const Tensor& each : parameters_) each.mutable_grad().reset();
}

void Window::discard() {
  ACCRUE_CHECK(
      !busy_,
      "Accumulator::discard: it was called from within the accumulator's own backward pass.");
  clear_gradients();
  end_window();
}

void Window::discard_and_rethrow(const char* op, bool stays_in_step) {
  clear_gradients();
  spoiled_ = stays_in_step;
  if (stays_in_step && ++counters_.position < options_.steps) {
    stamp();
  } else {
    try {
      if (stays_in_step) close(op);
    } catch (const std::exception&) {
      // The first error is the one to report.
    }
    end_window();
  }
  try {
    throw;
  } catch (const std::exception& error) {
    std::throw_with_nested(
        Error(concat({op, ": the window was discarded, because of this: ", error.what()})));
  }
}

// For checkpoints.

std::vector<PartialSum> Window::partial_sums(const char* op) {
  check_unchanged(op);
  ACCRUE_CHECK(!spoiled_, op,
               ": backward has failed in the open window. Save once that has ended.");
  std::vector<PartialSum> sums(parameters_.size());
  for (std::size_t i = 0; counters_.position > 0 && i < sums.size(); ++i) {
    sums[i] = {parameters_[i].grad(), summation_of(parameters_[i]).compensation};
    if (sums[i].compensation.defined()) claim(sums[i].compensation);
  }
  return sums;
}

void Window::restore(const WindowCounters& counters, std::vector<PartialSum> sums) {
  open();
  end_window();
  for (std::size_t i = 0; i < sums.size(); ++i) {
    GradState& state = grad_state(impl(parameters_[i]));
    Tensor& sum = sums[i].sum;
    if (sum.defined() && state.buffer.defined())
      sum = alias(impl(state.buffer)).copy_(sum.to_dense());
    if (sum.defined() && !sum.is_sparse() && !state.buffer.defined() &&
        !impl(parameters_[i]).contiguous) {
      sum = empty_like(parameters_[i], sum.dtype())
                .copy_(sum);  // Rounding and fusing follow the layout.
    }
    state.grad->value = std::move(sum);
    state.summation.compensation = std::move(sums[i].compensation);
  }
  counters_ = counters;
  stamp();
}

}  // namespace accrue::detail
