// The fake accelerator's streams, events and memory, as PyTorch's PrivateUse1 device.
#pragma once

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <accrue/compat/detail/fake_order.h>
#include <c10/core/Allocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>
#include <mutex>
#include <new>

namespace accrue::compat::detail {

inline constexpr c10::DeviceType kFakeType = c10::DeviceType::PrivateUse1;
inline constexpr int kFakeDevices = 4;

/// Something that was asked of a stream.
struct FakeCall {
  enum Kind { Record, Wait, Keep, Launch };

  Kind kind;
  c10::Stream stream;
  c10::Stream other;  ///< For a wait, where its event was recorded. Otherwise `stream`.
  std::string op;     ///< For a launch, such as "aten::add".
};

struct FakeState {
  std::recursive_mutex mutex;
  FakeOrder order;
  std::vector<FakeCall> calls;
  c10::StreamId last_stream = 0;
  bool in_use = false;
};

/// Holds the lock while it lives. The state is never destroyed, since PyTorch's threads outlive
/// main.
class LockedFake {
 public:
  FakeState* operator->() const { return &state(); }

 private:
  static FakeState& state() {
    static auto* const shared = new FakeState;
    return *shared;
  }

  std::lock_guard<std::recursive_mutex> lock_{state().mutex};
};

/// The calls since the last time that this was asked.
inline std::vector<FakeCall> take_fake_calls() { return std::exchange(LockedFake()->calls, {}); }

struct FakeThread {
  c10::DeviceIndex device = 0;
  std::array<c10::StreamId, kFakeDevices> streams{};
};
inline thread_local FakeThread fake_thread;

inline c10::Device fake_device(int index) {
  TORCH_CHECK(index >= -1 && index < kFakeDevices, "fake accelerator: Invalid device id ", index,
              ": there are ", kFakeDevices, " devices.");
  return {kFakeType, index < 0 ? fake_thread.device : static_cast<c10::DeviceIndex>(index)};
}

inline c10::Stream fake_stream(int index, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, fake_device(index), id);
}

inline c10::Stream current_fake_stream(int index) {
  return fake_stream(index, fake_thread.streams[fake_device(index).index()]);
}

inline FakeOrder::Lane lane_of(c10::Stream stream) { return {stream.device_index(), stream.id()}; }

// Some members override only in some releases, and compilers that see `override` on one member want
// it on all. So these classes have it on none.
// NOLINTBEGIN(modernize-use-override)

struct FakeGuard final : c10::impl::DeviceGuardImplInterface {
  struct Event {
    c10::Stream stream;
    FakeOrder::Clock mark;
  };

  c10::DeviceType type() const { return kFakeType; }
  c10::DeviceIndex deviceCount() const noexcept { return kFakeDevices; }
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

  c10::Stream getStream(c10::Device device) const noexcept {
    return current_fake_stream(device.index());
  }
  c10::Stream getDefaultStream(c10::Device device) const { return fake_stream(device.index(), 0); }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const {
    return fake_stream(device.index(), ++LockedFake()->last_stream);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*high_priority*/) const {
    return getNewStream(device, 0);
  }

  c10::Stream exchangeStream(c10::Stream stream) const noexcept {
    const c10::Stream old = getStream(stream.device());
    fake_thread.streams[stream.device_index()] = stream.id();
    return old;
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex device,
              c10::EventFlag /*flag*/) const {
    const LockedFake fake;
    destroyEvent(*event, device);
    *event = new Event{stream, fake->order.now(lane_of(stream))};
    fake->calls.push_back({FakeCall::Record, stream, stream, {}});
  }

  void block(void* event, const c10::Stream& stream) const {
    if (!event) return;
    const LockedFake fake;
    fake->order.wait(lane_of(stream), static_cast<Event*>(event)->mark);
    fake->calls.push_back({FakeCall::Wait, stream, static_cast<Event*>(event)->stream, {}});
  }

  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept {
    delete static_cast<Event*>(event);
  }

  void synchronizeEvent(void* event) const {
    if (event) LockedFake()->order.wait_on_host(static_cast<Event*>(event)->mark);
  }

  void synchronizeStream(const c10::Stream& stream) const {
    const LockedFake fake;
    fake->order.wait_on_host(fake->order.now(lane_of(stream)));
  }

  void synchronizeDevice(c10::DeviceIndex device) const {
    LockedFake()->order.wait_for_device(fake_device(device).index());
  }

  bool queryEvent(void* event) const { return synchronizeEvent(event), true; }
  bool queryStream(const c10::Stream& stream) const { return synchronizeStream(stream), true; }

  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const {
    const LockedFake fake;
    fake->order.keep(data.get(), lane_of(stream));
    fake->calls.push_back({FakeCall::Keep, stream, stream, {}});
  }
};

struct FakeHooks final : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const { return true; }
  bool isBuilt() const { return true; }
  bool isAvailable() const { return true; }
};

inline c10::DataPtr allocate_fake(std::size_t bytes) {
  constexpr static std::align_val_t kAlignment{64};
  void* data = ::operator new(bytes, kAlignment);
  LockedFake()->order.allocate(data, lane_of(current_fake_stream(-1)));
  const c10::DeleterFnPtr free = [](void* block) {
    LockedFake()->order.free(block);
    ::operator delete(block, kAlignment);
  };
  return {data, data, free, fake_device(-1)};
}

/// Allocator::allocate is const in the older releases only.
template <class Base, class = void>
struct FakeAllocator final : Base {
  c10::DataPtr allocate(std::size_t bytes) { return allocate_fake(bytes); }
  void copy_data(void* to, const void* from, std::size_t bytes) const {
    std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(to));
  }
};

template <class Base>
struct FakeAllocator<Base, decltype(void(std::declval<const Base&>().allocate(0)))> final : Base {
  c10::DataPtr allocate(std::size_t bytes) const { return allocate_fake(bytes); }
  void copy_data(void* to, const void* from, std::size_t bytes) const {
    std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(to));
  }
};

// NOLINTEND(modernize-use-override)

inline c10::Allocator* fake_allocator() {
  static auto* const allocator = new FakeAllocator<c10::Allocator>;
  return allocator;
}

}  // namespace accrue::compat::detail
