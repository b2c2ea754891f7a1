// Hooks on tensors and nodes, and running them.
#pragma once

#include <span>

#include "runtime/graph/grad_state.h"

namespace accrue::detail {

/// Stores the gradient of a node's input in a tensor that called retain_grad.
struct Retainer {
  std::shared_ptr<LeafSum> sum;
  std::uint32_t input;
};

/// In the order in which they run.
struct NodeHooks {
  HookList<TensorHook> tensor;
  HookList<Retainer> retainers;
  HookList<autograd::FunctionPreHook> pre;
  HookList<autograd::FunctionPostHook> post;
};

inline NodeHooks* find_hooks(const Node& node) {
  return state(node).hooks.load(std::memory_order_acquire);
}

/// The leaf of an AccumulateGrad node.
inline TensorImpl& leaf_of(const Node& accumulator) {
  return impl(static_cast<const autograd::AccumulateGrad&>(accumulator).variable);
}

/// Whether a hook of any kind would see the gradients that arrive at the node.
inline bool is_watched(const Node& node) {
  if (state(node).is_accumulator && !find_grad_state(leaf_of(node))->hooks.empty()) return true;
  const NodeHooks* hooks = find_hooks(node);
  return hooks && !(hooks->tensor.empty() && hooks->retainers.empty() && hooks->pre.empty() &&
                    hooks->post.empty());
}

inline bool has_post_hooks(const Node& node) {
  const NodeHooks* hooks = find_hooks(node);
  return hooks && !hooks->post.empty();
}

/// Whether a pass runs any of the program's code at this node before it has the node's results, or
/// an accumulator's sum.
inline bool program_runs_before_results(const Node& node) {
  if (is_custom(node)) return true;
  if (state(node).is_accumulator && !find_grad_state(leaf_of(node))->hooks.empty()) return true;
  const NodeHooks* hooks = find_hooks(node);
  return hooks && !(hooks->tensor.empty() && hooks->pre.empty());
}

inline bool program_runs_after_results(const Node& node) {
  return has_post_hooks(node) || (state(node).is_accumulator &&
                                  !find_grad_state(leaf_of(node))->post_accumulate_hooks.empty());
}

inline bool program_runs_at(const Node& node) {
  return program_runs_before_results(node) || program_runs_after_results(node);
}

/// Hooks of any kind, retain_grad included.
inline bool has_hooks(const Node& node) {
  return is_watched(node) || program_runs_after_results(node);
}

/// How many hooks this thread has added, to anything. It may wrap around.
ACCRUE_THREAD_LOCAL inline std::uint32_t hooks_added = 0;

/// Runs the hooks of the tensors whose gradients these are, then serves retain_grad.
void run_tensor_hooks(Node& node, std::span<Tensor> grads);
void run_pre_hooks(Node& node, std::span<Tensor> grads);
void run_post_hooks(Node& node, std::span<Tensor> results, TensorList grads);

/// Makes `tensor` the next result of `node` in place of its history so far. retain_grad moves
/// along; hooks stay with the value that they were registered on.
void replace_history(TensorImpl& tensor, NodePtr node);

/// Notes that a graph holds a tensor that came from a user, who may know it as some leaf's
/// `grad()`.
void mark_in_graph(const Tensor& tensor);

}  // namespace accrue::detail
