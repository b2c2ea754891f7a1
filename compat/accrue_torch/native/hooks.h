// What ATen asks of CUDA besides kernels and streams: whether it is there, generators, pinning,
// and the profiler's events.
#pragma once

#include <ATen/detail/CUDAHooksInterface.h>
#include <torch/csrc/profiler/stubs/base.h>

#include "generator.h"
#include "memory.h"

namespace accrue_torch {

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

  const at::Generator& getDefaultGenerator(c10::DeviceIndex device) const override {
    static const auto* const all = [] {
      auto* made = new std::vector<at::Generator>;
      for (int i = 0; i < fake::fake_frontend->devices; ++i) {
        made->push_back(at::make_generator<Generator>(fake::fake_device(i),
                                                      /*is_default=*/true));
      }
      return made;
    }();
    return (*all)[fake::fake_device(device).index()];
  }
  at::Generator getNewGenerator(c10::DeviceIndex device) const override {
    return at::make_generator<Generator>(c10::Device(c10::kCUDA, device),
                                         /*is_default=*/false);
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

/// The profiler runs, and finds that the devices take no time.
struct ProfilerStubs final : torch::profiler::impl::ProfilerStubs {
  using Event = torch::profiler::impl::ProfilerVoidEventStub;

  bool enabled() const override { return true; }
  void record(c10::DeviceIndex* /*device*/, Event* /*event*/,
              std::int64_t* /*time*/) const override {}
  float elapsed(const Event* /*start*/, const Event* /*end*/) const override { return 0; }
  void mark(const char* /*name*/) const override {}
  void rangePush(const char* /*name*/) const override {}
  void rangePop() const override {}
  void onEachDevice(std::function<void(int)> /*visit*/) const override {}
  void synchronize() const override {}
};

}  // namespace accrue_torch
