// Copies, to another type or device too.
#include <accrue/ops.h>

#include "runtime/device/current.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/internal.h"
#include "runtime/tensor/invariance.h"
#include "runtime/tensor/launch.h"

namespace accrue {

using namespace detail;

namespace {

Tensor convert(const char* op, const Tensor& source, ScalarType type, Device device) {
  const TensorImpl& self = impl(source);
  if (self.sparse) {
    return make_sparse(op, self.sizes, convert(op, self.sparse->indices, kInt64, device),
                       convert(op, self.sparse->values, type, device), self.sparse->coalesced);
  }
  Tensor out = allocate_like(op, self, type, device);
  copy(op, out, source);
  return out;
}

}  // namespace

Tensor detail::with_identity_gradient(const char* name, Tensor result, const Tensor& source) {
  if (Recorder rec{result, source}) {
    Node& node =
        rec.attach(name, [](Tensor& grad, InputGrads& grads) { grads[0] = std::move(grad); });
    state(node).regroups = true;
  }
  return result;
}

Tensor Tensor::clone() const {
  const TensorImpl& self = defined_impl("clone", *this);
  return with_identity_gradient("CloneBackward0", convert("clone", *this, self.dtype, self.device),
                                *this);
}

Tensor Tensor::contiguous() const {
  const TensorImpl& self = strided_impl("contiguous", *this);
  // Whether one sample is contiguous must not decide how gradients are grouped, so there is a node.
  if (self.contiguous) return Invariance::is_on() && grad_mode && grad_fn() ? view(sizes()) : *this;
  Tensor out = allocate("contiguous", self.sizes, self.dtype, self.device);
  copy("contiguous", out, *this);
  return with_identity_gradient("CloneBackward0", std::move(out), *this);
}

Tensor Tensor::contiguous(MemoryFormat format) const {
  ACCRUE_CHECK(format == MemoryFormat::Contiguous, "contiguous: the format must be Contiguous.");
  return contiguous();
}

Tensor Tensor::to(TensorOptions options, bool non_blocking, bool copy,
                  std::optional<MemoryFormat> format) const {
  if (format != MemoryFormat::Contiguous || is_contiguous()) return to(options, non_blocking, copy);
  return contiguous().to(options, non_blocking);
}

Tensor Tensor::detach() const { return alias(defined_impl("detach", *this)); }

Tensor Tensor::to(TensorOptions options, bool /*non_blocking*/, bool copy) const {
  const TensorImpl& self = defined_impl("to", *this);
  ACCRUE_CHECK(!options.requires_grad(),
               "to: the options ask for gradients. Call requires_grad_() on the result.");
  const ScalarType type = options.has_dtype() ? options.dtype() : self.dtype;
  const Device where = options.has_device() ? resolve_device("to", options.device()) : self.device;
  if (!copy && type == self.dtype && where == self.device) return *this;
  Tensor out = convert("to", *this, type, where);
  if (Recorder rec{out, *this}) {
    Node& node = rec.attach(
        "ToCopyBackward0",
        [home = self.device](const Tensor& grad, InputGrads& grads) { grads[0] = grad.to(home); });
    state(node).regroups = where == self.device;
  }
  return out;
}

}  // namespace accrue
