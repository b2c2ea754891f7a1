// Filling tensors and copying between them, across devices too. Declared in launch.h.
#include <cfloat>
#include <cmath>

#include "runtime/device/activity.h"
#include "runtime/device/capture.h"
#include "runtime/device/device_memory.h"
#include "runtime/tensor/integer_range.h"
#include "runtime/tensor/pointwise.h"
#include "runtime/tensor/stream_use.h"

namespace accrue {
namespace detail {
namespace {

bool fits(const Scalar& value, ScalarType type) {
  const double real = value.toDouble();
  if (is_narrow_integer(type)) {
    const auto [least, most] = integer_range(type);
    return real > static_cast<double>(least - 1) && real < static_cast<double>(most + 1);
  }
  switch (type) {
    case kInt64: return !value.isFloatingPoint() || (real >= -0x1p63 && real < 0x1p63);
    case kFloat16: return !std::isfinite(real) || std::abs(real) < 65520;
    case kBFloat16:
    case kFloat32: return !std::isfinite(real) || std::abs(real) <= FLT_MAX;
    default: return true;
  }
}

/// Copies between dense tensors of one type and layout, of which at most one is on the CPU and the
/// rest are on one platform.
void transfer(const char* op, const TensorImpl& target, const TensorImpl& source) {
  SmallVector<MemoryRange, 2> ranges;
  Platform* platform = nullptr;
  for (const TensorImpl* side : {&target, &source}) {
    if (side->device.is_cpu()) continue;
    ranges.push_back(range_of(*side));
    platform = &ranges.back().memory->platform(op);
  }
  // The source's stream does the copy. The target's current stream must be done with the memory
  // before that, and must not go on until after it.
  const Stream copier = current_stream(source.device.is_cpu() ? target.device : source.device);
  const Stream receiver = target.device.is_cpu() ? copier : current_stream(target.device);
  const Queue queue = platform->queue(copier);
  const ForPurpose before(Purpose::BeforeCopy);
  platform->wait_stream(copier, receiver);
  platform->backend().transfer(op, {operand(target), target.device},
                               {operand(source), source.device}, extent_bytes(target), queue);
  note_operands(*platform, copier, {ranges.data(), ranges.size()});
  const ForPurpose after(Purpose::AfterCopy);
  platform->wait_stream(receiver, copier);
  if (target.device.is_cpu()) platform->backend().synchronize(queue);
}

void copy_across(const char* op, const Tensor& target, const Tensor& source) {
  const TensorImpl& to = impl(target);
  const TensorImpl& from = impl(source);
  if (to.device.is_cpu()) check_host_may_wait(op);
  check_not_captured(op,
                     "a tensor cannot be copied to the device from elsewhere. Copy new data into a "
                     "tensor on the device before each replay");
  const auto stage_on = [&](Device device) {
    const Tensor staged = allocate_like(op, to, to.dtype, device);
    copy(op, staged, source);
    copy(op, target, staged);
  };
  if (!to.dense) return stage_on(to.device);
  if (from.dtype != to.dtype || from.sizes != IntArrayRef(to.sizes) ||
      !same_layout(to.sizes, to.strides, from.strides)) {
    return stage_on(from.device);
  }
  if (!to.device.is_cpu() && !from.device.is_cpu() && to.device.type() != from.device.type()) {
    return stage_on(kCPU);
  }
  transfer(op, to, from);
}

template <class T>
Scalar load(const TensorImpl& tensor) {
  return *reinterpret_cast<const T*>(tensor.data);
}

}  // namespace

void fill(const char* op, const Tensor& target, const Scalar& value) {
  const TensorImpl& self = impl(target);
  ACCRUE_CHECK(fits(value, self.dtype), op, ": ", value, " does not fit ", self.dtype, ".");
  const Scalar stored = self.dtype == kBool ? value.toBool() : value;
  map_into(op, Op::Copy, self, self.dtype, stored);
}

void copy(const char* op, const Tensor& target, const Tensor& source) {
  const TensorImpl& from = impl(source);
  if (impl(target).device == from.device || (from.device.is_cpu() && from.rank() == 0)) {
    const bool to_float = isFloatingType(impl(target).dtype) && !isFloatingType(from.dtype);
    map_into(op, Op::Copy, impl(target), to_float ? impl(target).dtype : from.dtype, from);
  } else if (impl(target).count > 0) {
    copy_across(op, target, source);
  }
}

Tensor duplicate(const char* op, const Tensor& source, ScalarType dtype) {
  Tensor result = allocate_like(op, impl(source), dtype);
  copy(op, result, source);
  return result;
}

Scalar first_element(const TensorImpl& tensor) {
  switch (tensor.dtype) {
    case kBool: return *tensor.data != std::byte{0};
    case kUInt8: return load<std::uint8_t>(tensor);
    case kInt8: return load<std::int8_t>(tensor);
    case kInt32: return load<std::int32_t>(tensor);
    case kInt64: return load<std::int64_t>(tensor);
    case kFloat16: return load<Half>(tensor);
    case kBFloat16: return load<BFloat16>(tensor);
    case kFloat32: return load<float>(tensor);
    default: return load<double>(tensor);
  }
}

}  // namespace detail

Scalar Tensor::item() const {
  const detail::TensorImpl& self = detail::strided_impl("item", *this);
  ACCRUE_CHECK(self.count == 1, "item: needs one element, but ", detail::Describe{*this}, " has ",
               self.count, ".");
  if (self.device.is_cpu()) return detail::first_element(self);
  const Tensor host = detail::allocate("item", self.sizes, self.dtype, kCPU);
  detail::copy("item", host, *this);
  return detail::first_element(detail::impl(host));
}

}  // namespace accrue
