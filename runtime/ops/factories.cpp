// Tensors that are empty, constant, or over the caller's memory.
#include "runtime/ops/factory.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/promotion.h"

namespace accrue {

using namespace detail;

namespace {

Tensor filled(const char* op, Tensor tensor, const Scalar& value) {
  fill(op, tensor, value);
  return tensor;
}

/// `options`, with what they leave open taken from `source`.
TensorOptions completed(const char* op, const Tensor& source, TensorOptions options) {
  const TensorImpl& like = defined_impl(op, source);
  if (!options.has_dtype()) options = options.dtype(like.dtype);
  return options.has_device() ? options : options.device(like.device);
}

}  // namespace

Tensor Tensor::new_empty(IntArrayRef sizes, TensorOptions options) const {
  return empty(sizes, completed("new_empty", *this, options));
}

Tensor Tensor::new_zeros(IntArrayRef sizes, TensorOptions options) const {
  return zeros(sizes, completed("new_zeros", *this, options));
}

Tensor Tensor::new_ones(IntArrayRef sizes, TensorOptions options) const {
  return ones(sizes, completed("new_ones", *this, options));
}

Tensor Tensor::new_full(IntArrayRef sizes, const Scalar& value, TensorOptions options) const {
  return full(sizes, value, completed("new_full", *this, options));
}

Tensor scalar_tensor(const Scalar& value, TensorOptions options) {
  return filled("scalar_tensor", new_leaf("scalar_tensor", {}, options), value);
}

Tensor empty(IntArrayRef sizes, TensorOptions options) { return new_leaf("empty", sizes, options); }

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, TensorOptions options) {
  constexpr const char* kOp = "empty_strided";
  const Device device = resolve_device(kOp, options.device());
  return as_leaf(kOp, allocate_strided(kOp, sizes, strides, options.dtype(), device), options);
}

Tensor zeros(IntArrayRef sizes, TensorOptions options) {
  return filled("zeros", new_leaf("zeros", sizes, options), 0);
}

Tensor ones(IntArrayRef sizes, TensorOptions options) {
  return filled("ones", new_leaf("ones", sizes, options), 1);
}

Tensor full(IntArrayRef sizes, const Scalar& value, TensorOptions options) {
  return filled("full", new_leaf("full", sizes, options, default_type(value)), value);
}

Tensor empty_like(const Tensor& source, TensorOptions options) {
  return new_leaf_like("empty_like", source, options);
}

Tensor zeros_like(const Tensor& source, TensorOptions options) {
  return filled("zeros_like", new_leaf_like("zeros_like", source, options), 0);
}

Tensor ones_like(const Tensor& source, TensorOptions options) {
  return filled("ones_like", new_leaf_like("ones_like", source, options), 1);
}

Tensor full_like(const Tensor& source, const Scalar& value, TensorOptions options) {
  return filled("full_like", new_leaf_like("full_like", source, options), value);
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
  Tensor result = as_leaf(
      kOp, make_tensor(Storage::wrap(kOp, data, bytes, device), device, type, sizes, strides, 0),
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
