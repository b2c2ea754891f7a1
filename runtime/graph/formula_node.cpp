#include "runtime/graph/formula_node.h"

#include "runtime/graph/recorder.h"
#include "runtime/tensor/invariance.h"

namespace accrue::detail {
namespace {

constexpr std::uint32_t kReleased = 1;
constexpr std::uint32_t kHolder = 2;

/// Hooks and direct calls can hand a node anything.
void conform(const Node& node, const InputMetadata& expected, Tensor& grad) {
  ACCRUE_CHECK(grad.sizes() == expected.sizes && grad.device() == expected.stream.device(),
               "backward: ", name_of(node), " was given ", Describe{grad}, " as the gradient of ",
               expected.sizes, " on ", expected.stream.device(), ".");
  grad = grad.to_dense().to(expected.dtype);
}

}  // namespace

variable_list BuiltinNode::apply(variable_list&& grads) {
  ACCRUE_CHECK(grads.size() == num_inputs(), name_of(*this), ": takes ", num_inputs(),
               " gradients, not ", grads.size(), ".");
  InputGrads results(*this, nullptr);
  run(grads.data(), results);
  return results.values;
}

void BuiltinNode::run(Tensor* grads, InputGrads& results) {
  struct Visit {
    ~Visit() {
      if (node) node->leave();
    }
    BuiltinNode* node = nullptr;
  } visit;
  if (saves_) {
    std::uint32_t holders = holders_.load(std::memory_order_relaxed);
    do {
      if (holders & kReleased) fail_released(*this);
    } while (!holders_.compare_exchange_weak(holders, holders + kHolder));
    visit.node = this;
  }
  const auto& inputs = state(*this).inputs;
  bool any = false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!grads[i].defined()) continue;
    any = true;
    if (suits(inputs[i], impl(grads[i]))) continue;
    // A pass may send a transpose the wider gradient that the leaf behind it wants.
    const bool passes_on = state(*this).transposes && results.pass() &&
                           has_shape_and_device(inputs[i], impl(grads[i]));
    if (!passes_on) conform(*this, inputs[i], grads[i]);
  }
  if (any) compute({grads, inputs.size()}, results);
}

void BuiltinNode::leave() noexcept {
  if (holders_.fetch_sub(kHolder) == (kHolder | kReleased)) forget();
}

void BuiltinNode::release_variables() {
  if (!saves_) return;
  std::uint32_t holders = holders_.load(std::memory_order_relaxed);
  do {
    if (holders & kReleased) return;
  } while (!holders_.compare_exchange_weak(holders, holders - kHolder + kReleased));
  if (holders == kHolder) forget();
}

void Recorder::connect(Node& node) const {
  NodeState& self = state(node);
  self.edges.reserve(operands_.size());
  for (const Tensor* each : operands_) self.edges.emplace_back(each ? edge_of(*each) : Edge());
  if (!Invariance::is_on()) [[likely]] {
    self.is_variant = operands_.size() > 1;
    return;
  }
  int tensors = 0;
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    if (!operands_[i] || !operands_[i]->defined()) continue;
    ++tensors;
    self.reads_data |= !self.edges[i].is_valid();
  }
  self.combines = tensors > 1;
}

}  // namespace accrue::detail
