// The fake devices as PyTorch's CUDA devices, and what the package's Python needs of them.
#include <pthread.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <set>

#include "collectives.h"
#include "hooks.h"
#include "places.h"

namespace accrue_torch {
namespace {

using fake::FakeKernels;
using fake::FakeRegistry;

py::object to_python(const fake::FakeOriginPtr& base) {
  if (!base) return py::none();
  const auto& origin = static_cast<const Origin&>(*base);
  return py::make_tuple(origin.op, origin.node, origin.place, origin.caller, origin.forward);
}

py::tuple to_python(const fake::FakeUse& use) {
  return py::make_tuple(to_python(use.origin), use.lane, use.writes);
}

class CudaFrontend final : public fake::FakeFrontend {
 public:
  CudaFrontend(int device_count, py::object checker)
      : FakeFrontend(c10::kCUDA, device_count), checker_(std::move(checker)) {}

  fake::FakeOriginPtr origin_of(const std::string& op) override {
    if (!is_used_.exchange(true)) {
      const py::gil_scoped_acquire gil;
      checker_.attr("on_first_use")();
    }
    return origins.make(op);
  }

  void on_race(const fake::FakeRace& race, const at::Tensor& used) override {
    if (!Py_IsInitialized()) return;
    const py::gil_scoped_acquire gil;
    const fake::FakeAllocation& made = race.allocation;
    checker_.attr("on_race")(to_python(race.earlier), to_python(race.later),
                             py::make_tuple(to_python(made.origin), made.home, made.bytes),
                             race.is_reuse, describe(used));
  }

  void on_unsupported(const std::string& feature) override {
    const py::gil_scoped_acquire gil;
    checker_.attr("on_unsupported")(feature);
  }

  void on_pinned_copy() override { PinnedWatch::start(); }

  void replace_by_cpu_generator(c10::IValue& argument, c10::Device device) override {
    const at::Generator given =
        argument.isNone() ? Hooks().getDefaultGenerator(device.index()) : argument.toGenerator();
    TORCH_CHECK(given.device().is_cuda(), "Expected a 'cuda' device type for generator but found '",
                given.device().type(), "'");
    argument = given.get<Generator>()->cpu();
  }

  /// As in PyTorch, new streams come round again, so a program that keeps making them does not
  /// grow.
  c10::StreamId next_stream_id(c10::DeviceIndex device) override {
    constexpr c10::StreamId kStreamsPerDevice = 256;
    return last_stream_[device] = last_stream_[device] % kStreamsPerDevice + 1;
  }

  void on_allocate(const fake::FakeAllocation& allocation) override {
    MemoryStats::count(allocation, /*is_free=*/false);
  }
  void on_free(const fake::FakeAllocation& allocation,
               const std::optional<fake::FakeUse>& /*early*/) override {
    MemoryStats::count(allocation, /*is_free=*/true);
  }

  Origins origins;

 private:
  /// Not the tensor itself: giving that a Python object would change what autograd does with it.
  static py::tuple describe(const at::Tensor& x) {
    const auto sizes = x.is_nested() ? std::vector<std::int64_t>() : x.sizes().vec();
    const void* storage = x.has_storage() ? x.storage().data() : nullptr;
    return py::make_tuple(x.scalar_type(), sizes, x.device().str(),
                          reinterpret_cast<std::uintptr_t>(storage), x.storage_offset());
  }

  py::object checker_;
  std::atomic<bool> is_used_ = false;
  std::array<c10::StreamId, fake::kMostFakeDevices> last_stream_{};
};

#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 11
using Guard = fake::FakeGuard;
#else
struct Guard final : fake::FakeGuard {
  void* getStreamNativeHandle(c10::Stream stream) const override {
    return reinterpret_cast<void*>(stream.id());  // NOLINT(performance-no-int-to-ptr)
  }
};
#endif

void refuse_layout(const c10::OperatorHandle& op, torch::jit::Stack* /*stack*/) {
  fake::refuse(op.schema().name() + " on a nested, quantized or compressed sparse tensor");
}

/// A CUDA build has real kernels for these layouts, which must not run.
void refuse_other_layouts() {
  using Key = c10::DispatchKey;
  for (const Key key : {Key::NestedTensorCUDA, Key::QuantizedCUDA, Key::SparseCsrCUDA}) {
    fake::for_each_operator([&](const c10::OperatorHandle& op) {
      // TransformerEncoder nests a padded batch for inference.
      if (key == Key::NestedTensorCUDA &&
          fake::is_aten(op.schema(), {"_native_multi_head_attention", "to_padded_tensor",
                                      "_transformer_encoder_layer_fwd"})) {
        return FakeRegistry::replace(
            op, key, FakeRegistry::boxed<&FakeKernels::run_on_cpu<Key::NestedTensorCPU>>());
      }
      const auto cpu = c10::toRuntimePerBackendFunctionalityKey(c10::toFunctionalityKey(key),
                                                                c10::BackendComponent::CPUBit);
      if (op.hasKernelForDispatchKey(key) || op.hasKernelForDispatchKey(cpu)) {
        FakeRegistry::replace(op, key, FakeRegistry::boxed<&refuse_layout>());
      }
    });
  }
}

void install(int devices, py::object checker) {
  fake::install_fake_devices(new CudaFrontend(devices, std::move(checker)), new Guard,
                             new DeviceAllocator);
  Hooks::install();
  torch::profiler::impl::registerCUDAMethods(new ProfilerStubs);
  FakeRegistry::install(/*keeps_kernels=*/false);
  refuse_other_layouts();
  Collective::install();
  // A data loader forks while its other threads are at work.
  const auto unlock = [] { fake::LockedOrder::mutex().unlock(); };
  pthread_atfork([] { fake::LockedOrder::mutex().lock(); }, unlock, unlock);
}

/// Calls `load`, and replaces the CUDA kernels that it has registered.
py::object take_over_after(const py::function& load) {
  std::set<const c10::FunctionSchema*> known;
  const auto is_new = [&](const c10::OperatorHandle& op) {
    return op.hasKernelForDispatchKey(c10::DispatchKey::CUDA) && known.insert(&op.schema()).second;
  };
  fake::for_each_operator(is_new);
  py::object loaded = load();
  fake::for_each_operator([&](const c10::OperatorHandle& op) {
    if (is_new(op)) FakeRegistry::take_over(op);
  });
  return loaded;
}

py::dict memory_stats(int device) {
  const DeviceStats stats = (fake::LockedOrder(), MemoryStats::of(device));
  py::dict all;
  for (const MemoryStats::Counted& each : MemoryStats::kCounted) {
    py::list pools;
    for (const auto& stat : stats.*each.array) {
      pools.append(py::make_tuple(stat.current, stat.peak, stat.allocated, stat.freed));
    }
    all[each.name] = pools;
  }
  return all;
}

void reset_memory_stats(int device, bool peak) {
  using c10::CachingAllocator::Stat;
  const fake::LockedOrder lock;
  MemoryStats::reset(device, peak ? &Stat::reset_peak : &Stat::reset_accumulated);
}

/// cudaHostRegister, or cudaHostUnregister if `bytes` is 0.
void set_pinned(std::uintptr_t address, std::int64_t bytes) {
  const auto* data = reinterpret_cast<const void*>(address);  // NOLINT(performance-no-int-to-ptr)
  const fake::LockedOrder order;
  bytes == 0 ? void(order->free(data)) : order->allocate(data, {nullptr, fake::kHostLane, bytes});
}

void note_host_read(const std::string& op, const at::Tensor& x) {
  if (!fake::is_fake_pinned(x)) return;
  fake::note_use({fake::fake_frontend->origin_of(op), fake::kHostLane, false}, x);
}

}  // namespace
}  // namespace accrue_torch

PYBIND11_MODULE(_accrue_torch, module) {
  using namespace accrue_torch;
  module.attr("DEVICE_BYTES") = kDeviceBytes;
  module.attr("FIRST_GROUP_STREAM") = kFirstGroupStream;
  module.attr("MOST_DEVICES") = fake::kMostFakeDevices;
  module.def("install", &install);
  module.def("take_over_after", &take_over_after);

  module.def("current_stack", &Stacks::current);
  module.def("frames", &Stacks::frames);
  module.def("set_backward_caller", [](std::size_t stack) {
    static_cast<CudaFrontend*>(fake::fake_frontend)->origins.backward_caller = stack;
  });
  module.def("set_pinned", &set_pinned);
  module.def("note_host_read", &note_host_read);

  module.def("get_device", [] { return static_cast<int>(fake::fake_thread.device); });
  module.def("set_device", [](int index) { Guard().setDevice(fake::fake_device(index)); });
  module.def("get_stream", [](int index) { return fake::current_fake_stream(index).id(); });
  module.def("set_stream", [](int index, c10::StreamId id) {
    Guard().setDevice(fake::fake_device(index));
    Guard().exchangeStream(fake::fake_stream(index, id));
  });
  module.def("synchronize",
             [](int index) { Guard().synchronizeDevice(fake::fake_device(index).index()); });
  module.def("default_generator", [](int index) {
    return at::Generator(Hooks().getDefaultGenerator(fake::fake_device(index).index()));
  });

  module.def("memory_stats", &memory_stats);
  module.def("reset_memory_stats", &reset_memory_stats);
  module.def("resize_storage", &FakeKernels::resize_storage);
}
