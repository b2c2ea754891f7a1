#include "runtime/train/rank_sums.h"

#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include <algorithm>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/device/current.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/stream_use.h"

namespace accrue {
namespace detail {
namespace {

/// Places in the tally. One for each part follows.
enum { kWeight, kOpen, kFailed, kStale, kPlan, kUses };

}  // namespace

/// Undefined unless the parameter's gradient can be summed in place.
Tensor RankSums::slot(std::size_t parameter) const {
  if (!meets_first()) return {};
  Tensor found = sums_.slot(parameter);
  const bool suits = found.defined() && found.dtype() == compute_type(found.dtype()) &&
                     found.device() == resolve_device("Accumulator", group_.device());
  return suits ? found : Tensor();
}

std::span<RankSums::Part> RankSums::parts_of(const Bucket& bucket) {
  return std::span(parts_).subspan(bucket.first_part, bucket.end_part - bucket.first_part);
}

// Frozen parameters are left out, so the plan is made again when they change.
void RankSums::plan() {
  std::vector<Kind> kinds;
  kinds.reserve(parameters_.size());
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    kinds.emplace_back(parameters_[i].requires_grad(), compute_type(parameters_[i].dtype()),
                       Revision::of(slot(i)).place());
  }
  if (kinds == planned_for_) return;
  planned_for_.clear();
  parts_.clear();
  buckets_.clear();
  for (std::size_t i = parameters_.size(); i-- > 0;) {
    if (parameters_[i].requires_grad()) parts_.push_back({.parameter = i, .values = slot(i)});
  }

  const auto type_of = [&](const Part& part) {
    return std::get<ScalarType>(kinds[part.parameter]);
  };
  const auto count_of = [&](const Part& part) {
    return (part.values.defined() ? part.values : parameters_[part.parameter]).numel();
  };
  const auto can_follow = [&](const Part& last, const Part& next) {
    if (type_of(last) != type_of(next)) return false;
    if (!last.values.defined() || !next.values.defined()) {
      return last.values.defined() == next.values.defined();
    }
    return next.values.is_alias_of(last.values) &&
           impl(next.values).offset() + count_of(next) == impl(last.values).offset();
  };
  for (std::size_t first = 0, end = 0; first < parts_.size(); first = end) {
    const ScalarType type = type_of(parts_[first]);
    const auto room = bucket_bytes_ / static_cast<std::int64_t>(elementSize(type));
    std::int64_t count = 0;
    do {
      parts_[end].bucket = buckets_.size();
      count += count_of(parts_[end++]);
    } while (end < parts_.size() && can_follow(parts_[end - 1], parts_[end]) &&
             count + count_of(parts_[end]) <= room);
    if (const Tensor& lowest = parts_[end - 1].values; lowest.defined()) {
      buckets_.push_back({alias(impl(lowest), {count}, {1}), first, end, true});
      continue;
    }
    buckets_.push_back({empty({count}, dtype(type).device(group_.device())), first, end, false});
    count = 0;
    for (Part& part : parts_of(buckets_.back())) {
      const Tensor& parameter = parameters_[part.parameter];
      part.values =
          buckets_.back().values.narrow(0, count, parameter.numel()).view(parameter.sizes());
      count += parameter.numel();
    }
  }
  planned_for_ = std::move(kinds);
}

// Small enough for a sum of them to be exact.
double RankSums::fingerprint() const {
  std::uint32_t hash = 0;
  const auto mix = [&](auto value) {
    hash = (hash + static_cast<std::uint32_t>(value)) * 0x9E3779B1;
  };
  for (const Part& part : parts_) {
    const Tensor& parameter = parameters_[part.parameter];
    const Bucket& bucket = buckets_[part.bucket];
    const Tensor& memory = bucket.in_place ? leaf_sum(parameter).buffer() : part.values;
    mix(part.parameter + 1);
    mix(bucket.values.nbytes());
    mix(bucket.in_place);
    for (std::int64_t d = 0; d < parameter.dim(); ++d) {
      mix(parameter.size(d));
      if (parameter.size(d) > 1) mix(memory.stride(d));
    }
  }
  return hash;
}

void RankSums::check_agreement(const char* op, double sum_of_fingerprints) const {
  ACCRUE_CHECK(sum_of_fingerprints == fingerprint() * group_.size(), op, ": rank ", group_.rank(),
               " and another differ in which parameters require grad, or in their sizes, layouts, "
               "types or buckets. Give every rank the same model and options.");
}

bool RankSums::meet(const char* op, bool is_open) {
  sums_.fix_addresses(op, resolve_device(op, group_.device()), /*of_compensation=*/false);
  plan();
  // On a stream of its own, so that the host waits for the other ranks and not for its own work.
  if (!meeting_stream_) meeting_stream_.emplace(group_.device());
  const StreamGuard guard(*meeting_stream_);
  Tensor sums =
      tensor({fingerprint(), is_open ? 1.0 : 0.0}, dtype(kFloat64).device(group_.device()));
  group_.start_sum(sums);
  group_.finish();
  sums = sums.cpu();
  check_agreement(op, sums[0].item<double>());
  return sums[1].item<double>() > 0;
}

void RankSums::start() {
  plan();
  for (Part& part : parts_) part.is_packed = false;
  sent_ = 0;
  is_stale_ = false;
  started_ = true;
}

void RankSums::pack(Part& part, double factor, bool has_gradients) {
  part.is_packed = true;
  if (buckets_[part.bucket].in_place) return;
  const NoGradGuard no_grad;
  const Tensor& gradient = parameters_[part.parameter].grad();
  claim(part.values);
  if (has_gradients && gradient.defined()) {
    claim(gradient);
    part.values.copy_(gradient.to_dense()).mul_(factor);
  } else {
    part.values.zero_();
  }
}

void RankSums::send(const Bucket& bucket, double factor, bool has_gradients) {
  const NoGradGuard no_grad;
  claim(bucket.values);
  for (Part& part : parts_of(bucket)) {
    if (!part.is_packed) pack(part, factor, has_gradients);
    if (!bucket.in_place) continue;
    part.late.reset();
    LeafSum& sum = leaf_sum(parameters_[part.parameter]);
    sum.return_to_buffer();
    part.aside = sum.exchange({});
    if (!has_gradients || !part.aside->value.defined()) part.values.zero_();
  }
  if (bucket.in_place && factor != 1) bucket.values.mul_(factor);
  group_.start_sum(bucket.values);
}

void RankSums::give_back_sums() noexcept {
  for (Part& part : parts_) {
    if (!part.aside) continue;
    part.late = leaf_sum(parameters_[part.parameter]).exchange(std::move(*part.aside)).value;
    part.aside.reset();
  }
}

/// A copied bucket is sent again whole. One in place gets the sum of what came late.
void RankSums::send_late_terms(double factor, bool has_gradients) {
  const NoGradGuard no_grad;
  for (const Bucket& bucket : buckets_) {
    if (!bucket.in_place) {
      for (Part& part : parts_of(bucket)) part.is_packed = false;
      send(bucket, factor, has_gradients);
      continue;
    }
    const Tensor terms = zeros_like(bucket.values);
    for (Part& part : parts_of(bucket)) {
      if (!part.late.defined()) continue;
      const TensorImpl& buffer = impl(leaf_sum(parameters_[part.parameter]).buffer());
      claim(part.late);
      alias(impl(terms), buffer.sizes, buffer.strides,
            buffer.offset() - impl(bucket.values).offset())
          .add_(std::exchange(part.late, {}), factor);
    }
    group_.start_sum(terms);
    group_.finish();
    bucket.values.add_(terms);
  }
  group_.finish();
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
    send(next, factor, true);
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
  for (; sent_ < buckets_.size(); ++sent_) send(buckets_[sent_], factor, has_gradients);
  give_back_sums();
}

RankSums::Totals RankSums::finish(Totals own, double factor) {
  if (!started_) start();
  started_ = false;
  send_rest(factor, own.is_open);

  std::vector<double> tally = {own.weight, own.is_open ? 1.0 : 0.0, own.failed ? 1.0 : 0.0,
                               is_stale_ ? 1.0 : 0.0, fingerprint()};
  for (const Part& part : parts_) {
    const bool is_used = parameters_[part.parameter].grad().defined() || part.late.defined();
    tally.push_back(own.is_open && is_used ? 1 : 0);
  }
  tally_ = tensor(tally, dtype(kFloat64).device(group_.device()));
  group_.start_sum(tally_);
  group_.finish();
  tally_ = tally_.cpu();
  const double* sums = tally_.data_ptr<double>();

  check_agreement("Accumulator", sums[kPlan]);
  if (sums[kStale] > 0 && sums[kFailed] == 0) send_late_terms(factor, own.is_open);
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
    LeafSum& sum = leaf_sum(parameters_[parts_[i].parameter]);
    buckets_[parts_[i].bucket].in_place ? sum.start_in_buffer() : sum.assign(parts_[i].values);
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
