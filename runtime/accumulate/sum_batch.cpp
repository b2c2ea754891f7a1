#include "runtime/accumulate/sum_batch.h"

#include <accrue/grad_mode.h>

#include <algorithm>

#include "kernels/families/lists.h"
#include "runtime/accumulate/leaf_sum.h"
#include "runtime/tensor/list_overlap.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {

void SumBatch::push(LeafSum& sum, const Tensor& term) {
  entries_.push_back({&sum, term, current_stream(term.device())});
  elements_ += term.numel();
}

void SumBatch::add_all() {
  std::vector<Entry> entries = std::exchange(entries_, {});
  elements_ = 0;
  const NoGradGuard no_grad;
  for (auto first = entries.begin(), last = first; first != entries.end(); first = last) {
    const Stream stream = first->stream;
    last = std::stable_partition(first, entries.end(),
                                 [&](const Entry& each) { return each.stream == stream; });
    const StreamGuard guard(stream);
    add_together({first, last});
    for (Entry& each : std::span(first, last)) {
      if (!each.term.defined()) continue;
      const std::lock_guard lock(each.sum->mutex_);
      each.sum->value_.defined() ? each.sum->add_to_value(each.term, nullptr)
                                 : each.sum->start(each.term);
    }
  }
}

/// Adds what one launch can, and resets those terms. It leaves out a sum that another thread is
/// writing or has replaced, and all of them if the program made some share memory.
void SumBatch::add_together(std::span<Entry> entries) {
  std::vector<std::unique_lock<Mutex>> locks;
  std::vector<Entry*> chosen;
  std::vector<Operand> sums;
  std::vector<Operand> terms;
  for (Entry& each : entries) {
    // Waiting for one lock while holding others could deadlock with another thread's batch.
    std::unique_lock lock(each.sum->mutex_, std::try_to_lock);
    if (!lock || !each.sum->can_defer(impl(each.term))) continue;
    locks.push_back(std::move(lock));
    chosen.push_back(&each);
    sums.push_back(operand(each.sum->value_));
    terms.push_back(operand(each.term));
  }
  if (chosen.empty() || find_overlap(sums, terms)) return;

  for (const Entry* each : chosen) {
    claim(each->sum->value_);
    impl(each->sum->value_).storage->bump_version();
  }
  sums.emplace_back();  // No flag for sums that are not finite.
  launch(kAccumulateGrad, Op::Accumulate, {sums, terms, kernel::AccumulateParams{.scale = 1}});
  locks.clear();
  for (Entry* each : chosen) each->term.reset();
}

}  // namespace accrue::detail
