// Sums that stay at one address, as a captured graph and an all-reduce in place need.
#include <accrue/ops.h>

#include <algorithm>
#include <map>

#include "runtime/accumulate/sum_set.h"
#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

void make_zero(const char* op, const Tensor& memory) {
  before_write(impl(memory));
  claim(memory);
  fill(op, memory, 0);
  impl(memory).storage->bump_version();
}

/// So that each slice is aligned as cuBLAS and the vector kernels like.
std::int64_t padded_count(const Tensor& leaf) { return kernel::ceil_div(leaf.numel(), 64) * 64; }

}  // namespace

// The layout depends only on which leaves are trainable, so that all ranks have the same.
void SumSet::fix_addresses(const char* op, Device device, bool of_compensation) {
  take_charge(op, /*afresh=*/false);
  fixes_compensation_ |= of_compensation && precision_ == Precision::Kahan;
  std::vector<std::pair<Tensor*, std::size_t>> slices;  // Each with its leaf.
  bool is_laid_out = true;
  const auto list = [&](Tensor& buffer, std::size_t i, bool wanted) {
    const Tensor& leaf = leaves_[i];
    if (leaf.device() != device) return;
    wanted &= leaf.requires_grad();
    is_laid_out &= wanted ? buffer.defined() && buffer.dtype() == sum_type(i) &&
                                buffer.device() == device && buffer.sizes() == leaf.sizes()
                          : !buffer.defined();
    wanted ? void(slices.emplace_back(&buffer, i)) : buffer.reset();
  };
  for (std::size_t i = 0; i < leaves_.size() && !is_flat_; ++i) {
    Tensor& buffer = members_[i].policy.buffer;
    list(buffer, i, buffer.defined() || !members_[i].sum->buffer().defined());
  }
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    list(members_[i].compensation_buffer, i, fixes_compensation_);
  }
  if (is_laid_out) return;

  std::map<ScalarType, std::int64_t> counts;
  std::map<ScalarType, Tensor> arenas;
  for (const auto& [buffer, i] : slices) counts[sum_type(i)] += padded_count(leaves_[i]);
  for (auto& [type, count] : counts) {
    arenas[type] = zeros({std::exchange(count, 0)}, dtype(type).device(device));
  }
  for (const auto& [buffer, i] : slices) {
    *buffer = slice_like(leaves_[i], arenas[sum_type(i)], counts[sum_type(i)]);
    counts[sum_type(i)] += padded_count(leaves_[i]);
  }
  std::erase_if(arenas_, [&](const Tensor& each) { return each.device() == device; });
  for (const auto& [type, arena] : arenas) arenas_.push_back(arena);
  take_charge(op, /*afresh=*/false);
}

bool SumSet::is_slice(std::size_t i) const {
  const Tensor& buffer = members_[i].sum->buffer();
  return buffer.defined() && buffer.is_same(members_[i].policy.buffer);
}

Tensor SumSet::slot(std::size_t i) const {
  if (!is_slice(i)) return {};
  const Tensor& buffer = members_[i].policy.buffer;
  return alias(impl(buffer), {is_flat_ ? buffer.numel() : padded_count(buffer)}, {1});
}

void SumSet::start_from_zero(const char* op, std::span<const std::size_t> reached) {
  const bool all_at_once = std::ranges::none_of(
      members_, [](const Member& each) { return each.sum->value().defined(); });
  if (all_at_once) {
    for (const Tensor& each : arenas_) make_zero(op, each);
    if (is_flat_) make_zero(op, flat_);
  }
  for (const std::size_t i : reached) {
    Member& member = members_[i];
    if (!member.sum->value().defined()) {
      if (!all_at_once || !is_slice(i)) make_zero(op, member.sum->buffer());
      member.sum->start_in_buffer();
    }
    Tensor& lost = member.policy.compensation;
    const Tensor& fixed = member.compensation_buffer;
    if (!fixed.defined() || lost.is_same(fixed)) continue;
    if (lost.defined()) {
      claim(lost);
      claim(fixed);
      copy(op, fixed, lost);
    } else if (!all_at_once) {
      make_zero(op, fixed);
    }
    lost = fixed;
  }
}

SumSet::SetAside::SetAside(SumSet& set, Purpose purpose) : set_(set) {
  kept_.reserve(set.members_.size());
  for (Member& each : set.members_) {
    if (each.sum->buffer().defined()) before_write(impl(each.sum->buffer()));
  }
  for (Member& each : set.members_) {
    LeafSum& sum = *each.sum;
    const bool captures = purpose == kForCapture && sum.buffer().defined();
    LeafSum::Contents other;
    if (captures) other = {alias(impl(sum.buffer())), sum.own_buffer(), true};
    kept_.push_back({sum.exchange(std::move(other)), each.policy});
    each.policy.compensation = captures ? each.compensation_buffer : Tensor();
    sum.in_capture = captures ? LeafSum::InCapture::Ready : LeafSum::InCapture::No;
  }
}

SumSet::SetAside::~SetAside() {
  for (std::size_t i = 0; i < kept_.size(); ++i) {
    Member& member = set_.members_[i];
    member.policy = std::move(kept_[i].policy);
    member.sum->exchange(std::move(kept_[i].contents));
    member.sum->in_capture = LeafSum::InCapture::No;
  }
}

bool SumSet::SetAside::has_sums() const {
  return std::ranges::any_of(set_.members_,
                             [](const Member& each) { return each.sum->value().defined(); });
}

std::vector<std::size_t> SumSet::SetAside::reached() const {
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < kept_.size(); ++i) {
    if (set_.members_[i].sum->in_capture == LeafSum::InCapture::Reached) found.push_back(i);
  }
  return found;
}

}  // namespace accrue::detail
