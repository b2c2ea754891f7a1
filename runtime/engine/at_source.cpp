#include "runtime/engine/at_source.h"

#include "runtime/graph/hooks.h"

namespace accrue::detail {

bool AtSource::try_add(Task& running, const Edge& edge, const Contribution& contribution) {
  Task* last = reachable(running.node, edge);
  if (!last) return false;
  const auto other_uses = [](const Task& task) {
    return int{task.fans_in} + int{task.fans_in_widely};
  };
  int others = other_uses(*last);
  // A transpose on the way to the leaf, as in matmul(x, w.t()), is no obstacle.
  const bool transposes = state(last->node).transposes;
  if (transposes) last = reachable(last->node, last->node.next_edge(0));
  if (!last || !state(last->node).is_accumulator) return false;
  if (transposes) others += other_uses(*last);

  const TensorImpl& leaf = leaf_of(last->node);
  const InputMetadata& expected = state(last->node).inputs[0];
  if (!leaf.wants_grad || IntArrayRef(leaf.sizes) != expected.sizes ||
      leaf.device != expected.stream.device()) {
    return false;
  }
  // Added one by one to a large half-precision total, small contributions would each be lost. A
  // loss and its tied embedding are only two, and a gradient apart would undo what the loss saves.
  if (others > 0 && compute_type(expected.dtype) != expected.dtype) {
    last->is_tied_head |= others == 1 && contribution.is_of_loss;
    if (!last->is_tied_head) return false;
  }
  if (program_runs_between(running, *last)) return false;

  if (state(last->node).has_stream) streams_.note_grads(last->node);
  LeafSum& sum = *find_grad_state(leaf)->sum;
  return transposes ? sum.add_at_source(contribution.transposed())
                    : sum.add_at_source(contribution);
}

/// The task that an edge leads to, if it will run, on the producer's stream, and no hook would see
/// the gradient on its way there.
Task* AtSource::reachable(const Node& producer, const Edge& edge) const {
  if (!edge.is_valid()) return nullptr;
  const Node& consumer = *edge.function;
  if (!state(consumer).is_accumulator && !state(consumer).transposes) return nullptr;
  if (has_post_hooks(producer) || is_watched(consumer)) return nullptr;
  if (state(consumer).has_stream && producer.stream() != consumer.stream()) return nullptr;
  Task* task = tasks_.find(consumer);
  return !selective_ || task->runs ? task : nullptr;
}

bool AtSource::program_runs_between(Task& running, const Task& later) {
  if (!hooks_at_forecast_) forecast(running);
  // A forecast for each new hook could take quadratic time, so one is all that a pass gets.
  return *hooks_at_forecast_ != hooks_added || running.forecast != later.forecast;
}

/// Goes through the rest of the pass in the order in which it will run, and leaves in each task's
/// `forecast` how often the program's code will have run by the time that its node has.
void AtSource::forecast(Task& running) {
  hooks_at_forecast_ = hooks_added;
  // Until a task is reached, the field counts the edges that have yet to deliver to it.
  for (Task* task = tasks_.first(); task; task = task->next) task->forecast = task->pending;
  ReadyTasks ready = ready_;
  std::uint32_t program_runs = 0;
  for (Task* task = &running; task; task = ready.empty() ? nullptr : &ready.pop()) {
    program_runs += program_runs_before_results(task->node) ? 1 : 0;
    task->forecast = program_runs;
    program_runs += program_runs_after_results(task->node) ? 1 : 0;
    for (const Edge& edge : task->node.next_edges()) {
      if (!edge.is_valid()) continue;
      Task& next = *tasks_.find(*edge.function);
      if ((!selective_ || next.runs) && --next.forecast == 0) ready.push(next);
    }
  }
}

}  // namespace accrue::detail
