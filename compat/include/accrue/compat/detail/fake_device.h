// Fake devices as PyTorch sees them: their streams, events and memory.
#pragma once

#include <ATen/core/ivalue.h>
#include <accrue/compat/detail/fake_order.h>
#include <c10/core/Allocator.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>
#include <chrono>
#include <mutex>

namespace accrue::compat::detail {

inline constexpr int kMostFakeDevices = 16;

/// Something that was asked of a stream.
struct FakeCall {
  enum Kind { Record, Wait, Keep, Launch };

  Kind kind;
  c10::Stream stream;
  c10::Stream other;  ///< For a wait, where its event was recorded. Otherwise `stream`.
};

/// What differs between the two users of these devices: fake::Accelerator, which is PrivateUse1,
/// and the accrue_torch package, which is CUDA.
class FakeFrontend {
 public:
  FakeFrontend(c10::DeviceType device_type, int device_count)
      : type(device_type), devices(device_count) {}
  virtual ~FakeFrontend() = default;

  // These are called without the lock.
  virtual FakeOriginPtr origin_of(const std::string& op) = 0;
  virtual void on_race(const FakeRace& race, const at::Tensor& used) = 0;
  virtual void on_unsupported(const std::string& /*feature*/) {}
  virtual void on_pinned_copy() {}
  virtual void replace_by_cpu_generator(c10::IValue& /*argument*/, c10::Device /*device*/) {}

  // These are called with it.
  virtual c10::StreamId next_stream_id(c10::DeviceIndex device) = 0;
  virtual void on_call(const FakeCall& /*call*/) {}
  virtual void on_allocate(const FakeAllocation& /*allocation*/) {}
  virtual void on_free(const FakeAllocation& allocation, const std::optional<FakeUse>& early) = 0;

  const c10::DeviceType type;
  const int devices;
};

/// Set once, and never destroyed.
inline FakeFrontend* fake_frontend = nullptr;

[[noreturn]] inline void refuse(const std::string& feature) {
  fake_frontend->on_unsupported(feature);
  C10_THROW_ERROR(NotImplementedError, "fake accelerator: cannot check " + feature + ".");
}

/// Holds the lock while it lives. The state is never destroyed, since PyTorch's threads outlive
/// main.
class LockedOrder {
 public:
  FakeOrder& operator*() const { return state().order; }
  FakeOrder* operator->() const { return &state().order; }
  static std::mutex& mutex() { return state().mutex; }

 private:
  struct State {
    std::mutex mutex;
    FakeOrder order;
  };
  static State& state() {
    static auto* const shared = new State;
    return *shared;
  }

  std::lock_guard<std::mutex> lock_{mutex()};
};

struct FakeThread {
  c10::DeviceIndex device = 0;
  std::array<c10::StreamId, kMostFakeDevices> streams{};
};
inline thread_local FakeThread fake_thread;

inline c10::Device fake_device(int index) {
  TORCH_CHECK(index >= -1 && index < fake_frontend->devices, "fake accelerator: Invalid device id ",
              index, ": there are ", fake_frontend->devices, " devices.");
  return {fake_frontend->type,
          index < 0 ? fake_thread.device : static_cast<c10::DeviceIndex>(index)};
}

inline c10::Stream fake_stream(int index, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, fake_device(index), id);
}

inline c10::Stream current_fake_stream(int index) {
  return fake_stream(index, fake_thread.streams[fake_device(index).index()]);
}

inline Lane lane_of(c10::Stream stream) { return {stream.device_index(), stream.id()}; }

/// Makes later work on `waiter` wait for all that is now queued on `other`.
inline void order_after(c10::Stream waiter, c10::Stream other) {
  const LockedOrder order;
  order->wait(lane_of(waiter), order->now(lane_of(other)));
}

/// CPU memory that the checker watches for as long as this lives.
class FakeMemory {
 public:
  /// The result is on the device of `allocation.home`, or pinned if that is the host.
  static c10::DataPtr adopt(c10::DataPtr memory, const FakeAllocation& allocation) {
    const c10::Device device =
        allocation.home == kHostLane ? c10::Device(c10::kCPU) : fake_device(allocation.home.first);
    if (allocation.bytes == 0) return {nullptr, device};
    void* const data = memory.get();
    const LockedOrder order;
    order->allocate(data, allocation);
    fake_frontend->on_allocate(allocation);
    return {data, new FakeMemory(std::move(memory), allocation), &destroy, device};
  }

  static c10::DataPtr allocate(std::size_t bytes, Lane home) {
    const auto origin = home == kHostLane ? nullptr : fake_frontend->origin_of("an allocation");
    return adopt(c10::GetCPUAllocator()->allocate(bytes),
                 {origin, home, static_cast<std::int64_t>(bytes)});
  }

 private:
  FakeMemory(c10::DataPtr memory, FakeAllocation allocation)
      : memory_(std::move(memory)), allocation_(std::move(allocation)) {}

  static void destroy(void* context) {
    const std::unique_ptr<FakeMemory> self(static_cast<FakeMemory*>(context));
    const LockedOrder order;
    fake_frontend->on_free(self->allocation_, order->free(self->memory_.get()));
  }

  c10::DataPtr memory_;
  FakeAllocation allocation_;
};

// Some members override only in some releases, and compilers that see `override` on one member want
// it on all. So these classes have it on none.
// NOLINTBEGIN(modernize-use-override)

struct FakeGuard : c10::impl::DeviceGuardImplInterface {
  /// Where it is not, a bad device's index can be an error.
  static constexpr bool kStreamsAreNoexcept =
      noexcept(std::declval<DeviceGuardImplInterface&>().getStream(std::declval<c10::Device>()));

  struct Event {
    c10::Stream stream;
    FakeOrder::Clock mark;
    std::chrono::steady_clock::time_point time;
  };

  c10::DeviceType type() const { return fake_frontend->type; }
  c10::DeviceIndex deviceCount() const noexcept {
    return static_cast<c10::DeviceIndex>(fake_frontend->devices);
  }
  c10::Device getDevice() const { return fake_device(-1); }
  void setDevice(c10::Device device) const {
    fake_thread.device = fake_device(device.index()).index();
  }
  void uncheckedSetDevice(c10::Device device) const noexcept {
    fake_thread.device = device.index();
  }

  c10::Device exchangeDevice(c10::Device device) const {
    const c10::Device old = getDevice();
    setDevice(device);
    return old;
  }

  c10::Stream getStream(c10::Device device) const noexcept(kStreamsAreNoexcept) {
    return current_fake_stream(device.index());
  }
  c10::Stream getDefaultStream(c10::Device device) const { return fake_stream(device.index(), 0); }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const {
    const c10::DeviceIndex index = fake_device(device.index()).index();
    const LockedOrder order;
    return fake_stream(index, fake_frontend->next_stream_id(index));
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*high_priority*/) const {
    return getNewStream(device, 0);
  }

  c10::Stream exchangeStream(c10::Stream stream) const noexcept(kStreamsAreNoexcept) {
    const c10::Stream old = getStream(stream.device());
    fake_thread.streams[old.device_index()] = stream.id();
    return old;
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex device,
              c10::EventFlag /*flag*/) const {
    const LockedOrder order;
    destroyEvent(*event, device);
    *event = new Event{stream, order->now(lane_of(stream)), std::chrono::steady_clock::now()};
    fake_frontend->on_call({FakeCall::Record, stream, stream});
  }

  void block(void* event, const c10::Stream& stream) const {
    if (!event) return;
    const LockedOrder order;
    order->wait(lane_of(stream), static_cast<Event*>(event)->mark);
    fake_frontend->on_call({FakeCall::Wait, stream, static_cast<Event*>(event)->stream});
  }

  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept {
    delete static_cast<Event*>(event);
  }

  double elapsedTime(void* start, void* end, c10::DeviceIndex /*device*/) const {
    const auto elapsed = static_cast<Event*>(end)->time - static_cast<Event*>(start)->time;
    return std::chrono::duration<double, std::milli>(elapsed).count();
  }

  void synchronizeEvent(void* event) const {
    const LockedOrder order;
    if (event) order->wait_on_host(static_cast<Event*>(event)->mark);
  }

  void synchronizeStream(const c10::Stream& stream) const {
    const LockedOrder order;
    order->wait_on_host(order->now(lane_of(stream)));
  }

  void synchronizeDevice(c10::DeviceIndex device) const {
    LockedOrder()->wait_for_device(fake_device(device).index());
  }

  // Work is always done by now, and a program that learns so may rely on it.
  bool queryEvent(void* event) const { return synchronizeEvent(event), true; }
  bool queryStream(const c10::Stream& stream) const { return synchronizeStream(stream), true; }

  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const {
    const LockedOrder order;
    order->keep(data.get(), lane_of(stream));
    fake_frontend->on_call({FakeCall::Keep, stream, stream});
  }
};

/// Allocator::allocate is const in the older releases only.
template <class Base, class = void>
struct FakeAllocator : Base {
  c10::DataPtr allocate(std::size_t bytes) {
    return FakeMemory::allocate(bytes, lane_of(current_fake_stream(-1)));
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const {
    std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(to));
  }
};

template <class Base>
struct FakeAllocator<Base, decltype(void(std::declval<const Base&>().allocate(0)))> : Base {
  c10::DataPtr allocate(std::size_t bytes) const {
    return FakeMemory::allocate(bytes, lane_of(current_fake_stream(-1)));
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const {
    std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(to));
  }
};

// NOLINTEND(modernize-use-override)

/// Nothing that is registered here is ever destroyed.
inline void install_fake_devices(FakeFrontend* frontend, FakeGuard* guard,
                                 c10::Allocator* allocator) {
  fake_frontend = frontend;
  c10::impl::DeviceGuardImplRegistrar(frontend->type, guard);
  c10::SetAllocator(frontend->type, allocator, /*priority=*/255);
}

}  // namespace accrue::compat::detail
