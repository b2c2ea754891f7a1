// The nodes of the library's own operations.
#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <type_traits>

#include "runtime/graph/input_grads.h"

namespace accrue::detail {

/// Sees to it that a formula gets strided gradients of the shape and type of the forward results,
/// at least one of them defined, and that no thread frees what another is still reading.
class BuiltinNode : public Node, public Pooled {
 public:
  using Pooled::operator new;
  using Pooled::operator delete;

  BuiltinNode(const char* label, bool saves) : Node(Builtin{label}), saves_(saves) {}

  void release_variables() final;

 private:
  /// The formula may move from the gradients.
  virtual void compute(std::span<Tensor> grads, InputGrads& results) = 0;
  virtual void forget() noexcept = 0;

  variable_list apply(variable_list&& grads) final;
  void run(Tensor* grads, InputGrads& results) final;
  void leave() noexcept;

  /// Twice the number of holders of the saved tensors, plus one once they were released. The node
  /// itself is a holder until then, and so is each thread that is running the formula.
  std::atomic<std::uint32_t> holders_ = 2;
  bool saves_;
};

/// The formula lives in the node's own block, and destroying it frees what it saved.
template <class Formula>
class FormulaNode final : public BuiltinNode {
 public:
  FormulaNode(const char* label, bool saves, Formula&& formula)
      : BuiltinNode(label, saves), formula_(std::move(formula)) {}

 private:
  void compute(std::span<Tensor> grads, InputGrads& results) override {
    if constexpr (std::is_invocable_v<const Formula&, Tensor&, InputGrads&>) {
      std::as_const (*formula_)(grads[0], results);
    } else {
      std::as_const (*formula_)(grads, results);
    }
  }
  void forget() noexcept override { formula_.reset(); }

  std::optional<Formula> formula_;
};

}  // namespace accrue::detail
