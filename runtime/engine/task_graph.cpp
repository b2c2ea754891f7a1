#include "runtime/engine/task_graph.h"

namespace accrue::detail {

TaskGraph::~TaskGraph() {
  while (first_) {
    unstamp(*first_);
    delete std::exchange(first_, first_->next);
  }
}

Task* TaskGraph::find_shared(const Node& node) const {
  const auto found = shared_->find(&node);
  return found == shared_->end() ? nullptr : found->second;
}

Task& TaskGraph::add(Node& node) {
  ACCRUE_CHECK(!NodeAccess::is_foreign(node), "backward: ", name_of(node),
               " was recorded by a separate copy of accrue, in a plug-in or its host. To share one "
               "runtime, link the program with -rdynamic, and do not hide accrue's symbols.");
  Task& task = *(*last_ = new Task(node));
  last_ = &task.next;
  void* unclaimed = nullptr;
  task.stamped = state(node).stamp.compare_exchange_strong(unclaimed, this);
  if (task.stamped) {
    state(node).task = &task;
  } else {
    if (!shared_) shared_ = std::make_unique<decltype(shared_)::element_type>();
    shared_->emplace(&node, &task);
  }
  return task;
}

void TaskGraph::discover(ArrayRef<Edge> roots) {
  const auto count = [this](ArrayRef<Edge> edges) {
    for (const Edge& edge : edges) {
      if (!edge.is_valid()) continue;
      Task* known = find(*edge.function);
      ++(known ? *known : add(*edge.function)).pending;
      if (known) {
        known->fans_in_widely = known->fans_in;
        known->fans_in = true;
      }
    }
  };
  count(roots);
  for (const Task* task = first_; task; task = task->next) count(task->node.next_edges());
}

SmallVector<Task*, 32> TaskGraph::ends_first(ArrayRef<Edge> roots) {
  // Use up the counts to put every node before those that it leads to, and then restore them.
  SmallVector<Task*, 32> order;
  const auto consume = [&](ArrayRef<Edge> edges) {
    for (const Edge& edge : edges) {
      if (!edge.is_valid()) continue;
      if (Task* task = find(*edge.function); --task->pending == 0) order.push_back(task);
    }
  };
  const auto restore = [&](ArrayRef<Edge> edges) {
    for (const Edge& edge : edges) {
      if (edge.is_valid()) ++find(*edge.function)->pending;
    }
  };
  consume(roots);
  for (std::size_t i = 0; i < order.size(); ++i) consume(order[i]->node.next_edges());
  restore(roots);
  for (const Task* task : order) restore(task->node.next_edges());
  std::reverse(order.begin(), order.end());
  return order;
}

void TaskGraph::select(ArrayRef<Edge> roots) {
  for (Task* task : ends_first(roots)) {
    for (const Edge& edge : task->node.next_edges()) {
      if (!edge.is_valid()) continue;
      const Task& next = *find(*edge.function);
      task->runs |= next.runs || next.captured;
    }
  }
}

}  // namespace accrue::detail
