#include "runtime/train/rank_sums.h"

#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include <algorithm>
#include <cmath>

#include "runtime/accumulate/window_scope.h"
#include "runtime/core/scoped_value.h"
#include "runtime/device/current.h"
#include "runtime/engine/pass.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

/// Places in the tally. One for each parameter follows.
enum { kWeight, kFailed, kStale, kLoss, kLossUnknown, kUses };

}  // namespace

/// Undefined unless the parameter's gradient can be summed in place.
Tensor RankSums::slot(std::size_t parameter) const {
  if (group_.device().is_cpu()) return {};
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
    kinds.emplace_back(parameters_[i].requires_grad(), Revision::of(parameters_[i]).place(),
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
    return compute_type(parameters_[part.parameter].dtype());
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
    const auto room = options_.bucket_bytes / static_cast<std::int64_t>(elementSize(type));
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
  describe();
  planned_for_ = std::move(kinds);
}

void RankSums::describe() {
  agreement_ = {};
  agreement_.add("bucket_bytes", {options_.bucket_bytes});
  agreement_.add("max_norm", {options_.max_norm.value_or(INFINITY)});
  agreement_.add("precision", {precision_name(options_.precision)});
  agreement_.add("the number of parameters", {parameters_.size()});
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor& each = parameters_[i];
    agreement_.add("which parameters require grad",
                   {"parameter ", i, each.requires_grad() ? " trainable" : " frozen"});
    if (!each.requires_grad()) continue;
    agreement_.add("the sizes of a parameter", {each.sizes(), " for parameter ", i});
    agreement_.add("the type of a parameter", {each.dtype(), " for parameter ", i});
  }
  for (const Part& part : parts_) {
    const Bucket& bucket = buckets_[part.bucket];
    Shape strides = impl(bucket.in_place ? sum_of(part).buffer() : part.values).strides;
    for (std::size_t d = 0; d < strides.size(); ++d) {
      if (impl(parameters_[part.parameter]).sizes[d] <= 1) strides[d] = 1;
    }
    agreement_.add(
        "their gradients' layouts",
        {"that of parameter ", part.parameter, " with strides ", strides, " in a bucket of ",
         bucket.values.nbytes(), bucket.in_place ? " bytes, in place" : " bytes"});
  }
}

bool RankSums::meet(const char* op, bool is_open) {
  if (!group_.device().is_cpu()) {
    sums_.fix_addresses(op, resolve_device(op, group_.device()), /*of_compensation=*/false);
    if (!meeting_stream_) meeting_stream_.emplace(group_.device());
  }
  plan();
  for (Part& part : parts_) {
    part.packed.reset();
    part.holds_share = false;
  }
  has_gradients_ = is_open;
  sent_ = 0;
  is_held_ = is_stale_ = false;

  // On a stream of its own, so that the host waits for the other ranks and not for its own work.
  std::optional<StreamGuard> guard;
  if (meeting_stream_) guard.emplace(*meeting_stream_);
  return agreement_.check(op, group_, is_open);
}

void RankSums::copy_gradient(std::size_t parameter, const Tensor& target) const {
  const NoGradGuard no_grad;
  const Tensor& gradient = parameters_[parameter].grad();
  claim(target);
  if (has_gradients_ && gradient.defined()) {
    claim(gradient);
    target.copy_(gradient.to_dense()).mul_(factor_);
  } else {
    target.zero_();
  }
}

void RankSums::pack(Part& part) {
  if (part.packed == sum_of(part).revision()) return;
  if (!buckets_[part.bucket].in_place) copy_gradient(part.parameter, part.values);
  part.packed = sum_of(part).revision();
}

void RankSums::send(const Bucket& bucket) {
  const NoGradGuard no_grad;
  claim(bucket.values);
  for (Part& part : parts_of(bucket)) {
    pack(part);
    if (!bucket.in_place) continue;
    sum_of(part).return_to_buffer();
    part.aside = sum_of(part).exchange({});
    if (!part.holds_share && (!has_gradients_ || !part.aside->value.defined())) part.values.zero_();
  }
  if (bucket.in_place && factor_ != 1) bucket.values.mul_(factor_);
  group_.start_sum(bucket.values);
}

void RankSums::send_rest() {
  for (; sent_ < buckets_.size(); ++sent_) send(buckets_[sent_]);
}

void RankSums::give_back_sums() noexcept {
  for (Part& part : parts_) {
    if (part.aside) sum_of(part).exchange(*std::exchange(part.aside, std::nullopt));
  }
}

/// Readies the buckets to be sent again. A sum in place has replaced this rank's own gradients, so
/// each rank takes an equal share of it for those.
void RankSums::take_back() {
  const NoGradGuard no_grad;
  group_.finish();
  for (const Bucket& bucket : buckets_) {
    if (parts_[bucket.first_part].aside) bucket.values.div_(group_.size() * factor_);
    for (Part& part : parts_of(bucket)) {
      part.packed.reset();
      if (!part.aside) continue;
      LeafSum& sum = sum_of(part);
      const Tensor late = sum.exchange(*std::exchange(part.aside, std::nullopt)).value;
      if (late.defined()) {
        claim(late);
        sum.start_in_buffer();
        sum.value().add_(late);
      }
      part.holds_share = !has_gradients_ || !sum.value().defined();
    }
  }
}

void RankSums::on_accumulated(Part& part) {
  is_held_ |= Pass::current() && Pass::current()->has_callbacks();
  if (is_held_ || part.bucket < sent_) return;
  pack(part);
  for (; sent_ < buckets_.size(); ++sent_) {
    const Bucket& next = buckets_[sent_];
    if (!std::ranges::all_of(parts_of(next),
                             [](const Part& each) { return each.packed.has_value(); }))
      break;
    send(next);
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
  factor_ = factor;
  for (Part& part : parts_) sum_of(part).on_complete = [this, &part] { on_accumulated(part); };
  // A callback may write through a pointer, which no revision would show.
  const ScopedValue<std::function<void()>> listening(current_window->before_callbacks, [this] {
    is_held_ = true;
    is_stale_ |= sent_ > 0;
    take_back();
  });
  pass();
}

RankSums::Totals RankSums::finish(Totals own, const LossSum& losses, double factor) {
  factor_ = factor;
  std::vector<double> tally(kUses + parameters_.size());
  for (std::size_t i = 0; has_gradients_ && i < parameters_.size(); ++i) {
    tally[kUses + i] = parameters_[i].grad().defined() ? 1 : 0;
  }
  for (const Part& part : parts_) {
    if (part.aside && part.aside->value.defined()) tally[kUses + part.parameter] = 1;
    if (part.bucket >= sent_) continue;
    is_stale_ |=
        part.aside ? sum_of(part).value().defined() : part.packed != sum_of(part).revision();
  }
  send_rest();

  tally[kWeight] = own.weight;
  tally[kFailed] = own.failed ? 1 : 0;
  tally[kStale] = is_stale_ ? 1 : 0;
  tally[kLossUnknown] = losses.is_known() ? 0 : 1;
  tally_ = tensor(tally, dtype(kFloat64).device(group_.device()));
  tally_[kLoss].copy_(losses.total());
  group_.start_sum(tally_);
  group_.finish();
  tally_ = tally_.cpu();
  const double* sums = tally_.data_ptr<double>();

  frozen_.clear();
  if (sums[kFailed] == 0) {
    if (sums[kStale] > 0) {
      take_back();
      sent_ = 0;
      send_rest();
    }
    send_frozen();
    group_.finish();
  }
  give_back_sums();
  return {sums[kWeight], sums[kFailed] > 0,
          sums[kLossUnknown] > 0 ? std::nullopt : std::optional(sums[kLoss])};
}

bool RankSums::is_used(std::size_t parameter) const {
  return tally_.data_ptr<double>()[kUses + parameter] > 0;
}

/// A parameter that was frozen within the window is in no bucket, but keeps what it had got.
void RankSums::send_frozen() {
  Agreement agreement;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (std::get<bool>(planned_for_[i]) || !is_used(i)) continue;
    const Tensor& each = parameters_[i];
    agreement.add("a frozen parameter", {each.dtype(), " ", each.sizes(), " for parameter ", i});
    frozen_.emplace_back(
        i, empty(each.sizes(), dtype(compute_type(each.dtype())).device(group_.device())));
    copy_gradient(i, frozen_.back().second);
  }
  if (!frozen_.empty()) agreement.check("Accumulator", group_);
  for (const auto& [parameter, values] : frozen_) group_.start_sum(values);
}

void RankSums::write_mean(double weight) {
  const NoGradGuard no_grad;
  // Before the copy, since a sum over many tokens may overflow a gradient's own type.
  for (const Bucket& bucket : buckets_) bucket.values.div_(weight);
  for (const Part& part : parts_) {
    if (!is_used(part.parameter)) continue;
    buckets_[part.bucket].in_place ? sum_of(part).start_in_buffer()
                                   : sum_of(part).assign(part.values);
  }
  for (const auto& [parameter, values] : std::exchange(frozen_, {})) {
    leaf_sum(parameters_[parameter]).assign(values.div_(weight));
  }
}

}  // namespace accrue::detail
