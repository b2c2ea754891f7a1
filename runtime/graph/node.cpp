#include "runtime/graph/node.h"

#include <accrue/grad_mode.h>

#include <typeinfo>

#include "runtime/core/scoped_value.h"
#include "runtime/device/device_memory.h"
#include "runtime/graph/hooks.h"
#include "runtime/graph/input_grads.h"
#include "runtime/support/text.h"

namespace accrue {

using namespace detail;

namespace detail {

ACCRUE_THREAD_LOCAL std::uint64_t next_sequence_nr = 0;
ACCRUE_THREAD_LOCAL bool in_inference_mode = false;

/// What the user's node that this thread is running has to fill in.
ACCRUE_THREAD_LOCAL const InputGrads* running_grads = nullptr;

}  // namespace detail

namespace {

/// Nodes that died while this thread was deleting another, linked through their stamps.
constinit thread_local Node* doomed = nullptr;
constinit thread_local bool deleting = false;

std::string default_name(const Node& node) {
  const char* label = state(node).label;
  return label ? label : type_name(typeid(node));
}

}  // namespace

ACCRUE_THREAD_LOCAL bool detail::grad_mode = true;

bool GradMode::is_enabled() { return grad_mode; }
void GradMode::set_enabled(bool on) { grad_mode = on; }

InferenceMode::InferenceMode(bool enabled)
    : grad_mode_(!enabled), previous_(std::exchange(in_inference_mode, enabled)) {}
InferenceMode::~InferenceMode() { in_inference_mode = previous_; }
bool InferenceMode::is_enabled() { return in_inference_mode; }

std::ostream& detail::operator<<(std::ostream& out, const NodePtr& node) {
  return out << node.get();
}

void detail::place_on_stream(NodeState& node, const TensorImpl& result) {
  Platform& platform = result.storage->device_memory()->platform("autograd");
  node.inputs.back().stream = current_stream(result.device);
  if (AccessChecker* checker = platform.checker()) node.inputs.back().site = checker->call_site();
  node.has_stream = true;
}

std::string detail::name_of(const Node& node) {
  return state(node).has_name_method ? node.name() : default_name(node);
}

namespace autograd {

Node::Node(edge_list&& next_edges, bool shares_strings) : Node(detail::Builtin{}) {
  state_.has_name_method = shares_strings;
  ++custom_nodes_made;
  set_next_edges(std::move(next_edges));
}

Node::Node(detail::Builtin builtin) noexcept : runtime_(runtime_id()) {
  state_.sequence_nr = next_sequence_nr++;
  state_.label = builtin.label;
}

Node::~Node() { delete find_hooks(*this); }

// A graph may be millions of nodes deep, so a node's destructor must not run inside another's.
void Node::destroy(Node* node) noexcept {
  node->state_.stamp.store(doomed, std::memory_order_relaxed);
  doomed = node;
  if (deleting) return;
  deleting = true;
  while (Node* next = doomed) {
    doomed = static_cast<Node*>(next->state_.stamp.load(std::memory_order_relaxed));
    delete next;
  }
  deleting = false;
}

std::string Node::name() const { return default_name(*this); }

void Node::describe(const std::function<void(std::string_view)>& receive) const {
  receive(name_of(*this));
}

std::uint32_t Node::add_input_metadata(const Tensor& result) {
  const TensorImpl& self = defined_impl("add_input_metadata", result);
  return add_input(*this, self, self.dtype);
}

void Node::add_next_edge(Edge edge) {
  ACCRUE_CHECK(!edge.is_valid() || edge.input_nr < edge.function->num_inputs(),
               "add_next_edge: the edge leads to input ", edge.input_nr, " of ",
               name_of(*edge.function), ", which has ", edge.function->num_inputs(), ".");
  state_.edges.push_back(std::move(edge));
}

void Node::set_next_edges(edge_list&& edges) {
  state_.edges.clear();
  for (Edge& edge : edges) add_next_edge(std::move(edge));
}

bool Node::task_should_compute_output(std::size_t index) const {
  return should_compute_output(index) &&
         (!running_grads || &running_grads->node() != this || running_grads->needs(index));
}

std::optional<Stream> Node::stream() const {
  for (const InputMetadata& input : state_.inputs) {
    if (!input.stream.device().is_cpu()) return input.stream;
  }
  return std::nullopt;
}

void Node::run(Tensor* grads, InputGrads& results) {
  const ScopedValue scope(running_grads, &results);
  variable_list list =
      apply({std::make_move_iterator(grads), std::make_move_iterator(grads + num_inputs())});
  ACCRUE_CHECK(list.size() == num_outputs(), "backward: ", name_of(*this),
               " returned an invalid number of gradients: ", list.size(), " for ", num_outputs(),
               " edges.");
  for (std::size_t i = 0; i < list.size(); ++i) {
    mark_in_graph(list[i]);
    results[i] = std::move(list[i]);
  }
}

NodePtr impl::try_get_grad_accumulator(const Tensor& leaf) {
  GradState* state = find_grad_state(defined_impl("grad_accumulator", leaf));
  if (!state) return nullptr;
  const std::lock_guard lock(state->accumulator_lock);
  const bool alive = state->accumulator && NodeAccess::try_retain(*state->accumulator);
  return NodePtr::adopt(alive ? state->accumulator : nullptr);
}

NodePtr impl::grad_accumulator(const Tensor& leaf) {
  TensorImpl& self = defined_impl("grad_accumulator", leaf);
  if (!self.wants_grad) return nullptr;
  GradState& state = grad_state(self);
  const std::lock_guard lock(state.accumulator_lock);
  if (!state.accumulator || !NodeAccess::try_retain(*state.accumulator)) {
    state.accumulator = new AccumulateGrad(leaf);
  }
  return NodePtr::adopt(state.accumulator);
}

Edge impl::gradient_edge(const Tensor& tensor) { return edge_of(tensor); }

void set_history(const Tensor& result, const NodePtr& node) {
  TensorImpl& self = defined_impl("set_history", result);
  ACCRUE_CHECK(node, "set_history: the node is null.");
  ACCRUE_CHECK(isFloatingType(self.dtype) && !result.requires_grad(),
               "set_history: ", Describe{result},
               " must be of a floating type, and have no history yet.");
  if (self.base.defined()) self.view_kind = ViewKind::Custom;
  attach_result(self, node);
}

}  // namespace autograd
}  // namespace accrue
