// The part of a pass that keeps samples apart on their way to the leaves of a split-invariant
// window, whose OrderedSums then add them in order.
//
// Samples lie along the first dimension. A formula either offers its sum over them as a
// Contribution, or leaves the gradient broadcast, and both go to the leaf as rows.
//
// A broadcast operand need not be a leaf, though: `embedding(positions, arange(n))` is shared by
// all samples too. Its gradient is not summed either. The nodes behind it run once for each sample,
// as they would if each were a micro-batch of its own.
//
// A gradient that has mixed the samples in any other way must not reach such a leaf.
#pragma once

#include <unordered_map>

#include "runtime/accumulate/contribution.h"
#include "runtime/accumulate/window_scope.h"
#include "runtime/engine/task_graph.h"

namespace accrue::detail {

class SampleOrder {
 public:
  /// Puts a gradient in a slot of a task's buffer.
  using Deliver = FunctionRef<void(Task&, std::uint32_t slot, Tensor&&)>;

  /// Until `start` is called, gradients are seeds.
  SampleOrder(TaskGraph& tasks, ArrayRef<Edge> roots, const WindowScope& window, bool selective);

  /// Returns how often the task's node must run. Its buffer has that many sets of gradients.
  std::int64_t start(const Task& task);

  /// Returns whether a leaf has taken the running node's contribution.
  bool take(const Edge& edge, const Contribution& contribution);
  /// Takes result `index` of a run of the node, unless it can go along its edge as it is.
  void route(const Edge& edge, std::size_t index, Tensor& grad, std::int64_t run, Deliver deliver);
  /// It is an error unless the gradient for this edge may mix the samples.
  void check_mixed(const Edge& edge) const;

 private:
  /// The value of `sets` for a gradient that may be that of any number of samples.
  static constexpr std::int64_t kWhole = 0;

  struct Notes {
    const Node* leaf = nullptr;  ///< One of the window's that the node leads to.
    bool has_data = false;       ///< Whether it was computed from more than the window's leaves.
    bool is_total = false;       ///< It is one number, made of sums over everything: a loss.
    /// How many sets of gradients it gets, each of which belongs to one sample. Or else kWhole.
    std::optional<std::int64_t> sets;
  };
  /// A leaf, and whether the way to it transposes.
  using Destination = std::pair<const Node*, bool>;

  std::optional<Destination> follow_views(const Edge& edge, bool may_transpose) const;
  void add(const Edge& edge, const Node& leaf, const Contribution& contribution, IntArrayRef sizes);
  void expect(Task& task, Notes& next, std::int64_t sets);
  [[noreturn]] void refuse_mixed(const Node& next) const;
  [[noreturn]] void refuse(const Node& leaf, std::initializer_list<Piece> cause) const;

  TaskGraph& tasks_;
  const WindowScope& window_;
  std::unordered_map<const Node*, Notes> notes_;
  // Of the node that is running.
  const Node* node_ = nullptr;
  std::int64_t sets_;
  bool is_total_ = true;
  std::unordered_map<const Edge*, std::optional<std::size_t>> uses_;
};

}  // namespace accrue::detail
