// The devices' allocator and its statistics, and pinned memory.
#pragma once

#include <accrue/compat/detail/fake_kernels.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <torch/version.h>

namespace accrue_torch {

namespace fake = accrue::compat::detail;

using c10::CachingDeviceAllocator::DeviceStats;

inline constexpr std::size_t kDeviceBytes = std::size_t{80} << 30;

/// Counts as PyTorch's allocator would if it cached nothing. Guarded by the checker's lock.
class MemoryStats {
 public:
  static DeviceStats& of(int device) {
    static auto* const all = new std::array<DeviceStats, fake::kMostFakeDevices>;
    return (*all)[fake::fake_device(device).index()];
  }

  static void count(const fake::FakeAllocation& allocation, bool is_free) {
    if (allocation.home == fake::kHostLane) return;
    constexpr std::size_t kGranule = 512;
    const auto requested = static_cast<std::size_t>(allocation.bytes);
    const std::size_t rounded = (requested + kGranule - 1) / kGranule * kGranule;
    using c10::CachingAllocator::StatType;
    const StatType pool = allocation.is_large() ? StatType::LARGE_POOL : StatType::SMALL_POOL;
    const auto change = [&](StatArray& array, std::size_t amount) {
      for (const StatType type : {StatType::AGGREGATE, pool}) {
        auto& stat = array[static_cast<std::size_t>(type)];
        is_free ? stat.decrease(amount) : stat.increase(amount);
      }
    };
    DeviceStats& stats = of(allocation.home.first);
    for (const Counted& each : kCounted) {
      change(stats.*each.array, each.unit == kBlocks  ? 1
                                : each.unit == kBytes ? requested
                                                      : rounded);
    }
  }

  static void reset(int device, void (c10::CachingAllocator::Stat::*how)()) {
    for (const Counted& each : kCounted) {
      for (auto& stat : of(device).*each.array) (stat.*how)();
    }
  }

  using StatArray = c10::CachingAllocator::StatArray;
  enum Unit { kBlocks, kBytes, kRoundedBytes };
  struct Counted {
    const char* name;
    StatArray DeviceStats::*array;
    Unit unit;
  };
  static constexpr Counted kCounted[] = {
      {"allocation", &DeviceStats::allocation, kBlocks},
      {"active", &DeviceStats::active, kBlocks},
      {"segment", &DeviceStats::segment, kBlocks},
      {"requested_bytes", &DeviceStats::requested_bytes, kBytes},
      {"allocated_bytes", &DeviceStats::allocated_bytes, kRoundedBytes},
      {"active_bytes", &DeviceStats::active_bytes, kRoundedBytes},
      {"reserved_bytes", &DeviceStats::reserved_bytes, kRoundedBytes},
  };
};

#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 9
using DeviceAllocator = fake::FakeAllocator<c10::Allocator>;
#else
/// What torch.accelerator's memory functions call. Some members override only in some releases.
// NOLINTBEGIN(modernize-use-override)
struct DeviceAllocator final : fake::FakeAllocator<c10::DeviceAllocator> {
  using Stat = c10::CachingAllocator::Stat;

  bool initialized() { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) {}
  void recordStream(const c10::DataPtr& data, c10::Stream stream) {
    fake::FakeGuard().recordDataPtrOnStream(data, stream);
  }
  DeviceStats getDeviceStats(c10::DeviceIndex device) {
    const fake::LockedOrder lock;
    return MemoryStats::of(device);
  }
  void resetAccumulatedStats(c10::DeviceIndex device) {
    const fake::LockedOrder lock;
    MemoryStats::reset(device, &Stat::reset_accumulated);
  }
  void resetPeakStats(c10::DeviceIndex device) {
    const fake::LockedOrder lock;
    MemoryStats::reset(device, &Stat::reset_peak);
  }
  std::pair<std::size_t, std::size_t> getMemoryInfo(c10::DeviceIndex device) {
    return {kDeviceBytes - getDeviceStats(device).reserved_bytes[0].current, kDeviceBytes};
  }
};
// NOLINTEND(modernize-use-override)
#endif

struct PinnedAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    return fake::FakeMemory::allocate(bytes, fake::kHostLane);
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

/// Checks the CPU's operators that use pinned memory. That slows every operator a little, so it
/// starts with the first copy that they could race with.
class PinnedWatch {
 public:
  static void start() {
    [[maybe_unused]] static const at::CallbackHandle handle = at::addGlobalCallback(
        at::RecordFunctionCallback(&check).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
  }

 private:
  static std::unique_ptr<at::ObserverContext> check(const at::RecordFunction& call) {
    bool has_pinned = false;
    bool has_fake = false;  // Then the device's own kernel does the checking.
    for (const c10::IValue& value : call.inputs()) {
      fake::for_each_tensor(value, [&](const at::Tensor& x) {
        has_pinned |= fake::is_fake_pinned(x);
        has_fake |= fake::is_fake(x);
      });
    }
    const auto name = has_pinned && !has_fake ? call.operator_name() : std::nullopt;
    const auto op = name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
    if (!op || !uses_data(*op)) return nullptr;

    const fake::FakeOriginPtr origin = fake::fake_frontend->origin_of(name->name);
    const fake::InsideKernel inside;
    for (std::size_t i = 0; i < call.inputs().size(); ++i) {
      const bool writes = fake::writes_to(op->schema(), call.inputs(), i);
      fake::for_each_tensor(call.inputs()[i], [&](const at::Tensor& x) {
        if (fake::is_fake_pinned(x)) fake::note_use({origin, fake::kHostLane, writes}, x);
      });
    }
    return nullptr;
  }

  /// Itself, that is. The operators that a composite one calls are seen in their turn.
  static bool uses_data(const c10::OperatorHandle& op) {
    const c10::FunctionSchema& schema = op.schema();
    return fake::is_aten(schema, {"copy_"}) || fake::picks_a_library(schema) ||
           (op.hasKernelForDispatchKey(c10::DispatchKey::CPU) && !fake::is_metadata_only(schema));
  }
};

}  // namespace accrue_torch
