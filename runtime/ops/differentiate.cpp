#include "runtime/ops/differentiate.h"

#include <accrue/autograd.h>

#include "runtime/core/scoped_value.h"
#include "runtime/graph/formula_node.h"
#include "runtime/ops/wide.h"

namespace accrue::detail {
namespace {

/// The elements of `operand`, behind a node that passes its gradient on and as yet leads nowhere.
Tensor cut_off(const Tensor& operand) {
  auto pass_on = [](Tensor& grad, InputGrads& grads) { grads[0] = std::move(grad); };
  NodePtr node =
      make_ref<FormulaNode<decltype(pass_on)>>("AliasBackward0", false, std::move(pass_on));
  state(*node).edges.emplace_back();
  Tensor result = alias(impl(operand));
  attach_result(impl(result), std::move(node));
  return result;
}

}  // namespace

// The inner pass must not reach the operands' own history: it would run their hooks, walk all of
// the graph behind them, and count twice a path from one operand to another. So the composite's
// graph is joined to that history only afterwards.
void differentiate(const Tensor& grad, InputGrads& grads, TensorList operands,
                   FunctionRef<Tensor(TensorList)> composite) {
  const bool recorded = grad_mode;
  variable_list inputs = operands.vec();
  std::vector<Edge> histories(inputs.size());
  variable_list wanted;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() || !isFloatingType(inputs[i].dtype())) continue;
    const Tensor wide = widen(inputs[i]);
    if (recorded) histories[i] = edge_of(wide);
    inputs[i] = grads.needs(i) || histories[i].is_valid() ? cut_off(wide) : wide.detach();
    if (grads.needs(i)) wanted.push_back(inputs[i]);
  }
  if (wanted.empty()) return;

  const ScopedValue mode(grad_mode, true);
  variable_list found = autograd::grad({composite(inputs)}, wanted, {grad}, recorded, recorded);
  for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (grads.needs(i)) grads[i] = std::move(found[next++]);
    if (histories[i].is_valid()) state(*impl(inputs[i]).grad_fn).edges[0] = std::move(histories[i]);
  }
}

}  // namespace accrue::detail
