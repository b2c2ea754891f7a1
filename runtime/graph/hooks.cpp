#include "runtime/graph/hooks.h"

namespace accrue {

using namespace detail;

namespace {

NodeHooks& hooks_of(Node& node) {
  NodeHooks* hooks = find_hooks(node);
  if (hooks) return *hooks;
  auto fresh = std::make_unique<NodeHooks>();
  return state(node).hooks.compare_exchange_strong(hooks, fresh.get()) ? *fresh.release() : *hooks;
}

TensorImpl& hookable(const char* op, const Tensor& tensor) {
  TensorImpl& self = defined_impl(op, tensor);
  ACCRUE_CHECK(tensor.requires_grad(), op, ": ", Describe{tensor},
               " does not require grad, so it will get no gradient.");
  return self;
}

unsigned remember(GradState& state, NodePtr node, std::uintptr_t key) {
  ++hooks_added;
  const std::lock_guard lock(state.mutex);
  state.registrations[state.next_key] = {std::move(node), key};
  return state.next_key++;
}

void add_retainer(TensorImpl& tensor) {
  GradState& state = grad_state(tensor);
  auto entry = std::make_shared<Retainer>(Retainer{state.sum, tensor.output_nr});
  state.retainer = hooks_of(*tensor.grad_fn).retainers.add(std::move(entry));
}

/// Returns whether the tensor had one.
bool remove_retainer(const TensorImpl& tensor) {
  GradState* state = find_grad_state(tensor);
  if (!state || state->retainer == 0) return false;
  return hooks_of(*tensor.grad_fn).retainers.remove(std::exchange(state->retainer, 0));
}

void run_hook(const TensorHook& hook, Node& node, Tensor& grad) {
  Tensor changed = hook.call(grad);
  if (!changed.defined()) return;
  const InputMetadata& expected = state(node).inputs[hook.input];
  const ScalarType type = grad.defined() ? grad.dtype() : expected.dtype;
  const IntArrayRef sizes = grad.defined() ? grad.sizes() : IntArrayRef(expected.sizes);
  ACCRUE_CHECK(changed.sizes() == sizes && changed.dtype() == type &&
                   changed.device() == expected.stream.device(),
               "register_hook: a hook before ", name_of(node), " returned ", Describe{changed},
               " for a gradient of ", type, " ", sizes, " on ", expected.stream.device(),
               ". It must keep the shape, type and device.");
  mark_in_graph(changed);
  grad = std::move(changed);
}

void replace_all(const char* kind, Node& node, std::span<Tensor> grads, variable_list changed) {
  ACCRUE_CHECK(changed.size() == grads.size(), "backward: a ", kind, " of ", name_of(node),
               " returned ", changed.size(), " gradients in place of ", grads.size(), ".");
  for (std::size_t i = 0; i < grads.size(); ++i) {
    mark_in_graph(changed[i]);
    grads[i] = std::move(changed[i]);
  }
}

template <class Base, class... Lists>
struct CallableHook final : Base {
  explicit CallableHook(std::function<variable_list(const Lists&...)> function)
      : call(std::move(function)) {}
  variable_list operator()(const Lists&... lists) override { return call(lists...); }

  std::function<variable_list(const Lists&...)> call;
};

}  // namespace

void detail::mark_in_graph(const Tensor& tensor) {
  if (!tensor.defined()) return;
  const TensorImpl& self = impl(tensor);
  (self.sparse ? impl(self.sparse->values) : self).storage->set_in_graph(true);
}

void detail::run_tensor_hooks(Node& node, std::span<Tensor> grads) {
  const auto run = [&](const TensorHook& hook) { run_hook(hook, node, grads[hook.input]); };
  if (state(node).is_accumulator) find_grad_state(leaf_of(node))->hooks.for_each(run);
  if (const NodeHooks* hooks = find_hooks(node)) {
    hooks->tensor.for_each(run);
    hooks->retainers.for_each([&](Retainer& each) {
      if (grads[each.input].defined()) each.sum->add_retained(grads[each.input]);
    });
  }
}

void detail::run_pre_hooks(Node& node, std::span<Tensor> grads) {
  const NodeHooks* hooks = find_hooks(node);
  if (!hooks) return;
  hooks->pre.for_each([&](autograd::FunctionPreHook& hook) {
    replace_all("pre-hook", node, grads, hook({grads.begin(), grads.end()}));
  });
}

void detail::run_post_hooks(Node& node, std::span<Tensor> results, TensorList grads) {
  find_hooks(node)->post.for_each([&](autograd::FunctionPostHook& hook) {
    replace_all("post-hook", node, results, hook({results.begin(), results.end()}, grads.vec()));
  });
}

void detail::replace_history(TensorImpl& tensor, NodePtr node) {
  const bool retains = remove_retainer(tensor);
  attach_result(tensor, std::move(node));
  if (retains) add_retainer(tensor);
}

Tensor& Tensor::detach_() const {
  TensorImpl& self = defined_impl("detach_", *this);
  ACCRUE_CHECK(!is_view(), "detach_: ", Describe{*this}, " is a view. Use detach().");
  remove_retainer(self);
  self.grad_fn.reset();
  self.output_nr = 0;
  self.wants_grad = false;
  return const_cast<Tensor&>(*this);
}

void Tensor::retain_grad() const {
  TensorImpl& self = hookable("retain_grad", *this);
  if (!self.grad_fn || retains_grad()) return;
  add_retainer(self);
}

bool Tensor::retains_grad() const {
  const GradState* state = defined() ? find_grad_state(impl(*this)) : nullptr;
  return state && state->retainer != 0;
}

unsigned Tensor::add_hook(std::function<Tensor(const Tensor&)> hook) const {
  TensorImpl& self = hookable("register_hook", *this);
  GradState& state = grad_state(self);
  HookList<TensorHook>& list = self.grad_fn ? hooks_of(*self.grad_fn).tensor : state.hooks;
  auto entry = std::make_shared<TensorHook>(TensorHook{std::move(hook), self.output_nr});
  return remember(state, self.grad_fn, list.add(std::move(entry)));
}

unsigned Tensor::register_post_accumulate_grad_hook(std::function<void(const Tensor&)> hook) const {
  constexpr const char* kOp = "register_post_accumulate_grad_hook";
  TensorImpl& self = hookable(kOp, *this);
  ACCRUE_CHECK(!self.grad_fn, kOp, ": ", Describe{*this}, " is not a leaf. Use register_hook.");
  ACCRUE_CHECK(hook, kOp, ": the hook is empty.");
  GradState& state = grad_state(self);
  auto entry = std::make_shared<std::function<void(const Tensor&)>>(std::move(hook));
  return remember(state, nullptr, state.post_accumulate_hooks.add(std::move(entry)));
}

void Tensor::remove_hook(unsigned key) const {
  GradState& state = grad_state(defined_impl("remove_hook", *this));
  std::unique_lock lock(state.mutex);
  ACCRUE_CHECK(key < state.next_key, "remove_hook: ", Describe{*this}, " never had a hook ", key,
               ".");
  const auto entry = state.registrations.extract(key);
  lock.unlock();
  if (entry.empty()) return;
  const GradState::Registration& place = entry.mapped();
  if (place.node) {
    hooks_of(*place.node).tensor.remove(place.key);
  } else if (!state.hooks.remove(place.key)) {
    state.post_accumulate_hooks.remove(place.key);
  }
}

namespace autograd {

void Node::add_pre_hook(std::unique_ptr<FunctionPreHook>&& hook) {
  ACCRUE_CHECK(hook, "add_pre_hook: the hook is empty.");
  ++hooks_added;
  hooks_of(*this).pre.add(std::move(hook));
}

void Node::add_pre_hook(std::function<variable_list(const variable_list&)> hook) {
  ACCRUE_CHECK(hook, "add_pre_hook: the hook is empty.");
  add_pre_hook(std::make_unique<CallableHook<FunctionPreHook, variable_list>>(std::move(hook)));
}

std::uintptr_t Node::add_post_hook(std::unique_ptr<FunctionPostHook>&& hook) {
  ACCRUE_CHECK(hook, "add_post_hook: the hook is empty.");
  ++hooks_added;
  return hooks_of(*this).post.add(std::move(hook));
}

std::uintptr_t Node::add_post_hook(
    std::function<variable_list(const variable_list&, const variable_list&)> hook) {
  ACCRUE_CHECK(hook, "add_post_hook: the hook is empty.");
  using Hook = CallableHook<FunctionPostHook, variable_list, variable_list>;
  return add_post_hook(std::make_unique<Hook>(std::move(hook)));
}

bool Node::del_post_hook(std::uintptr_t key) { return hooks_of(*this).post.remove(key); }

}  // namespace autograd
}  // namespace accrue
