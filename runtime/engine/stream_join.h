// Bringing the streams of a backward pass back to its caller's.
#pragma once

#include <accrue/stream.h>

#include "runtime/graph/grad_state.h"
#include "runtime/graph/node.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {

class StreamJoin final : public StreamWatcher {
 public:
  /// Notes that a node has queued work on `stream`. If `is_end`, the caller may read its results.
  void note(Stream stream, bool is_end);
  void saw(Stream stream) override { entry(stream); }

  /// Notes each `grad()` that `node` may write, of its leaf or for retain_grad.
  void note_grads(const Node& node);

  /// Makes the current stream of each device wait for that device's noted streams, unless it
  /// already follows them by way of another, and keeps the noted gradients on it. The host does not
  /// block. `outer`, if not null, then does the same for its own caller.
  void join(StreamJoin* outer);

 private:
  struct Used {
    Stream stream;
    bool is_end;
  };

  Used& entry(Stream stream);

  SmallVector<Used, 4> used_;
  std::vector<std::shared_ptr<LeafSum>> grads_;
};

}  // namespace accrue::detail
