// The library's side of Node.
#pragma once

#include <accrue/graph.h>

#include <string>

#include "runtime/core/mutex.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

using autograd::Edge;
using autograd::Node;
using autograd::NodePtr;
using autograd::variable_list;

ACCRUE_THREAD_LOCAL extern bool grad_mode;

/// The same for copies of the library that share their state, and for no others.
inline std::uint32_t runtime_id() {
  return reinterpret_cast<std::uintptr_t>(&locks::generation) / sizeof locks::generation;
}

struct NodeAccess {
  static bool is_foreign(const Node& node) { return node.runtime_ != runtime_id(); }
  static NodeState& state(Node& node) { return node.state_; }
  static const NodeState& state(const Node& node) { return node.state_; }
  static void run(Node& node, Tensor* grads, InputGrads& results) { node.run(grads, results); }

  /// Adds a reference, unless the node is already on its way out.
  static bool try_retain(const Node& node) {
    std::uint32_t count = node.count_.load(std::memory_order_relaxed);
    while (count != 0 && !node.count_.compare_exchange_weak(count, count + 1)) {
    }
    return count != 0;
  }
};

inline NodeState& state(Node& node) { return NodeAccess::state(node); }
inline const NodeState& state(const Node& node) { return NodeAccess::state(node); }

/// Whether the program wrote the node, as a Function or a class of its own.
inline bool is_custom(const Node& node) { return state(node).label == nullptr; }

/// How many of those this thread has made. It may wrap around.
ACCRUE_THREAD_LOCAL inline std::uint32_t custom_nodes_made = 0;

/// Node::name, for nodes of programs with either string layout.
std::string name_of(const Node& node);

/// Ties a node's last input to the current stream of `result`, which is not on the CPU.
void place_on_stream(NodeState& node, const TensorImpl& result);

/// Adds an input to `node` that takes gradients of type `dtype` for `result`.
inline std::uint32_t add_input(Node& node, const TensorImpl& result, ScalarType dtype) {
  NodeState& self = state(node);
  InputMetadata& input = self.inputs.emplace_back();
  copy_dims(input.sizes, result.sizes);
  input.dtype = dtype;
  if (!result.device.is_cpu()) place_on_stream(self, result);
  return static_cast<std::uint32_t>(self.inputs.size() - 1);
}

/// Whether a gradient is strided, and has exactly the shape and device of `input`.
inline bool has_shape_and_device(const InputMetadata& input, const TensorImpl& grad) {
  return grad.device == input.stream.device() && !grad.sparse &&
         IntArrayRef(grad.sizes) == input.sizes;
}

/// The same, and its type too.
inline bool suits(const InputMetadata& input, const TensorImpl& grad) {
  return grad.dtype == input.dtype && has_shape_and_device(input, grad);
}

/// The type of the sum at which a gradient ends, if the edge leads to a leaf directly or through a
/// transpose. Otherwise the type that the edge's node expects.
inline ScalarType final_type(const Edge& edge) {
  const NodeState& next = state(*edge.function);
  const Node* beyond = next.transposes ? next.edges[0].function.get() : nullptr;
  if (beyond && state(*beyond).is_accumulator) return state(*beyond).inputs[0].dtype;
  return next.inputs[edge.input_nr].dtype;
}

/// Makes `result` the next result of `node`.
inline void attach_result(TensorImpl& result, NodePtr node) {
  result.output_nr = add_input(*node, result, result.dtype);
  result.grad_fn = std::move(node);
}

/// Gives a view whose base was changed in place a history that starts from the base's new one. The
/// ops layer defines it.
void follow_base(const Tensor& view);

/// The tensor, with `grad_fn` up to date.
inline TensorImpl& refresh_view(const Tensor& tensor) {
  TensorImpl& self = impl(tensor);
  if (self.base.defined() && self.history.load(std::memory_order_acquire) !=
                                 impl(self.base).history.load(std::memory_order_relaxed)) {
    follow_base(tensor);
  }
  return self;
}

inline bool needs_grad(const Tensor& tensor) {
  return tensor.defined() && refresh_view(tensor).requires_grad();
}

inline Edge edge_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const TensorImpl& self = refresh_view(tensor);
  if (self.grad_fn) return {self.grad_fn, self.output_nr};
  if (self.wants_grad) return {autograd::impl::grad_accumulator(tensor), 0};
  return {};
}

}  // namespace accrue::detail
