// Seeded random programs of views, changes in place, broadcasting and products.
#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"
#include "tests/support/random_graph.h"

namespace accrue::test {
namespace {

constexpr int kGraphs = 400;

using autograd::variable_list;

variable_list leaves_of(variable_list inputs) {
  std::erase_if(inputs, [](const Tensor& input) { return !input.requires_grad(); });
  return inputs;
}

void forward_and_hooks(const RandomGraph& graph) {
  const variable_list values = graph.values(graph.make_inputs(kCPU));
  std::string owners;
  std::string order;
  for (std::size_t id = 0; id < values.size(); ++id) {
    const bool recorded = static_cast<bool>(values[id].grad_fn());
    note(text_of('v', id), values[id]);
    std::size_t owner = 0;
    while (!values[owner].is_alias_of(values[id])) ++owner;
    owners += text_of(owner, ' ');
    if (!recorded) continue;
    values[id].register_hook([&order, id](const Tensor&) { order += text_of(id, ' '); });
  }
  note("owners of memory", owners);
  values.back().backward();
  note("order of hooks", order);
}

void first_derivatives(const RandomGraph& graph) {
  const variable_list inputs = graph.make_inputs(kCPU);
  graph.run(inputs).backward();
  for (const Tensor& each : leaves_of(inputs)) note("grad", each.grad());
}

void second_derivatives(const RandomGraph& graph) {
  const variable_list inputs = graph.make_inputs(kCPU);
  const variable_list leaves = leaves_of(inputs);
  Tensor slope = torch::zeros({}, kFloat64);
  for (const Tensor& grad : autograd::grad({graph.run(inputs)}, leaves, {}, true, true, true)) {
    if (grad.defined()) slope = slope + (grad * sample_like(grad)).sum();
  }
  for (const Tensor& each : leaves) slope = slope + each.sum();
  for (const Tensor& grad : autograd::grad({slope}, leaves)) note_values("second", grad, kFloat64);
}

}  // namespace

void observe_graphs() {
  for (int seed = 0; seed < kGraphs; ++seed) {
    scenario(text_of("seed ", seed), [&] {
      // Most of libtorch's nodes refuse a sparse gradient.
      const RandomGraph graph(seed, /*sparse=*/false);
      note("program", graph.describe());
      forward_and_hooks(graph);
      first_derivatives(graph);
      second_derivatives(graph);
    });
  }
}

}  // namespace accrue::test
