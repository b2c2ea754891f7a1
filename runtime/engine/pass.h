// One backward pass, run on the calling thread.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/accumulate/sum_batch.h"
#include "runtime/engine/at_source.h"
#include "runtime/engine/sample_order.h"
#include "runtime/engine/stream_join.h"
#include "runtime/engine/stream_rules.h"
#include "runtime/engine/task_graph.h"
#include "runtime/graph/input_grads.h"

namespace accrue::detail {

class Pass final : private PassView {
 public:
  struct Request {
    ArrayRef<Edge> roots;
    std::span<Tensor> seeds;  ///< One for each root. The pass moves from them.
    /// If there are any, only the nodes that lead to these run.
    ArrayRef<Edge> targets;
    /// If not empty, the gradient of each target goes here, and its node does not run for it.
    std::span<Tensor> captures;
    bool keep_graph = false;
    bool create_graph = false;
  };

  static void run(const Request& request);

  /// The innermost pass that this thread is running, if any.
  static Pass* current();
  StreamJoin& streams() { return streams_; }
  SumBatch& batch() override { return batch_; }

  void queue_callback(std::function<void()> callback) { callbacks_.push_back(std::move(callback)); }
  bool has_callbacks() const { return !callbacks_.empty(); }

 private:
  explicit Pass(const Request& request);
  ~Pass() = default;

  void start();
  void join_window(const WindowScope& window);
  void drain();
  void join_after_error(StreamJoin* outer);
  void evaluate_traced(Task& task);
  void evaluate_on_stream(Task& task);
  void evaluate_guarded(Task& task, Stream stream);
  void evaluate(Task& task);
  void evaluate_watched(Task& task);
  void evaluate_each_set(Task& task, std::int64_t sets);
  void apply(Task& task, InputGrads& results, std::int64_t set = 0);
  void route(const Node* producer, ArrayRef<Edge> edges, Tensor* grads, std::int64_t set);
  void conform(const Node& node, InputGrads& results, std::int64_t set = 0);
  void conform_one(const Node* producer, std::size_t index, const Edge& edge, Tensor& grad);
  bool keeps_its_type(const Node* producer, const Edge& edge, Tensor& grad);
  void pass_on(Node& node, InputGrads& results);
  bool prepare(Task& task, std::span<Tensor> grads);
  void capture(const Task& task, std::span<Tensor> grads);
  void deliver(const Edge& edge, Tensor&& grad, const Node* producer);
  std::optional<Stream> stream_of(const Node& node);
  void add_on_stream(Task& task, std::uint32_t input, Tensor&& grad, const Node* producer);

  bool wants(const Edge& edge) override;
  bool add_at_source(const Edge& edge, const Contribution& contribution) override;
  void on_mixed(const Edge& edge) override { order_->check_mixed(edge); }

  const Request& request_;
  const bool check_nan_;
  const bool fuse_;
  const bool traced_;
  const StreamRules& rules_;
  TaskGraph tasks_;
  ReadyTasks ready_;
  Task* running_ = nullptr;
  /// Positions in the request's targets, sorted by node.
  SmallVector<std::uint32_t, 4> capture_order_;
  StreamJoin streams_;
  std::vector<std::pair<Stream, Stream>> leaf_streams_;  // What stream_of has found.
  AtSource at_source_;
  std::unique_ptr<SampleOrder> order_;  // Set if it keeps order.
  SumBatch batch_;
  std::vector<std::function<void()>> callbacks_;
};

}  // namespace accrue::detail
