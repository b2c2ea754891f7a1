// The graph in Graphviz's DOT language.
#include <accrue/trace.h>

#include <ostream>
#include <unordered_map>

#include "runtime/core/text.h"
#include "runtime/graph/node.h"

namespace accrue {

using namespace detail;

void autograd::write_dot(std::ostream& out, TensorList roots) {
  std::vector<NodePtr> nodes;
  std::unordered_map<const Node*, std::size_t> numbers;
  const auto id_of = [&](const NodePtr& node) {
    const auto [entry, is_new] = numbers.try_emplace(node.get(), nodes.size());
    if (is_new) nodes.push_back(node);
    return concat({"n", std::to_string(entry->second)});
  };
  for (std::size_t i = 0; i < roots.size(); ++i) {
    ACCRUE_CHECK(needs_grad(roots[i]), "write_dot: root ", i, ", ", Describe{roots[i]},
                 ", does not require grad and has no grad_fn.");
    id_of(edge_of(roots[i]).function);
  }

  out << "digraph backward {\n  node [shape=box];\n";
  // By index, because the list grows as edges are followed.
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = *nodes[i];
    const std::string id = id_of(nodes[i]);
    const bool is_leaf = state(node).is_accumulator;
    out << "  " << id << " [label=\"" << dot_text(name_of(node));
    if (is_leaf) {
      const Tensor& leaf = static_cast<const AccumulateGrad&>(node).variable;
      out << "\\n" << dot_text(concat({Describe{leaf}}));
    }
    if (const std::optional<Stream> stream = node.stream()) out << "\\n" << *stream;
    out << (is_leaf ? "\", style=rounded];\n" : "\"];\n");
    for (const Edge& edge : node.next_edges()) {
      if (edge.is_valid()) out << "  " << id << " -> " << id_of(edge.function) << ";\n";
    }
  }
  out << "}\n";
}

}  // namespace accrue
