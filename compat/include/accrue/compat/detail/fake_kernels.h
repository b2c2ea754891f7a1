// The fake accelerator's operations. Each notes the memory that it uses, and runs at once on the
// CPU.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <accrue/compat/detail/fake_device.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

namespace accrue::compat::detail {

class FakeKernels {
 public:
  /// The registrations last until the process ends.
  static void install() {
    const auto library = [](const char* name) {
      return new torch::Library(torch::Library::IMPL, name, kKey, __FILE__, __LINE__);
    };
    library("_")->fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_cpu>());
    torch::Library& aten = *library("aten");
    aten.impl("empty.memory_format", &empty);
    aten.impl("empty_strided", &empty_strided);
    aten.impl("as_strided", &at::native::as_strided_tensorimpl);
    aten.impl("view", &at::native::view);
    aten.impl("_reshape_alias", &at::native::_reshape_alias);
    aten.impl("resize_", &resize);
    aten.impl("record_stream", &record_stream);
    aten.impl("_copy_from", &copy);
    aten.impl("_copy_from_and_resize", &copy_and_resize);
  }

 private:
  static constexpr c10::DispatchKey kKey = c10::DispatchKey::PrivateUse1;

  template <class Optional>
  struct Rebind;
  template <template <class> class Optional, class Old>
  struct Rebind<Optional<Old>> {
    template <class T>
    using To = Optional<T>;
  };
  template <class T>
  using Maybe = typename Rebind<decltype(at::TensorOptions().device_opt())>::template To<T>;

  /// Set while an operation that has been noted does its work, which must not be noted again.
  static inline thread_local bool working = false;
  struct Working {
    Working() : before(std::exchange(working, true)) {}
    ~Working() { working = before; }
    const bool before;
  };

  static bool is_fake(const at::Tensor& x) { return x.defined() && x.device().type() == kFakeType; }
  static c10::Stream stream_of(const at::Tensor& x) {
    return current_fake_stream(x.device().index());
  }

  static void note(const std::string& op, c10::Stream stream, const at::Tensor& x, bool writes) {
    const auto size = static_cast<std::int64_t>(x.itemsize());
    const auto end =
        at::detail::computeStorageNbytes(x.sizes(), x.strides(), size, x.storage_offset());
    LockedFake()->order.use(op, lane_of(stream), x.storage().data(),
                            x.numel() == 0 ? 0 : x.storage_offset() * size,
                            static_cast<std::int64_t>(end), writes);
  }

  template <class Visit>
  static void for_each_tensor(const c10::IValue& value, const Visit& visit) {
    if (value.isTensor() && is_fake(value.toTensor())) visit(value.toTensor());
    if (!value.isList()) return;
    for (const c10::IValue& each : value.toListRef()) for_each_tensor(each, visit);
  }

  static void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    const c10::FunctionSchema& schema = op.schema();
    std::vector<std::pair<at::Tensor, bool>> used;
    const auto collect = [&](const std::vector<c10::Argument>& list, bool are_results) {
      for (std::size_t i = 0; i < list.size(); ++i) {
        const c10::AliasInfo* alias = list[i].alias_info();
        const bool writes = are_results || (alias && alias->isWrite());
        for_each_tensor((*stack)[stack->size() - list.size() + i],
                        [&](const at::Tensor& x) { used.emplace_back(x, writes); });
      }
    };
    collect(schema.arguments(), false);
    {
      const Working scope;
      at::native::cpu_fallback(op, stack);
    }
    collect(schema.returns(), true);
    if (working || used.empty()) return;

    const c10::Stream stream = stream_of(used[0].first);
    for (const auto& [tensor, writes] : used) {
      TORCH_CHECK(tensor.device() == stream.device(), schema.name(),
                  ": tensors are on different devices, ", stream.device(), " and ",
                  tensor.device());
      note(schema.name(), stream, tensor, writes);
    }
    LockedFake()->calls.push_back({FakeCall::Launch, stream, stream, schema.name()});
    if (schema.name() == "aten::_local_scalar_dense") FakeGuard().synchronizeStream(stream);
  }

  static at::Tensor empty(c10::IntArrayRef sizes, Maybe<at::ScalarType> type,
                          Maybe<at::Layout> /*layout*/, Maybe<at::Device> device,
                          Maybe<bool> /*pinned*/, Maybe<at::MemoryFormat> format) {
    const c10::OptionalDeviceGuard guard(device);
    return at::detail::empty_generic(sizes, fake_allocator(), c10::DispatchKeySet(kKey),
                                     c10::dtype_or_default(type), format);
  }

  static at::Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                                  Maybe<at::ScalarType> type, Maybe<at::Layout> /*layout*/,
                                  Maybe<at::Device> device, Maybe<bool> /*pinned*/) {
    const c10::OptionalDeviceGuard guard(device);
    return at::detail::empty_strided_generic(
        sizes, strides, fake_allocator(), c10::DispatchKeySet(kKey), c10::dtype_or_default(type));
  }

  static const at::Tensor& resize(const at::Tensor& x, c10::IntArrayRef sizes,
                                  Maybe<at::MemoryFormat> /*format*/) {
    if (x.sizes() == sizes) return x;
    x.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
    const std::size_t bytes = (x.storage_offset() + x.numel()) * x.itemsize();
    if (const c10::Storage& storage = x.storage(); bytes > storage.nbytes()) {
      const c10::DeviceGuard guard(x.device());
      c10::DataPtr larger = allocate_fake(bytes);
      std::copy_n(static_cast<const char*>(storage.data()), storage.nbytes(),
                  static_cast<char*>(larger.get()));
      storage.set_data_ptr_noswap(std::move(larger));
      storage.set_nbytes(bytes);
    }
    return x;
  }

  static void record_stream(at::Tensor& x, c10::Stream stream) {
    FakeGuard().recordDataPtrOnStream(x.storage().data_ptr(), stream);
  }

  static at::Tensor on_host(const at::Tensor& x) {
    if (!is_fake(x)) return x;
    return at::from_blob(x.data_ptr(), x.sizes(), x.strides(), at::TensorOptions(x.scalar_type()));
  }

  /// Ordered as CUDA's copies are: on the source's stream, between waits in both directions.
  static at::Tensor copy(const at::Tensor& from, const at::Tensor& to, bool /*non_blocking*/) {
    on_host(to).copy_(on_host(from));
    if (working) return to;
    const c10::Stream copier = stream_of(is_fake(from) ? from : to);
    const c10::Stream receiver = is_fake(to) ? stream_of(to) : copier;
    const LockedFake fake;
    fake->order.wait(lane_of(copier), fake->order.now(lane_of(receiver)));
    if (is_fake(from)) note("aten::copy_", copier, from, false);
    if (is_fake(to)) note("aten::copy_", copier, to, true);
    fake->order.wait(lane_of(receiver), fake->order.now(lane_of(copier)));
    fake->calls.push_back({FakeCall::Launch, copier, copier, "aten::copy_"});
    if (!is_fake(to)) FakeGuard().synchronizeStream(copier);
    return to;
  }

  static at::Tensor copy_and_resize(const at::Tensor& from, const at::Tensor& to) {
    return copy(from, is_fake(to) ? resize(to, from.sizes(), {}) : to.resize_(from.sizes()), false);
  }
};

}  // namespace accrue::compat::detail
