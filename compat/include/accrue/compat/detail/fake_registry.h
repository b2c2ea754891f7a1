// Chooses one of the fake devices' kernels for each of PyTorch's operators, and registers it.
#pragma once

#include <accrue/compat/detail/fake_kernels.h>
#include <torch/library.h>

namespace accrue::compat::detail {

class FakeRegistry {
 public:
  /// The registrations last until the process ends. An operator that already has a kernel for this
  /// kind of device keeps it if `keeps_kernels`.
  static void install(bool keeps_kernels) {
    const auto dense = key_for(c10::kStrided);
    library("_", dense).fallback(boxed<&FakeKernels::run_on_cpu<c10::DispatchKey::CPU>>());
    for_each_operator([&](const c10::OperatorHandle& op) {
      // A collective picks its back end by the dispatch key, so it must keep its own kernels.
      const bool keeps = keeps_kernels || is_collective(op.schema());
      if (op.hasKernelForDispatchKey(dense) ? !keeps : is_aten(op.schema())) take_over(op);
    });
    torch::Library& aten = library("aten", dense);
    const Unwarned overriding;
    aten.impl("copy_", &FakeKernels::copy);
    aten.impl("record_stream", &FakeKernels::record_stream);
    aten.impl("set_", &FakeKernels::set_empty);
  }

  /// Gives `op` the fake devices' kernels, in place of any that it has for their kind of device.
  static void take_over(const c10::OperatorHandle& op) {
    using Key = c10::DispatchKey;
    const c10::FunctionSchema& schema = op.schema();
    const Key dense = key_for(c10::kStrided);
    if (is_foreach(schema)) {
      replace(op, dense, boxed<&FakeKernels::run_foreach>());
    } else if (is_aten(schema, {"resize_"})) {
      replace(op, dense, boxed<&FakeKernels::run_resize>());
    } else if (op.hasKernelForDispatchKey(Key::CPU) || picks_a_library(schema)) {
      replace(op, dense,
              is_metadata_only(schema) ? boxed<&FakeKernels::run_as_is<Key::CPU>>()
                                       : boxed<&FakeKernels::run_on_cpu<Key::CPU>>());
    } else if (op.hasKernelForDispatchKey(dense)) {
      replace(op, dense,
              is_composite(op) ? boxed<&FakeKernels::run_as_is<Key::CPU>>()
                               : boxed<&FakeKernels::refuse_operator>());
    }

    const Key sparse = key_for(c10::kSparse);
    if (op.hasKernelForDispatchKey(Key::SparseCPU)) {
      replace(op, sparse,
              is_metadata_only(schema) || is_portable_for_sparse(schema)
                  ? boxed<&FakeKernels::run_as_is<Key::SparseCPU>>()
                  : boxed<&FakeKernels::run_on_cpu<Key::SparseCPU>>());
    } else if (op.hasKernelForDispatchKey(sparse)) {
      replace(op, sparse, boxed<&FakeKernels::refuse_operator>());
    }
  }

  static void replace(const c10::OperatorHandle& op, c10::DispatchKey key,
                      torch::CppFunction kernel) {
    const std::string name = c10::toString(op.operator_name());
    const Unwarned overriding;
    library(name.substr(0, name.find(':')), key).impl(name.c_str(), std::move(kernel));
  }

  template <void (*kKernel)(const c10::OperatorHandle&, torch::jit::Stack*)>
  static torch::CppFunction boxed() {
    return torch::CppFunction::makeFromBoxedFunction<kKernel>();
  }

 private:
  /// Hides PyTorch's warning that a kernel has been replaced.
  struct Unwarned : c10::WarningHandler {
    void process(const c10::Warning& /*warning*/) override {}
    c10::WarningUtils::WarningHandlerGuard guard{this};
  };

  static c10::DispatchKey key_for(c10::Layout layout) {
    return c10::computeDispatchKey(at::kFloat, layout, fake_device(0));
  }

  static bool is_composite(const c10::OperatorHandle& op) {
    return op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) ||
           op.hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd) ||
           op.hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutogradNonFunctional);
  }

  static torch::Library& library(const std::string& space, c10::DispatchKey key) {
    static auto* const all = new std::map<std::pair<std::string, c10::DispatchKey>, torch::Library>;
    return all->try_emplace({space, key}, torch::Library::IMPL, space, key, __FILE__, __LINE__)
        .first->second;
  }
};

}  // namespace accrue::compat::detail
