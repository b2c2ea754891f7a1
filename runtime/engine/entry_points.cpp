// backward() and grad(): checking their arguments, and starting a pass.
#include <accrue/autograd.h>
#include <accrue/ops.h>

#include "runtime/engine/pass.h"
#include "runtime/graph/hooks.h"
#include "runtime/tensor/stream_use.h"

namespace accrue {

using namespace detail;

namespace {

using Edges = SmallVector<Edge, 2>;

Edges edges_of(const char* op, const char* role, TensorList tensors) {
  Edges edges;
  for (const Tensor& each : tensors) {
    ACCRUE_CHECK(each.requires_grad(), op, ": ", role, " ", edges.size(), ", ", Describe{each},
                 ", does not require grad and has no grad_fn.");
    edges.push_back(edge_of(each));
  }
  return edges;
}

SmallVector<Tensor, 2> seeds_of(const char* op, TensorList roots, TensorList given) {
  ACCRUE_CHECK(given.empty() || given.size() == roots.size(), op, ": there are ", roots.size(),
               " outputs but ", given.size(), " seed gradients.");
  SmallVector<Tensor, 2> seeds;
  for (std::size_t i = 0; i < roots.size(); ++i) {
    if (!given.empty() && given[i].defined()) {
      mark_in_graph(seeds.emplace_back(given[i]));
      continue;
    }
    ACCRUE_CHECK(roots[i].numel() == 1, op, ": output ", i, " is ", Describe{roots[i]},
                 ", and only a scalar output can go without a seed gradient. Pass one, or reduce "
                 "the output with sum() or mean().");
    seeds.push_back(ones(roots[i].sizes(), roots[i].options()));
  }
  return seeds;
}

void run_backward(TensorList tensors, TensorList grads, std::optional<bool> retain_graph,
                  bool create_graph, TensorList inputs) {
  constexpr const char* kOp = "backward";
  const Edges roots = edges_of(kOp, "output", tensors);
  auto seeds = seeds_of(kOp, tensors, grads);
  const Edges targets = edges_of(kOp, "input", inputs);
  for (const Tensor& each : inputs) each.retain_grad();
  if (create_graph) {
    ACCRUE_WARN_ONCE(
        "backward: create_graph makes a reference cycle between each leaf and its gradient, which "
        "leaks until grad() is cleared. Prefer autograd::grad.");
  }
  Pass::run({.roots = roots,
             .seeds = {seeds.data(), seeds.size()},
             .targets = targets,
             .keep_graph = retain_graph.value_or(create_graph),
             .create_graph = create_graph});
}

}  // namespace

void Tensor::backward(const Tensor& gradient, std::optional<bool> retain_graph, bool create_graph,
                      std::optional<TensorList> inputs) const {
  ACCRUE_CHECK(!inputs || !inputs->empty(),
               "backward: the list of inputs is empty. Leave it out to reach every leaf.");
  run_backward(*this, gradient, retain_graph, create_graph, inputs.value_or(TensorList()));
}

void autograd::backward(const variable_list& tensors, const variable_list& grad_tensors,
                        std::optional<bool> retain_graph, bool create_graph,
                        const variable_list& inputs) {
  run_backward(tensors, grad_tensors, retain_graph, create_graph, inputs);
}

variable_list autograd::grad(const variable_list& outputs, const variable_list& inputs,
                             const variable_list& grad_outputs, std::optional<bool> retain_graph,
                             bool create_graph, bool allow_unused) {
  constexpr const char* kOp = "grad";
  ACCRUE_CHECK(!inputs.empty(), kOp, ": the list of inputs is empty.");
  const Edges roots = edges_of(kOp, "output", outputs);
  auto seeds = seeds_of(kOp, outputs, grad_outputs);
  const Edges targets = edges_of(kOp, "input", inputs);
  variable_list results(inputs.size());
  Pass::run({.roots = roots,
             .seeds = {seeds.data(), seeds.size()},
             .targets = targets,
             .captures = results,
             .keep_graph = retain_graph.value_or(create_graph),
             .create_graph = create_graph});
  for (std::size_t i = 0; i < results.size(); ++i) {
    ACCRUE_CHECK(allow_unused || results[i].defined(), kOp, ": input ", i, ", ",
                 Describe{inputs[i]},
                 ", got no gradient from the outputs. Set allow_unused if that is expected.");
    if (!results[i].defined()) continue;
    keep_if_away(results[i], current_stream(results[i].device()), Purpose::CallerResult);
  }
  return results;
}

void autograd::queue_callback(std::function<void()> callback) {
  ACCRUE_CHECK(Pass::current(), "queue_callback: no backward pass is running on this thread.");
  ACCRUE_CHECK(callback, "queue_callback: the callback is empty.");
  Pass::current()->queue_callback(std::move(callback));
}

}  // namespace accrue
