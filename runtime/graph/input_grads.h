// What a gradient formula fills in.
#pragma once

#include <initializer_list>

#include "runtime/core/function_ref.h"
#include "runtime/graph/saved_tensor.h"

namespace accrue::detail {

/// Writes a gradient to `target`, which has the operand's sizes, any dense layout, and the
/// gradient's type or, for a half-precision gradient, float32. If `add`, it adds to what is there;
/// otherwise the target is uninitialised.
using GradWriter = FunctionRef<void(const Tensor& target, bool add)>;

/// What a formula may ask of the pass that runs it.
class PassView {
 public:
  /// Whether the pass has a use for a gradient sent along a valid edge.
  virtual bool wants(const Edge& edge) = 0;
  virtual bool write_at_source(Node& producer, const Edge& edge, ScalarType type,
                               std::initializer_list<const Tensor*> operands,
                               GradWriter writer) = 0;

  /// False if the pass wants every gradient.
  bool selective = false;

 protected:
  ~PassView() = default;
};

/// The gradients of a forward operation's operands, one for each edge of its node. A formula may
/// leave one undefined, and need not undo broadcasting or type promotion.
class InputGrads {
 public:
  /// `pass` is null when a user calls the node directly.
  InputGrads(Node& node, PassView* pass) : values(node.num_outputs()), node_(node), pass_(pass) {}

  bool needs(std::size_t i) const {
    const Edge& edge = state(node_).edges[i];
    return edge.is_valid() && (!pass_ || !pass_->selective || pass_->wants(edge));
  }
  /// Whether gradient `i`, which is needed, goes to a leaf that keeps a wider type than `type`. A
  /// formula that sums must then not round to `type` on the way.
  bool wants_wider(std::size_t i, ScalarType type) const {
    const Edge& edge = state(node_).edges[i];
    return elementSize(type) == 2 && state(*edge.function).inputs[edge.input_nr].dtype != type;
  }

  Tensor& operator[](std::size_t i) { return values[i]; }

  /// A tensor that this node saved, with its history if the pass is being recorded.
  Tensor load(const SavedTensor& saved) const { return saved.unpack(node_, grad_mode); }
  /// The same as a reference, to what the node holds or else to `spare`.
  const Tensor& borrow(const SavedTensor& saved, Tensor& spare) const {
    return saved.borrow(node_, grad_mode, spare);
  }

  /// Offers to write gradient `i`, of type `type`, straight into a leaf's `grad()`, reading only
  /// `operands`. If the engine takes the offer, it calls `writer` and returns true, and the formula
  /// leaves gradient `i` undefined.
  bool write_at_source(std::size_t i, ScalarType type,
                       std::initializer_list<const Tensor*> operands, GradWriter writer) {
    return pass_ && pass_->write_at_source(node_, state(node_).edges[i], type, operands, writer);
  }

  Node& node() const { return node_; }

  SmallVector<Tensor, 3> values;

 private:
  Node& node_;
  PassView* pass_;
};

}  // namespace accrue::detail
