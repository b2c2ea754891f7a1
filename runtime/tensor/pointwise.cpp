#include "runtime/tensor/pointwise.h"

#include <algorithm>

#include "runtime/tensor/captured_memory.h"

namespace accrue::detail {
namespace {

bool is_cpu_scalar(const TensorImpl& tensor) {
  return tensor.rank() == 0 && tensor.device.is_cpu();
}

/// Whether the tensor is row-major or one element repeated, as the gradient of a sum is.
bool suits_row_major(const TensorImpl& tensor) {
  return tensor.contiguous || std::all_of(tensor.strides.begin(), tensor.strides.end(),
                                          [](std::int64_t stride) { return stride == 0; });
}

}  // namespace

Tensor allocate_mixed(const char* op, std::initializer_list<const TensorImpl*> inputs,
                      ScalarType dtype) {
  Shape sizes;
  SmallVector<Geometry, 3> layouts;
  bool row_major = true;
  Device device = kCPU;
  for (const TensorImpl* tensor : inputs) {
    if (!tensor || is_cpu_scalar(*tensor)) continue;
    if (layouts.empty()) device = tensor->device;
    if (tensor->device != device) fail_devices(op, device, tensor->device);
    sizes = broadcast_sizes(op, sizes, tensor->sizes);
    layouts.push_back({tensor->sizes, tensor->strides});
    row_major = row_major && suits_row_major(*tensor);
  }
  if (row_major || checked_count(op, sizes) == 0) return allocate(op, sizes, dtype, device);
  const Shape strides = dense_strides_like(sizes, std::span(layouts.data(), layouts.size()));
  return allocate_strided(op, sizes, strides, dtype, device);
}

void inline_cpu_scalars(std::span<Operand> inputs) {
  for (Operand& input : inputs) {
    const auto* tensor = static_cast<const TensorImpl*>(input.owner);
    if (!tensor || !is_cpu_scalar(*tensor)) continue;
    if (captured_memory) captured_memory->note(*tensor, false);
    input = operand(first_element(*tensor));
  }
}

}  // namespace accrue::detail
