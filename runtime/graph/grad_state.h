// What a tensor needs only once it has a gradient, a hook or a label.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/core/mutex.h"
#include "runtime/graph/hook_list.h"
#include "runtime/graph/node.h"

namespace accrue::detail {

class MasterCopy;

struct TensorHook {
  std::function<Tensor(const Tensor&)> call;
  std::uint32_t input;  ///< Of the node that runs it.
};

struct GradState : Pooled {
  explicit GradState(TensorImpl& tensor) : sum(std::make_shared<LeafSum>(tensor)) {}

  /// Where a hook that the user can remove was put.
  struct Registration {
    NodePtr node;  ///< Null for the lists below.
    std::uintptr_t key;
  };

  /// A node shares it for retain_grad, since it must not keep the tensor alive.
  const std::shared_ptr<LeafSum> sum;
  std::uintptr_t retainer = 0;  ///< The key of the hook that serves retain_grad, or 0.
  std::string label;

  // For leaves.
  HookList<TensorHook> hooks;
  HookList<std::function<void(const Tensor&)>> post_accumulate_hooks;

  std::weak_ptr<MasterCopy> master;  ///< Owned by the optimizers of the leaf.

  Mutex accumulator_lock;
  Node* accumulator = nullptr;  ///< Not an owner, since the node owns the leaf.

  Mutex mutex;  ///< For the members below.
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

}  // namespace accrue::detail
