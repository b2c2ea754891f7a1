#include "runtime/engine/stream_join.h"

#include <algorithm>

#include "runtime/device/platform.h"
#include "runtime/graph/hooks.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {

StreamJoin::Used& StreamJoin::entry(Stream stream) {
  Used* known = std::find_if(used_.begin(), used_.end(),
                             [&](const Used& each) { return each.stream == stream; });
  return known == used_.end() ? used_.emplace_back(Used{stream, false}) : *known;
}

void StreamJoin::note(Stream stream, bool is_end) {
  // A user's node may have queued work through the stream's handle, unseen.
  Platform::of("backward", stream).note_work(stream);
  entry(stream).is_end |= is_end;
}

void StreamJoin::note_grads(const Node& node) {
  if (state(node).is_accumulator) grads_.push_back(find_grad_state(leaf_of(node))->sum);
  if (const NodeHooks* hooks = find_hooks(node)) {
    hooks->retainers.for_each([&](Retainer& each) { grads_.push_back(each.sum); });
  }
}

void StreamJoin::join(StreamJoin* outer) {
  // The ends go first, since they usually follow all the rest. One that they do not follow sent on
  // no gradient, or was cut short by an error, and may still be reading what the caller next
  // writes.
  for (const bool ends : {true, false}) {
    const ForPurpose scope(ends ? Purpose::CallerResult : Purpose::CallerCleanup);
    for (const Used& each : used_) {
      if (each.is_end != ends) continue;
      Platform& platform = Platform::of("backward", each.stream);
      const Stream caller = current_stream(each.stream.device());
      if (ends || !platform.follows(caller, each.stream)) platform.wait_stream(caller, each.stream);
    }
  }
  used_.clear();

  for (std::shared_ptr<LeafSum>& sum : std::exchange(grads_, {})) {
    sum->keep_for_caller();
    if (outer) outer->grads_.push_back(std::move(sum));
  }
}

}  // namespace accrue::detail
