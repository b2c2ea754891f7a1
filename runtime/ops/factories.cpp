// Tensors that are empty, constant, or over the caller's memory.
#include <accrue/ops.h>

#include "runtime/device/current.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/promotion.h"

namespace accrue {

using namespace detail;

namespace {

Tensor finish(Tensor tensor, const TensorOptions& options) {
  if (options.requires_grad()) tensor.requires_grad_();
  return tensor;
}

Tensor make(const char* op, IntArrayRef sizes, const TensorOptions& options) {
  return finish(allocate(op, sizes, options.dtype(), resolve_device(op, options.device())),
                options);
}

Tensor make_like(const char* op, const Tensor& source, const TensorOptions& options) {
  const TensorImpl& like = defined_impl(op, source);
  const ScalarType type = options.has_dtype() ? options.dtype() : like.dtype;
  const Device device = options.has_device() ? resolve_device(op, options.device()) : like.device;
  if (device == like.device) return finish(allocate_like(op, like, type), options);
  return finish(
      allocate_strided(op, like.sizes, dense_strides_like(like.sizes, like.strides), type, device),
      options);
}

Tensor filled(const char* op, Tensor tensor, const Scalar& value) {
  fill(op, tensor, value);
  return tensor;
}

}  // namespace

Tensor empty(IntArrayRef sizes, TensorOptions options) { return make("empty", sizes, options); }

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, TensorOptions options) {
  constexpr const char* kOp = "empty_strided";
  const Device device = resolve_device(kOp, options.device());
  return finish(allocate_strided(kOp, sizes, strides, options.dtype(), device), options);
}

Tensor zeros(IntArrayRef sizes, TensorOptions options) {
  return filled("zeros", make("zeros", sizes, options), 0);
}

Tensor ones(IntArrayRef sizes, TensorOptions options) {
  return filled("ones", make("ones", sizes, options), 1);
}

Tensor full(IntArrayRef sizes, const Scalar& value, TensorOptions options) {
  if (!options.has_dtype()) options = options.dtype(default_type(value));
  return filled("full", make("full", sizes, options), value);
}

Tensor empty_like(const Tensor& source, TensorOptions options) {
  return make_like("empty_like", source, options);
}

Tensor zeros_like(const Tensor& source, TensorOptions options) {
  return filled("zeros_like", make_like("zeros_like", source, options), 0);
}

Tensor ones_like(const Tensor& source, TensorOptions options) {
  return filled("ones_like", make_like("ones_like", source, options), 1);
}

Tensor full_like(const Tensor& source, const Scalar& value, TensorOptions options) {
  return filled("full_like", make_like("full_like", source, options), value);
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides,
                 std::function<void(void*)> deleter, TensorOptions options) {
  constexpr const char* kOp = "from_blob";
  const ScalarType type = options.dtype();
  const Device device = resolve_device(kOp, options.device());
  const std::size_t bytes = checked_extent(kOp, sizes, strides) * elementSize(type);
  ACCRUE_CHECK(data || bytes == 0, kOp, ": the pointer is null, but shape ", sizes,
               " has elements.");
  ACCRUE_CHECK(reinterpret_cast<std::uintptr_t>(data) % elementSize(type) == 0, kOp, ": address ",
               data, " is not aligned for ", type, ".");
  Tensor result =
      finish(make_tensor(Storage::wrap(kOp, data, bytes, device), device, type, sizes, strides, 0),
             options);
  if (deleter) impl(result).storage->set_deleter(std::move(deleter));
  return result;
}

Tensor from_blob(void* data, IntArrayRef sizes, std::function<void(void*)> deleter,
                 TensorOptions options) {
  checked_count("from_blob", sizes);
  return from_blob(data, sizes, contiguous_strides(sizes), std::move(deleter), options);
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, TensorOptions options) {
  return from_blob(data, sizes, strides, nullptr, options);
}

Tensor from_blob(void* data, IntArrayRef sizes, TensorOptions options) {
  return from_blob(data, sizes, std::function<void(void*)>(), options);
}

}  // namespace accrue
