// How an operation joins the graph.
//
//     Tensor out = pointwise("mul", Op::Mul, a, b);
//     if (Recorder rec{out, a, b}) {
//       rec.attach("MulBackward0", [a = rec.save_if(rec.needs(1), 0), ...](const Tensor& grad,
//                                                                          InputGrads& grads) {
//         if (grads.needs(1)) grads[1] = grad * grads.load(a);
//       });
//     }
//
// Formulas use differentiable operations, so that higher derivatives work. They capture tensors
// only as SavedTensors.
#pragma once

#include "runtime/graph/formula_node.h"

namespace accrue::detail {

/// Makes `node` the history of `tensor`, which it changed in place, and of the tensor's base. The
/// ops layer defines it.
void rewrite_history(const Tensor& tensor, NodePtr node);

class Recorder {
 public:
  /// The operands get edges 0, 1 and so on. One that is undefined or a Scalar gets a null edge.
  template <class... Operands>
  explicit Recorder(const Tensor& result, const Operands&... operands) : result_(result) {
    if (!grad_mode || !(wanted(operands) || ...) || !isFloatingType(impl(result).dtype)) return;
    (operands_.push_back(address(operands)), ...);
  }
  Recorder(const Tensor& result, TensorList operands) : result_(result) {
    bool any = false;
    for (const Tensor& each : operands) any = any || (grad_mode && wanted(each));
    if (!any || !isFloatingType(impl(result).dtype)) return;
    for (const Tensor& each : operands) operands_.push_back(&each);
  }

  /// Whether there is anything to record.
  explicit operator bool() const { return !operands_.empty(); }

  /// Whether operand `i` requires grad.
  bool needs(std::size_t i) const { return operands_[i] && needs_grad(*operands_[i]); }

  /// Saves operand `i`, which is a tensor.
  SavedTensor save(std::uint32_t i) { return save_as(i, *operands_[i]); }
  SavedTensor save_if(bool condition, std::uint32_t i) {
    return condition ? save(i) : SavedTensor();
  }
  /// Saves `value`, a copy of operand `i` from before it was overwritten, in the operand's stead.
  SavedTensor save_as(std::uint32_t i, const Tensor& value) {
    return keep(value, SavedTensor::Role::Operand, i);
  }
  SavedTensor save_result() { return keep(result_, SavedTensor::Role::Result, 0); }
  /// Saves a tensor that is not differentiated: indices, a mask, statistics.
  SavedTensor save_constant(const Tensor& value) {
    return keep(value, SavedTensor::Role::Constant, 0);
  }

  /// `save` and `save_constant` for a tensor that the program is free to change in place.
  SavedTensor snapshot(const char* op, std::uint32_t i) {
    saves_ = true;
    return SavedTensor::snapshot(op, *operands_[i], SavedTensor::Role::Operand, i);
  }
  SavedTensor snapshot_constant(const char* op, const Tensor& value) {
    saves_ |= value.defined();
    return SavedTensor::snapshot(op, value, SavedTensor::Role::Constant, 0);
  }

  /// Gives the result a node that runs `formula(Tensor& grad, InputGrads&)`.
  template <class Formula>
  BuiltinNode& attach(const char* name, Formula formula) {
    Ref<BuiltinNode> node = make(name, std::move(formula));
    BuiltinNode& attached = *node;
    attach_result(impl(result_), std::move(node));
    return attached;
  }

  /// The same where the result is an operand that was changed in place.
  template <class Formula>
  void attach_in_place(const char* name, Formula formula) {
    rewrite_history(result_, make(name, std::move(formula)));
  }

  /// Gives several results one node, which runs `formula(std::span<Tensor> grads, InputGrads&)`.
  /// Some of those gradients may be undefined.
  template <class Formula>
  void attach_all(TensorList results, const char* name, Formula formula) {
    const NodePtr node = make(name, std::move(formula));
    for (const Tensor& each : results) attach_result(impl(each), node);
  }

 private:
  static bool wanted(const Tensor& operand) { return needs_grad(operand); }
  static bool wanted(const Scalar& /*operand*/) { return false; }
  static const Tensor* address(const Tensor& operand) { return &operand; }
  static const Tensor* address(const Scalar& /*operand*/) { return nullptr; }

  SavedTensor keep(const Tensor& value, SavedTensor::Role role, std::uint32_t index) {
    saves_ |= value.defined();
    return {value, role, index};
  }

  template <class Formula>
  Ref<BuiltinNode> make(const char* name, Formula formula) {
    Ref<BuiltinNode> node = make_ref<FormulaNode<Formula>>(name, saves_, std::move(formula));
    connect(*node);
    return node;
  }

  void connect(Node& node) const;

  const Tensor& result_;
  SmallVector<const Tensor*, 4> operands_;
  bool saves_ = false;
};

}  // namespace accrue::detail
