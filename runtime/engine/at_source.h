// When a gradient may be summed at its source: only if the program could not tell.
#pragma once

#include <cstdint>

#include "runtime/accumulate/contribution.h"
#include "runtime/engine/stream_join.h"
#include "runtime/engine/task_graph.h"

namespace accrue::detail {

/// Summing at the source changes `grad()` before the leaf's accumulator runs, and the gradient
/// never exists by itself. So no hook may be waiting for that gradient, and none of the program's
/// code may run from then until the accumulator: it could read or clear a sum that is partly there.
class AtSource {
 public:
  /// These are the pass's own. In a selective pass, only the tasks that are marked will run.
  AtSource(TaskGraph& tasks, const ReadyTasks& ready, StreamJoin& streams, const bool& selective)
      : tasks_(tasks), ready_(ready), streams_(streams), selective_(selective) {}

  /// Adds a contribution of the task that is running to the leaf that `edge` leads to, directly or
  /// through a transpose. Returns false, having done nothing, if the gradient must go along the
  /// edge.
  bool try_add(Task& running, const Edge& edge, const Contribution& contribution);

 private:
  Task* reachable(const Node& producer, const Edge& edge) const;
  bool program_runs_between(Task& running, const Task& later);
  void forecast(Task& running);

  TaskGraph& tasks_;
  const ReadyTasks& ready_;
  StreamJoin& streams_;
  const bool& selective_;
  std::optional<std::uint32_t> hooks_at_forecast_;
};

}  // namespace accrue::detail
