#include "runtime/train/rank_sums.h"

#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include <algorithm>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/stream_use.h"

namespace accrue {
namespace detail {
namespace {

/// Places in the tally. One for each part follows.
enum { kWeight, kOpen, kFailed, kStale, kPlan, kUses };

}  // namespace

// Frozen parameters are left out, so the plan is made again when they change.
void RankSums::plan() {
  std::vector<std::pair<bool, ScalarType>> kinds;
  kinds.reserve(parameters_.size());
  for (const Tensor& each : parameters_)
    kinds.emplace_back(each.requires_grad(), compute_type(each.dtype()));
  if (kinds == planned_for_) return;
  planned_for_.clear();
  parts_.clear();
  buckets_.clear();
  for (std::size_t i = parameters_.size(); i-- > 0;) {
    if (kinds[i].first) parts_.push_back({i});
  }
  for (std::size_t first = 0, end = 0; first < parts_.size(); first = end) {
    const ScalarType type = kinds[parts_[first].parameter].second;
    const auto room = bucket_bytes_ / static_cast<std::int64_t>(elementSize(type));
    std::int64_t count = 0;
    do {
      count += parameters_[parts_[end++].parameter].numel();
    } while (end < parts_.size() && kinds[parts_[end].parameter].second == type &&
             count + parameters_[parts_[end].parameter].numel() <= room);
    const Tensor values = empty({count}, dtype(type).device(group_.device()));
    count = 0;
    for (Part& part : std::span(parts_).subspan(first, end - first)) {
      const Tensor& parameter = parameters_[part.parameter];
      part.bucket = buckets_.size();
      part.values = values.narrow(0, count, parameter.numel()).view(parameter.sizes());
      count += parameter.numel();
    }
    buckets_.push_back({values, first, end});
  }
  planned_for_ = std::move(kinds);
}

// Small enough for a sum of them to be exact.
double RankSums::fingerprint() const {
  std::uint32_t hash = 0;
  for (const Part& part : parts_) {
    hash = (hash * 31 + static_cast<std::uint32_t>(part.parameter)) * 0x9E3779B1 +
           static_cast<std::uint32_t>(part.values.numel());
  }
  return hash;
}

void RankSums::start() {
  plan();
  for (Part& part : parts_) part.is_packed = false;
  sent_ = 0;
  is_stale_ = false;
  started_ = true;
}

void RankSums::pack(Part& part, double factor, bool has_gradients) {
  const NoGradGuard no_grad;
  const Tensor& gradient = parameters_[part.parameter].grad();
  claim(part.values);
  if (has_gradients && gradient.defined()) {
    claim(gradient);
    part.values.copy_(gradient.to_dense()).mul_(factor);
  } else {
    part.values.zero_();
  }
  part.is_packed = true;
}

void RankSums::on_accumulated(Part& part, double factor) {
  if (part.bucket < sent_) {
    is_stale_ = true;
    return;
  }
  pack(part, factor, true);
  for (; sent_ < buckets_.size(); ++sent_) {
    const Bucket& next = buckets_[sent_];
    if (!std::all_of(&parts_[next.first_part], parts_.data() + next.end_part,
                     [](const Part& each) { return each.is_packed; })) {
      break;
    }
    claim(next.values);
    group_.start_sum(next.values);
  }
  group_.poll();
}

void RankSums::overlap(double factor, FunctionRef<void()> pass) {
  struct StopListening {
    ~StopListening() {
      for (const Tensor& each : parameters) leaf_sum(each).on_complete = nullptr;
    }
    const std::vector<Tensor>& parameters;
  } const at_exit{parameters_};
  start();
  for (Part& part : parts_) {
    leaf_sum(parameters_[part.parameter]).on_complete = [this, &part, factor] {
      on_accumulated(part, factor);
    };
  }
  pass();
}

void RankSums::send_rest(double factor, bool has_gradients) {
  for (; sent_ < buckets_.size(); ++sent_) {
    const Bucket& next = buckets_[sent_];
    for (std::size_t i = next.first_part; i < next.end_part; ++i) {
      if (!parts_[i].is_packed) pack(parts_[i], factor, has_gradients);
    }
    claim(next.values);
    group_.start_sum(next.values);
  }
}

RankSums::Totals RankSums::finish(Totals own, double factor) {
  if (!started_) start();
  started_ = false;
  send_rest(factor, own.is_open);

  std::vector<double> tally = {own.weight, own.is_open ? 1.0 : 0.0, own.failed ? 1.0 : 0.0,
                               is_stale_ ? 1.0 : 0.0, fingerprint()};
  for (const Part& part : parts_) {
    tally.push_back(own.is_open && parameters_[part.parameter].grad().defined() ? 1 : 0);
  }
  tally_ = tensor(tally, dtype(kFloat64).device(group_.device()));
  group_.start_sum(tally_);
  group_.finish();
  tally_ = tally_.cpu();
  const double* sums = tally_.data_ptr<double>();

  ACCRUE_CHECK(sums[kPlan] == fingerprint() * group_.size(), "Accumulator: rank ", group_.rank(),
               " and another differ in which parameters require grad, or in their sizes.");
  if (sums[kStale] > 0 && sums[kFailed] == 0) {
    start();
    started_ = false;
    send_rest(factor, own.is_open);
    group_.finish();
  }
  return {sums[kWeight], sums[kOpen] > 0, sums[kFailed] > 0};
}

void RankSums::write_mean(double weight) {
  const NoGradGuard no_grad;
  for (const Tensor& each : parameters_) {
    // Frozen within the window, so not summed.
    if (!each.requires_grad()) leaf_sum(each).clear(/*set_to_none=*/true);
  }
  // Before the copy, since a sum over many tokens may overflow a gradient's own type.
  for (const Bucket& bucket : buckets_) bucket.values.div_(weight);
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    if (tally_.data_ptr<double>()[kUses + i] == 0) continue;
    leaf_sum(parameters_[parts_[i].parameter]).assign(parts_[i].values);
  }
}

}  // namespace detail

void broadcast(ProcessGroup& group, TensorList tensors) {
  const NoGradGuard no_grad;
  std::vector<Tensor> sums;
  for (const Tensor& each : tensors) {
    const ScalarType type = detail::compute_type(detail::floating_impl("broadcast", each).dtype);
    // Adding -0 changes no number, not even the sign of a zero.
    sums.push_back(full(each.sizes(), -0.0, dtype(type).device(group.device())));
    if (group.rank() == 0) sums.back().copy_(each);
  }
  for (const Tensor& each : sums) group.start_sum(each);
  group.finish();
  for (std::size_t i = 0; i < sums.size(); ++i) tensors[i].copy_(sums[i]);
}

}  // namespace accrue
