// What ATen asks of CUDA besides kernels and streams: whether it is there, generators, and pinning.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/CUDAHooksInterface.h>

#include "memory.h"

namespace accrue_torch {

/// Says that it is on a CUDA device, and draws from a CPU generator.
class Generator final : public c10::GeneratorImpl {
 public:
  Generator(c10::Device device, at::Generator drawn_from)
      : GeneratorImpl(device, c10::DispatchKeySet(c10::DispatchKey::CUDA)),
        cpu(std::move(drawn_from)) {}

  void set_current_seed(std::uint64_t seed) override { cpu.set_current_seed(seed); }
  std::uint64_t current_seed() const override { return cpu.current_seed(); }
  std::uint64_t seed() override { return cpu.seed(); }
  void set_state(const c10::TensorImpl& state) override {
    cpu.unsafeGetGeneratorImpl()->set_state(state);
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    return cpu.unsafeGetGeneratorImpl()->get_state();
  }
  // Pickling and copying a generator carry its offset along with its state.
  std::uint64_t get_offset() const override { return 0; }
  void set_offset(std::uint64_t offset) override {
    if (offset != 0) fake::refuse("a generator's Philox offset");
  }

  at::Generator cpu;

 private:
  GeneratorImpl* clone_impl() const override { return new Generator(device_, cpu.clone()); }
};

struct Hooks final : at::CUDAHooksInterface {
  /// ATen keeps the hooks that it first found, and importing torch has made it look. They hold no
  /// data, so ours can take their place in memory.
  static void install() {
    static_assert(sizeof(Hooks) == sizeof(at::CUDAHooksInterface));
    new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;
  }

  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return true; }
  std::string showConfig() const override { return "  - CUDA is simulated by accrue_torch\n"; }

  int getNumGPUs() const override { return fake::fake_frontend->devices; }
  c10::DeviceIndex deviceCount() const override { return fake::FakeGuard().deviceCount(); }
  c10::DeviceIndex getCurrentDevice() const override { return fake::fake_thread.device; }
  c10::DeviceIndex current_device() const override { return fake::fake_thread.device; }
  void deviceSynchronize(c10::DeviceIndex device) const override {
    fake::FakeGuard().synchronizeDevice(device);
  }

  /// Each draws from the CPU's default generator, so that a seed gives the numbers it gives there.
  const at::Generator& getDefaultGenerator(c10::DeviceIndex device) const override {
    static const auto* const all = [] {
      auto* made = new std::vector<at::Generator>;
      for (int i = 0; i < fake::fake_frontend->devices; ++i) {
        made->push_back(at::make_generator<Generator>(fake::fake_device(i),
                                                      at::detail::getDefaultCPUGenerator()));
      }
      return made;
    }();
    return (*all)[fake::fake_device(device).index()];
  }
  at::Generator getNewGenerator(c10::DeviceIndex device) const override {
    return at::make_generator<Generator>(c10::Device(c10::kCUDA, device),
                                         at::detail::createCPUGenerator());
  }

  c10::Allocator* getCUDADeviceAllocator() const override { return c10::GetAllocator(c10::kCUDA); }
  c10::Allocator* getPinnedMemoryAllocator() const override {
    static auto* const allocator = new PinnedAllocator;
    return allocator;
  }
  bool isPinnedPtr(const void* data) const override { return home_of(data) == fake::kHostLane; }
  c10::Device getDeviceFromPtr(void* data) const override {
    return fake::fake_device(home_of(data).value_or(fake::kHostLane).first);
  }

 private:
  static std::optional<fake::Lane> home_of(const void* data) {
    const fake::LockedOrder order;
    const fake::FakeAllocation* allocation = order->allocation_at(data);
    return allocation ? std::optional(allocation->home) : std::nullopt;
  }
};

}  // namespace accrue_torch
