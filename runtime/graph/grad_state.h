// What a tensor needs only once it has a gradient, a hook or a label.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/core/spin_lock.h"
#include "runtime/graph/hook_list.h"
#include "runtime/graph/node.h"
#include "runtime/tensor/random.h"

namespace accrue::detail {

struct TensorHook {
  std::function<Tensor(const Tensor&)> call;
  std::uint32_t input;  ///< Of the node that runs it.
};

/// The `grad()` of a tensor. A node shares it for retain_grad, and must not keep the tensor alive.
struct GradSlot {
  std::mutex mutex;
  Tensor value;
  bool orphaned = false;  ///< The tensor is gone.
};

/// How an open window of an Accumulator wants gradients added to a dense `grad()`.
struct Summation {
  enum Kind : std::uint8_t { Plain, Kahan, Stochastic };

  Kind kind = Plain;
  Tensor compensation;  ///< Made by the first Kahan sum.
  RandomTicket ticket{};
};

struct GradState : Pooled {
  /// Where a hook that the user can remove was put.
  struct Registration {
    NodePtr node;  ///< Null for the lists below.
    std::uintptr_t key;
  };

  const std::shared_ptr<GradSlot> grad = std::make_shared<GradSlot>();
  bool retains_grad = false;
  std::string label;

  // For leaves.
  std::optional<ScalarType> grad_dtype;
  Tensor buffer;
  Summation summation;  ///< Guarded like `grad`.
  HookList<TensorHook> hooks;
  HookList<std::function<void(const Tensor&)>> post_accumulate_hooks;

  SpinLock accumulator_lock;
  Node* accumulator = nullptr;  ///< Not an owner, since the node owns the leaf.

  std::mutex mutex;  ///< For the members below.
  std::map<unsigned, Registration> registrations;
  unsigned next_key = 0;
};

inline GradState* find_grad_state(const TensorImpl& tensor) {
  return tensor.grad_state.load(std::memory_order_acquire);
}

GradState& make_grad_state(TensorImpl& tensor);

/// Makes the state if there is none.
inline GradState& grad_state(TensorImpl& tensor) {
  GradState* state = find_grad_state(tensor);
  return state ? *state : make_grad_state(tensor);
}

inline ScalarType grad_dtype(const TensorImpl& leaf) {
  const GradState* state = find_grad_state(leaf);
  if (state && state->buffer.defined()) return impl(state->buffer).dtype;
  return state && state->grad_dtype ? *state->grad_dtype : leaf.dtype;
}

}  // namespace accrue::detail
