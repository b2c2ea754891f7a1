// Accumulator::backward_batch: finding a split that fits in memory.
//
// A backward pass that runs out has added to some sums and not to others. To undo that would take a
// copy of them all, just when memory is short, so the window starts again. Parts only get smaller,
// which keeps that rare. Running statistics are small, and are put back from copies.
#include <accrue/ops.h>

#include "runtime/core/scoped_value.h"
#include "runtime/graph/statistics_scope.h"
#include "runtime/train/accumulator.h"

namespace accrue::detail {

void AccumulatorImpl::add_part(const char* op, const SummedLoss& part, std::int64_t samples) {
  const Tensor& loss = part.loss;
  const Share share = share_of(op, loss, static_cast<double>(part.count), /*is_summed=*/true);
  check_unchanged(op);
  warn_of_clearing(op);
  sums_.take_charge(op, /*afresh=*/!window_.is_open());
  const ScopedValue busy(busy_, true);
  run_passes(op, share, samples == 1 ? WindowScope::Samples::One : WindowScope::Samples::Several,
             [&](SumSet& /*sums*/, LossSum& losses, Seed seed, RandomTicket /*rounding*/) {
               const ScopedValue<PackedWeights*> without_copies(packed_weights, nullptr);
               loss.backward(full(loss.sizes(), seed.value, loss.options()));
               losses.add(op, loss, seed.loss_factor);
             });
}

bool AccumulatorImpl::backward_batch(const char* op, std::int64_t samples, const BatchLoss& loss) {
  check_closed(op);
  check_streams(op);
  ACCRUE_CHECK(samples >= 0, op, ": the number of samples is ", samples, ".");
  ACCRUE_CHECK(loss, op, ": the function is empty.");
  StatisticsScope of_batch(StatisticsScope::Updates::Undoable);
  const auto forward = [&](std::int64_t first, std::int64_t count) {
    const ScopedValue busy(busy_, true);
    SummedLoss part = count > 0 ? loss(first, count) : SummedLoss();
    // Backward would not meet one in frozen layers.
    if (options_.split_invariant && !of_batch.batch_norm().empty()) {
      fail_split_invariance("forward", of_batch.batch_norm());
    }
    return part;
  };
  warn_of_clearing(op);
  drop_window();  // The last window's gradients would take room from the first part.

  const std::optional<std::int64_t> most_before = most_samples_;
  // A failure that no smaller part could avoid gets one more try: the memory may have been another
  // thread's. This is the last place that has had one.
  std::int64_t retried = -1;
  try {
    for (std::int64_t first = 0;;) {
      const std::int64_t count = std::min(most_samples_.value_or(samples), samples - first);
      bool has_begun = false;
      StatisticsScope of_part(StatisticsScope::Updates::Undoable);
      try {
        if (count > 0 || !window_.is_open()) {
          const SummedLoss part = forward(first, count);
          has_begun = true;
          add_part(op, part, count);
          first += count;
          continue;
        }
        has_begun = true;
        if (!ranks_) return close(op);
        sums_.finish_order();
        sums_.stamp();
        break;
      } catch (const OutOfMemoryError& error) {
        if (count > 1) {
          most_samples_ = (count + 1) / 2;
        } else if (std::exchange(retried, first) >= first) {
          most_samples_ = most_before;
          if (count == 0) throw;
          fail_for_memory({"sample ", first, " does not fit by itself: ", error.what()});
        }
        of_part.undo();
        if (has_begun) {
          drop_window();
          of_batch.undo();
          first = 0;
        }
      }
    }
  } catch (...) {
    drop_window();
    if (ranks_) fail_with_ranks(op);
    of_batch.undo();
    rethrow_as_discarded(op);
  }

  // Nothing can be tried again once the other ranks are involved.
  try {
    meet_ranks(op, /*is_open=*/true);
    return close(op);
  } catch (...) {
    drop_window();
    of_batch.undo();
    rethrow_as_discarded(op);
  }
}

/// Ends the window as one that has failed, so that the other ranks skip it and do not wait.
void AccumulatorImpl::fail_with_ranks(const char* op) {
  try {
    meet_ranks(op, /*is_open=*/true);
    spoiled_ = true;
    window_.advance();
    close(op);
  } catch (const std::exception&) {
    drop_window();  // The first error is the one to report.
  }
}

}  // namespace accrue::detail
