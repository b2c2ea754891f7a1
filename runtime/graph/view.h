// Tying a view to its base.
#pragma once

#include <algorithm>

#include "runtime/graph/node.h"

namespace accrue::detail {

/// Makes `view`, a fresh alias of `source`, a view of it.
inline void link_view(const Tensor& view, const Tensor& source, ViewKind kind) {
  const TensorImpl& parent = impl(source);
  TensorImpl& self = impl(view);
  self.base = parent.base.defined() ? parent.base : source;
  self.history.store(impl(self.base).history.load(std::memory_order_relaxed),
                     std::memory_order_relaxed);
  self.data_changes = parent.data_changes;
  self.view_kind = std::max({kind, parent.view_kind, grad_mode ? kind : ViewKind::NoGrad});
  if (self.data_changes != impl(self.base).data_changes) self.view_kind = ViewKind::Parted;
}

/// Makes a view a tensor in its own right, with the history that it has now.
inline void unlink_view(TensorImpl& view, ViewKind kind) {
  view.base.reset();
  view.view_kind = kind;
}

}  // namespace accrue::detail
