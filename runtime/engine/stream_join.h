// Bringing the streams of a backward pass back to its caller's.
#pragma once

#include <accrue/stream.h>

#include "runtime/graph/node.h"

namespace accrue::detail {

class StreamJoin {
 public:
  /// Notes that a node has queued work on `stream`. If `is_end`, the caller may read its results.
  void note(Stream stream, bool is_end);

  /// Makes the current stream of each device wait for that device's noted streams, unless it
  /// already follows them by way of another. The host does not block.
  void join();

 private:
  struct Used {
    Stream stream;
    bool is_end;
  };

  SmallVector<Used, 4> used_;
};

/// Keeps the `grad()` that `node` wrote, of its leaf or for retain_grad, on the current stream,
/// where the caller will read it.
void keep_grads_for_caller(const Node& node);

}  // namespace accrue::detail
