// What a gradient formula fills in.
#pragma once

#include "runtime/accumulate/contribution.h"
#include "runtime/graph/saved_tensor.h"

namespace accrue::detail {

class SumBatch;

/// What a formula may ask of the pass that runs it.
class PassView {
 public:
  /// Whether the pass has a use for a gradient sent along a valid edge.
  virtual bool wants(const Edge& edge) = 0;
  /// Takes a gradient for an edge of the node that is running, if it can be summed at the source.
  virtual bool add_at_source(const Edge& edge, const Contribution& contribution) = 0;
  /// Hears, if it keeps order, that the gradient for this edge mixes those of the samples.
  virtual void on_mixed(const Edge& edge) = 0;
  /// Where the running accumulator may leave a small gradient.
  virtual SumBatch& batch() = 0;

  /// False if the pass wants every gradient.
  bool selective = false;
  /// Whether it belongs to a split-invariant window, and so does every sum over samples itself.
  bool keeps_order = false;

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
    return elementSize(type) == 2 && !keeps_order() && final_type(state(node_).edges[i]) != type;
  }
  /// If so, a formula must leave broadcasting for the pass to undo, and offer any other sum over
  /// samples with `add_at_source`. Where it cannot, or the offer is refused, it calls `note_mixed`.
  bool keeps_order() const { return pass_ && pass_->keeps_order; }
  void note_mixed(std::size_t i) const {
    if (keeps_order()) pass_->on_mixed(state(node_).edges[i]);
  }

  Tensor& operator[](std::size_t i) { return values[i]; }

  /// A tensor that this node saved, with its history if the pass is being recorded.
  Tensor load(const SavedTensor& saved) const { return saved.unpack(node_, grad_mode); }
  /// The same as a reference, to what the node holds or else to `spare`.
  const Tensor& borrow(const SavedTensor& saved, Tensor& spare) const {
    return saved.borrow(node_, grad_mode, spare);
  }

  /// Offers gradient `i` to be added straight into a leaf's `grad()`. If the engine takes the
  /// offer, it returns true, and the formula leaves gradient `i` undefined.
  bool add_at_source(std::size_t i, const Contribution& contribution) {
    return pass_ && pass_->add_at_source(state(node_).edges[i], contribution);
  }

  PassView* pass() const { return pass_; }
  Node& node() const { return node_; }

  SmallVector<Tensor, 3> values;

 private:
  Node& node_;
  PassView* pass_;
};

}  // namespace accrue::detail
