#include "runtime/tensor/pointwise.h"

namespace accrue::detail {
namespace {

const TensorImpl* owner(const Operand& input) {
  return static_cast<const TensorImpl*>(input.owner);
}

bool is_cpu_scalar(const TensorImpl& tensor) {
  return tensor.rank() == 0 && tensor.device.is_cpu();
}

Tensor allocate_mixed(const char* op, std::span<const Operand> inputs, ScalarType dtype) {
  Shape sizes;
  const TensorImpl* placed = nullptr;
  for (const Operand& input : inputs) {
    const TensorImpl* tensor = owner(input);
    if (!tensor || is_cpu_scalar(*tensor)) continue;
    if (!placed) placed = tensor;
    if (tensor->device != placed->device) fail_devices(op, placed->device, tensor->device);
    sizes = broadcast_sizes(op, sizes, tensor->sizes);
  }
  for (const Operand& input : inputs) {
    const TensorImpl* tensor = owner(input);
    if (tensor && !is_cpu_scalar(*tensor) && tensor->sizes == IntArrayRef(sizes) &&
        (tensor->dense || !overlaps_itself(tensor->sizes, tensor->strides))) {
      return allocate_like(op, *tensor, dtype);
    }
  }
  return allocate(op, sizes, dtype, placed ? placed->device : kCPU);
}

}  // namespace

Tensor allocate_broadcast(const char* op, std::span<const Operand> inputs, ScalarType dtype) {
  const TensorImpl* first = owner(inputs[0]);
  bool alike = first && first->dense;
  for (std::size_t i = 1; alike && i < inputs.size(); ++i) {
    const TensorImpl* other = owner(inputs[i]);
    alike = !other || (other->sizes == IntArrayRef(first->sizes) && other->device == first->device);
  }
  return alike ? allocate_like(op, *first, dtype) : allocate_mixed(op, inputs, dtype);
}

void inline_cpu_scalars(std::span<Operand> inputs) {
  for (Operand& input : inputs) {
    const TensorImpl* tensor = owner(input);
    if (tensor && is_cpu_scalar(*tensor)) input = operand(first_element(*tensor));
  }
}

}  // namespace accrue::detail
