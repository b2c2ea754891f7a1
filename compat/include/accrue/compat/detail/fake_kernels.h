// The fake devices' operations. Each runs at once on the CPU, and tells the checker what it used.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <ATen/record_function.h>
#include <accrue/compat/detail/fake_operators.h>

namespace accrue::compat::detail {

/// Tells the checker of a use of `x`, and the front end of any race that it makes.
inline void note_use(const FakeUse& use, const at::Tensor& x) {
  for_each_part(x, [&](const at::Tensor& part) {
    const auto size = static_cast<std::int64_t>(part.itemsize());
    const std::int64_t offset = part.storage_offset();
    const Footprint footprint = part.is_contiguous()
                                    ? Footprint(offset * size, part.numel() * size)
                                    : Footprint(offset, size, part.sizes(), part.strides());
    const std::vector<FakeRace> races = LockedOrder()->use(use, part.storage().data(), footprint);
    for (const FakeRace& race : races) fake_frontend->on_race(race, x);
  });
}

/// Not for a kernel's aliases, which are on the CPU too.
inline bool is_fake_pinned(const at::Tensor& x) {
  return !x.key_set().has(c10::DispatchKey::Python) && x.is_cpu() && x.has_storage() &&
         LockedOrder()->allocation_at(x.storage().data()) != nullptr;
}

/// While it lives, operators on this thread are part of a kernel: unseen by autograd, autocast and
/// observers.
class InsideKernel {
 public:
  InsideKernel() {
    if (at::hasCallbacks()) unobserved_.emplace();
  }

 private:
  at::AutoDispatchBelowADInplaceOrView no_autograd_;
  c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
  std::optional<at::DisableRecordFunctionGuard> unobserved_;
};

class FakeKernels {
 public:
  static void refuse_operator(const c10::OperatorHandle& op, torch::jit::Stack* /*stack*/) {
    refuse("the operator " + c10::toString(op.operator_name()) + ", which has no CPU kernel");
  }

  /// The device that is asked for, or else that of the first fake tensor.
  static c10::Device device_of(Arguments arguments) {
    c10::DeviceIndex index = -1;
    for (const c10::IValue& value : arguments) {
      if (is_fake_device(value)) return fake_device(value.toDevice().index());
      for_each_tensor(value, [&](const at::Tensor& x) {
        if (index < 0 && is_fake(x)) index = x.get_device();
      });
    }
    return fake_device(index);
  }

  /// Runs the kernel that `op` has for `kKey` on the fake tensors themselves.
  template <c10::DispatchKey kKey>
  static void run_as_is(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    const c10::DeviceGuard guard(device_of(arguments_of(op, *stack)));
    op.redispatchBoxed(c10::DispatchKeySet(kKey), stack);
  }

  /// Runs it on CPU aliases of them, as one launch on the current stream.
  template <c10::DispatchKey kKey>
  static void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    if (!op.hasComputedKernelForDispatchKey(kKey)) refuse_operator(op, stack);
    const c10::FunctionSchema& schema = op.schema();
    const Arguments arguments = arguments_of(op, *stack);
    const std::size_t first = stack->size() - arguments.size();
    const c10::Stream stream = current_fake_stream(device_of(arguments).index());
    const bool blocks = blocks_host(schema, arguments);
    const FakeOriginPtr origin = fake_frontend->origin_of(schema.name());
    const InsideKernel inside;

    CpuAliases aliases(stream, origin);
    std::vector<Operand> operands;
    operands.reserve(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      c10::IValue& value = (*stack)[first + i];
      const bool writes = writes_to(schema, arguments, i);
      if (is_fake_device(value)) value = c10::Device(c10::kCPU);
      if (value.isGenerator() || (value.isNone() && schema.arguments()[i].name() == "generator")) {
        fake_frontend->replace_by_cpu_generator(value, stream.device());
      }
      replace_tensors(value, [&](const at::Tensor& x) {
        check_device(x, stream.device(), schema, i, writes);
        if (!is_fake(x) && !is_fake_pinned(x)) return x;
        return operands.emplace_back(Operand{x, aliases.to_cpu(x), writes}).alias;
      });
    }
    try {
      op.redispatchBoxed(c10::DispatchKeySet(kKey), stack);
    } catch (const c10::Error& error) {
      if (lacks_half_precision(error))
        refuse(schema.name() + " in half precision, which has no CPU kernel");
      throw;
    }

    for (const Operand& each : operands) {
      if (each.writes && is_fake(each.tensor)) aliases.update(each.tensor, each.alias);
      note_use({origin, is_fake(each.tensor) ? lane_of(stream) : kHostLane, each.writes},
               each.tensor);
    }
    const bool launches = !leaves_result_unwritten(schema);
    for (std::size_t i = first; i < stack->size(); ++i) {
      replace_tensors((*stack)[i], [&](const at::Tensor& result) {
        if (const Operand* operand = find_alias(result, operands)) return operand->tensor;
        at::Tensor made = aliases.to_device(result._is_zerotensor() ? result.clone() : result);
        if (launches && !is_view_of_any(made, operands)) {
          note_use({origin, lane_of(stream), true}, made);
        }
        return made;
      });
    }
    if (launches) finish_launch(stream, blocks);
  }

  /// One launch, as on CUDA, unless its tensors are on several devices or are not all strided.
  static void run_foreach(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    const Arguments arguments = arguments_of(op, *stack);
    const c10::Device device = device_of(arguments);
    bool is_uniform = true;
    for (const c10::IValue& value : arguments) {
      for_each_tensor(value, [&](const at::Tensor& x) {
        is_uniform &= x.device() == device && x.layout() == c10::kStrided;
      });
    }
    if (!is_uniform) return run_as_is<c10::DispatchKey::CPU>(op, stack);

    // Autograd leaves it to these kernels to count their writes.
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (!writes_to(op.schema(), arguments, i)) continue;
      for_each_tensor(arguments[i], [](const at::Tensor& x) {
        if (!x.is_inference()) x.unsafeGetTensorImpl()->bump_version();
      });
    }
    run_on_cpu<c10::DispatchKey::CPU>(op, stack);
  }

  static void run_resize(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    const Arguments arguments = arguments_of(op, *stack);
    const at::Tensor& x = arguments[0].toTensor();
    const std::int64_t count = c10::multiply_integers(arguments[1].toIntVector());
    const std::int64_t needed = (x.storage_offset() + count) * x.element_size();
    if (count > 0 && needed > static_cast<std::int64_t>(x.storage().nbytes())) {
      resize_storage(x.storage(), needed);
    }
    run_as_is<c10::DispatchKey::CPU>(op, stack);
  }

  static void record_stream(at::Tensor& x, c10::Stream stream) {
    FakeGuard().recordDataPtrOnStream(x.storage().data_ptr(), stream);
  }

  static at::Tensor& set_empty(at::Tensor& x) { return x.set_(x.new_empty({0})); }

  /// Ordered as CUDA's copies are. One between devices runs on the source's stream, between waits
  /// in both directions. One to or from the CPU makes the host wait unless it is non-blocking, and
  /// even then only pinned memory is used after the call has returned.
  static at::Tensor& copy(at::Tensor& to, const at::Tensor& from, bool non_blocking) {
    const c10::Stream copier = current_fake_stream((is_fake(from) ? from : to).get_device());
    const c10::Stream receiver = is_fake(to) ? current_fake_stream(to.get_device()) : copier;
    const FakeOriginPtr origin = fake_frontend->origin_of("aten::copy_");
    const InsideKernel inside;
    CpuAliases aliases(copier, origin);
    aliases.to_cpu(to).copy_(aliases.to_cpu(from));
    if (to.numel() == 0 || to.is_same(from)) return to;

    const at::Tensor& host = is_fake(from) ? to : from;
    const bool is_direct = is_fake_pinned(host) && host.is_non_overlapping_and_dense();
    const bool blocks = !is_fake(host) && (!non_blocking || (!is_fake(to) && !is_direct));
    if (is_direct && !blocks) fake_frontend->on_pinned_copy();

    order_after(copier, receiver);
    note_use({origin, is_fake(from) || is_direct ? lane_of(copier) : kHostLane, false}, from);
    note_use({origin, lane_of(copier), true}, to);
    order_after(receiver, copier);
    finish_launch(copier, blocks);
    return to;
  }

  /// What is kept is copied, as on a device, where that copy can race too.
  static void resize_storage(const c10::Storage& storage, std::int64_t size) {
    TORCH_CHECK(storage.resizable(), "resize_: the storage is not resizable.");
    const c10::impl::ExcludeDispatchKeyGuard no_modes(c10::python_ks);
    const at::TensorOptions bytes = at::TensorOptions(storage.device()).dtype(at::kByte);
    const at::Tensor resized = at::empty({size}, bytes);
    if (const auto kept = std::min<std::int64_t>(size, storage.nbytes()); kept > 0) {
      resized.narrow(0, 0, kept).copy_(at::empty({0}, bytes).set_(storage).narrow(0, 0, kept));
    }
    storage.set_data_ptr_noswap(resized.storage().set_data_ptr({nullptr, storage.device()}));
    storage.set_nbytes(size);
  }

 private:
  struct Operand {
    at::Tensor tensor;
    at::Tensor alias;
    bool writes;
  };

  static Arguments arguments_of(const c10::OperatorHandle& op, const torch::jit::Stack& stack) {
    return torch::jit::last(stack, op.schema().arguments().size());
  }

  static bool is_fake_device(const c10::IValue& value) {
    return value.isDevice() && value.toDevice().type() == fake_frontend->type;
  }

  static void check_device(const at::Tensor& x, c10::Device device,
                           const c10::FunctionSchema& schema, std::size_t index, bool writes) {
    if (x.device() == device) return;
    TORCH_CHECK(x.is_cpu() && ((x.dim() == 0 && !writes) || may_be_on_cpu(schema, index)),
                schema.name(), ": Expected all tensors to be on the same device, but found ",
                device, " and ", x.device(), ".");
  }

  static const Operand* find_alias(const at::Tensor& x, const std::vector<Operand>& operands) {
    if (x.use_count() == 1) return nullptr;
    const auto found = std::find_if(operands.begin(), operands.end(),
                                    [&](const Operand& each) { return each.alias.is_same(x); });
    return found == operands.end() ? nullptr : &*found;
  }

  static bool is_view_of_any(const at::Tensor& x, const std::vector<Operand>& operands) {
    return x.has_storage() && x.storage().use_count() > 1 &&
           std::any_of(operands.begin(), operands.end(), [&](const Operand& each) {
             return each.tensor.has_storage() && each.tensor.storage().is_alias_of(x.storage());
           });
  }

  static void finish_launch(c10::Stream stream, bool blocks) {
    const LockedOrder order;
    fake_frontend->on_call({FakeCall::Launch, stream, stream});
    if (blocks) order->wait_on_host(order->now(lane_of(stream)));
  }
};

}  // namespace accrue::compat::detail
