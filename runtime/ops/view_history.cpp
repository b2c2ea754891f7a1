// What a change in place does to the histories of a base and its views.
//
// Changing a view gives its base a node that joins the base's old history with the change. Every
// view then notices that its base has moved on, and replaces its own history by one step from the
// base's.
#include <accrue/ops.h>

#include "runtime/core/mutex.h"
#include "runtime/graph/hooks.h"
#include "runtime/graph/recorder.h"
#include "runtime/graph/view.h"

namespace accrue::detail {
namespace {

/// Where a view's elements lie among its base's.
struct Window {
  explicit Window(const TensorImpl& view)
      : base_sizes(impl(view.base).sizes),
        base_strides(impl(view.base).strides),
        sizes(view.sizes),
        strides(view.strides),
        shift(view.offset() - impl(view.base).offset()) {}

  Tensor empty_base(const Tensor& like) const {
    return empty_strided(base_sizes, base_strides, like.options());
  }

  Shape base_sizes;
  Shape base_strides;
  Shape sizes;
  Shape strides;
  std::int64_t shift;
};

Tensor look_through(const Window& window, const Tensor& base);

/// The gradient of a view, as a gradient of its base.
struct SpreadOverBase {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    // Views repeat an element only by expanding, which leaves a stride of zero.
    Window distinct = window;
    for (std::size_t d = 0; d < window.sizes.size(); ++d) {
      if (window.strides[d] == 0) distinct.sizes[d] = 1;
    }
    grads[0] = window.empty_base(grad).zero_();
    if (grad.numel() == 0) return;
    look_through(distinct, grads[0]).copy_(grad.sum_to_size(distinct.sizes));
  }

  Window window;
};

/// Splits the gradient of a base between its old value and the view that was written over it.
struct SplitAtView {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    grads[0] = window.empty_base(grad).copy_(grad);
    const Tensor part = look_through(window, grads[0]);
    grads[1] = part.clone();
    part.zero_();
  }

  Window window;
};

constexpr const char* kViewName = "AsStridedBackward0";

/// The same view of another tensor that is laid out like the base.
Tensor look_through(const Window& window, const Tensor& base) {
  Tensor view = alias(impl(base), window.sizes, window.strides, window.shift);
  link_view(view, base, ViewKind::Plain);
  if (Recorder rec{view, base}) rec.attach(kViewName, SpreadOverBase{window});
  return view;
}

template <class Formula>
NodePtr node_from_base(const char* name, const TensorImpl& view) {
  NodePtr node = make_ref<FormulaNode<Formula>>(name, false, Formula{Window(view)});
  node->add_next_edge(edge_of(view.base));
  return node;
}

}  // namespace

void rewrite_history(const Tensor& tensor, NodePtr node) {
  TensorImpl& self = impl(tensor);
  if (self.base.defined()) {
    NodePtr joined = node_from_base<SplitAtView>("CopySlices", self);
    const std::uint32_t input = add_input(*node, self, self.dtype);
    joined->add_next_edge({std::move(node), input});
    rewrite_history(self.base, std::move(joined));
    follow_base(tensor);
  } else {
    replace_history(self, std::move(node));
    ++self.history;
  }
}

/// Threads that only read a view may all find it stale at once.
ACCRUE_SHARED Mutex stale_views_mutex;

void follow_base(const Tensor& view) {
  NodePtr previous;  // Dies after the lock is released.
  const std::lock_guard lock(stale_views_mutex);
  TensorImpl& self = impl(view);
  const std::uint32_t latest = impl(self.base).history;
  if (self.history == latest) return;
  if (self.data_changes != impl(self.base).data_changes) {
    self.view_kind = ViewKind::Parted;
    self.history = latest;
    return;
  }
  if (self.view_kind == ViewKind::NoGrad || self.view_kind == ViewKind::Custom) {
    ACCRUE_CHECK(!grad_mode, "view: ", Describe{view}, " was made ",
                 self.view_kind == ViewKind::NoGrad ? "with grad mode off" : "by a custom Function",
                 ", and its base has since been changed in place by ",
                 name_of(*impl(self.base).grad_fn), ". Take the view again, or clone it first.");
    return;
  }
  previous = self.grad_fn;
  replace_history(self, node_from_base<SpreadOverBase>(kViewName, self));
  self.history = latest;
}

}  // namespace accrue::detail
