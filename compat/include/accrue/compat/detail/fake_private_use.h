// The fake devices as PyTorch's PrivateUse1 device, with findings kept as sentences.
#pragma once

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <accrue/compat/detail/fake_registry.h>

namespace accrue::compat::detail {

/// Guarded by LockedOrder.
struct FakeLog {
  std::vector<std::string> races;
  std::vector<std::string> early_frees;
  std::vector<FakeCall> calls;
  bool in_use = false;
};

inline FakeLog& fake_log() {
  static auto* const log = new FakeLog;
  return *log;
}

/// The calls since the last time that this was asked.
inline std::vector<FakeCall> take_fake_calls() {
  const LockedOrder lock;
  return std::exchange(fake_log().calls, {});
}

class PrivateUseFrontend final : public FakeFrontend {
 public:
  static bool install() {
    c10::register_privateuse1_backend("fake");
    install_fake_devices(new PrivateUseFrontend, new FakeGuard, new FakeAllocator<c10::Allocator>);
    at::RegisterPrivateUse1HooksInterface(new Hooks);
    FakeRegistry::install(/*keeps_kernels=*/true);
    return true;
  }

  FakeOriginPtr origin_of(const std::string& op) override {
    return std::make_shared<FakeOrigin>(FakeOrigin{op});
  }

  void on_race(const FakeRace& race, const at::Tensor& /*used*/) override {
    if (race.is_reuse) return;  // on_free has said so already.
    const LockedOrder lock;
    fake_log().races.push_back(race.later.origin->op + what(race.later) + " what " +
                               race.earlier.origin->op + what(race.earlier) +
                               ", without waiting for it.");
  }

  c10::StreamId next_stream_id(c10::DeviceIndex /*device*/) override { return ++last_stream_; }
  void on_call(const FakeCall& call) override { fake_log().calls.push_back(call); }

  void on_free(const FakeAllocation& allocation, const std::optional<FakeUse>& early) override {
    if (!early) return;
    fake_log().early_frees.push_back("a tensor was freed for " + name(allocation.home) + " while " +
                                     early->origin->op + " may be using it on " +
                                     name(early->lane) + ". Call record_stream.");
  }

 private:
  // These override only in some releases.
  // NOLINTBEGIN(modernize-use-override)
  struct Hooks final : at::PrivateUse1HooksInterface {
    bool hasPrimaryContext(c10::DeviceIndex /*device*/) const { return true; }
    bool isBuilt() const { return true; }
    bool isAvailable() const { return true; }
  };
  // NOLINTEND(modernize-use-override)

  PrivateUseFrontend() : FakeFrontend(c10::DeviceType::PrivateUse1, 4) {}

  static std::string name(Lane lane) {
    return "stream " + std::to_string(lane.second) + " of device " + std::to_string(lane.first);
  }

  static std::string what(const FakeUse& use) {
    return (use.writes ? " writes on " : " reads on ") + name(use.lane);
  }

  c10::StreamId last_stream_ = 0;
};

}  // namespace accrue::compat::detail
