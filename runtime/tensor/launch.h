// Running kernels on tensors, on whichever device they are.
#pragma once

#include <initializer_list>
#include <span>

#include "kernels/op.h"
#include "runtime/device/dispatch.h"
#include "runtime/device/platform.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

using kernel::compute_type;
using kernel::Op;
using kernel::Operand;

/// A strided tensor as a kernel sees it. It refers to the tensor, which must outlive it.
inline Operand operand(const TensorImpl& tensor) {
  Operand result;
  result.data = tensor.data;
  result.sizes = tensor.sizes.data();
  result.strides = tensor.strides.data();
  result.count = tensor.count;
  result.rank = static_cast<std::int32_t>(tensor.rank());
  result.dtype = tensor.dtype;
  result.kind = tensor.contiguous ? Operand::Kind::Contiguous : Operand::Kind::Strided;
  result.owner = &tensor;
  return result;
}

/// An undefined tensor is an absent operand.
inline Operand operand(const Tensor& tensor) {
  return tensor.defined() ? operand(impl(tensor)) : Operand();
}

inline Operand operand(const Scalar& value) {
  Operand result;
  result.value = value.isFloatingPoint() ? kernel::Value{.real = value.toDouble()}
                                         : kernel::Value{.integer = value.toLong()};
  result.count = 1;
  result.dtype = value.isFloatingPoint() ? kFloat64 : kInt64;
  result.kind = Operand::Kind::Constant;
  return result;
}

[[noreturn]] void fail_devices(const char* op, Device a, Device b);

/// Where a call on tensors goes. It is an error if they are on different devices.
struct Placement {
  Placement(const char* op, const kernel::Call& call);
  /// To be called once the work is queued.
  void note_work();

  Platform* platform = nullptr;  ///< Null on the CPU.
  Queue queue{};
  SmallVector<MemoryRange, 8> ranges;
};

/// Runs a call with an operand that is not on the CPU.
void launch_on_device(const char* op, Op kernel, const kernel::Call& call);

/// Runs `kernel` on the current stream of its operands' device; operands on two devices are an
/// error. It raises no version. `op` is the user's operation, for messages, and must be a literal.
inline void launch(const char* op, Op kernel, const kernel::Call& call) {
  bool on_cpu = true;
  const auto look_at = [&](std::span<const Operand> operands) {
    for (const Operand& each : operands) {
      if (each.owner) on_cpu &= static_cast<const TensorImpl*>(each.owner)->device.is_cpu();
    }
  };
  look_at(call.writes);
  look_at(call.reads);
  if (on_cpu) [[likely]] {
    run_on_cpu(op, kernel, call);
  } else {
    launch_on_device(op, kernel, call);
  }
}

inline void launch(const char* op, Op kernel, std::initializer_list<Operand> writes,
                   std::initializer_list<Operand> reads, const kernel::Params& params = {},
                   ScalarType compute = kFloat32) {
  launch(op, kernel,
         {.writes = {writes.begin(), writes.size()},
          .reads = {reads.begin(), reads.size()},
          .params = params,
          .compute = compute});
}

/// Writes `value` to every element.
void fill(const char* op, const Tensor& target, const Scalar& value);

/// Writes `source`, which broadcasts to `target` and may have another type or device. A copy to the
/// CPU waits for the source's current stream.
void copy(const char* op, const Tensor& target, const Tensor& source);

/// A copy of a strided tensor in fresh memory, without history, laid out as allocate_like does.
Tensor duplicate(const char* op, const Tensor& source, ScalarType dtype);

/// Of a strided CPU tensor that is not empty.
Scalar first_element(const TensorImpl& tensor);

}  // namespace accrue::detail
