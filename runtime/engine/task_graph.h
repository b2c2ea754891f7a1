// One backward pass's own state for each node that it can reach.
#pragma once

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "runtime/graph/node.h"

namespace accrue::detail {

struct Task : Pooled {
  explicit Task(Node& target) : node(target), inputs(target.num_inputs()) {}

  Node& node;
  Task* next = nullptr;       ///< In the order of discovery.
  std::uint32_t pending = 0;  ///< Edges that have yet to deliver.
  // Bit fields, so that a task fits the smallest block of the pool.
  std::uint32_t forecast : 26 = 0;  ///< For AtSource.
  bool runs : 1 = false;            ///< In a selective pass, whether the node is to run.
  bool captured : 1 = false;        ///< Whether the caller wants one of its inputs.
  bool fans_in : 1 = false;         ///< Whether more than one edge leads here.
  bool fans_in_widely : 1 = false;  ///< Whether more than two do.
  bool is_tied_head : 1 = false;    ///< Whether a loss's share went into a narrow sum by itself.
  bool stamped : 1 = false;
  autograd::InputBuffer inputs;
};

static_assert(sizeof(Task) <= pool::kGrain);

/// The tasks that have all their gradients. That of the node with the highest number is next.
class ReadyTasks {
 public:
  bool empty() const { return heap_.empty(); }
  void push(Task& task) {
    heap_.push_back({task.node.sequence_nr(), &task});
    std::push_heap(heap_.begin(), heap_.end());
  }
  Task& pop() {
    std::pop_heap(heap_.begin(), heap_.end());
    Task& task = *heap_.back().task;
    heap_.pop_back();
    return task;
  }

 private:
  struct Entry {
    std::uint64_t sequence_nr;
    Task* task;
    bool operator<(const Entry& other) const { return sequence_nr < other.sequence_nr; }
  };

  SmallVector<Entry, 16> heap_;
};

/// A node leads to its task through a stamp on the node itself. Nested and concurrent passes may
/// share nodes, and whichever comes second uses a map.
class TaskGraph {
 public:
  TaskGraph() = default;
  TaskGraph(const TaskGraph&) = delete;
  TaskGraph& operator=(const TaskGraph&) = delete;
  ~TaskGraph();

  /// Finds every node that `roots` lead to, and counts the edges into each. The roots must keep the
  /// nodes alive for as long as this lives.
  void discover(ArrayRef<Edge> roots);

  /// All the tasks, each after those that it leads to. None may have been delivered to yet.
  SmallVector<Task*, 32> ends_first(ArrayRef<Edge> roots);

  /// Sets `runs` on every node that leads to one which runs or is captured.
  void select(ArrayRef<Edge> roots);

  /// Null if the roots do not lead to the node.
  Task* find(const Node& node) const {
    const NodeState& self = state(node);
    if (self.stamp.load(std::memory_order_relaxed) == this) return static_cast<Task*>(self.task);
    return shared_ ? find_shared(node) : nullptr;
  }

  /// The start of the list of all tasks.
  Task* first() const { return first_; }

  /// Lets other passes stamp the task's node. This pass can no longer find it.
  static void unstamp(Task& task) {
    if (!task.stamped) return;
    task.stamped = false;
    state(task.node).stamp.store(nullptr, std::memory_order_release);
  }

 private:
  Task* find_shared(const Node& node) const;
  Task& add(Node& node);

  Task* first_ = nullptr;
  Task** last_ = &first_;
  std::unique_ptr<std::unordered_map<const Node*, Task*>> shared_;
};

}  // namespace accrue::detail
