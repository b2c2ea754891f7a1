// Streams, events and guards. On the CPU, where work runs at once, they do nothing.
#pragma once

#include <accrue/device.h>

#include <cstdint>
#include <iosfwd>
#include <memory>

namespace accrue {

class Event;

namespace detail {
class Platform;
class CurrentStreams;
struct EventState;
}  // namespace detail

/// A queue of work on one device. Work in one stream runs in order; work in different streams is
/// unordered unless one waits for the other. This is a plain value, and owns nothing.
class Stream {
 public:
  /// The CPU's stream.
  constexpr Stream() = default;
  /// A new stream. A device has 64 of these, and hands them out in turn.
  explicit Stream(Device device);
  /// One of the host program's own streams, which must outlive its use here.
  static Stream external(void* handle, Device device);

  Device device() const { return device_; }
  /// Tells a device's streams apart. The default stream is 0.
  int id() const { return id_; }
  /// The back end's own handle. Inside Accumulator::capture it is another, whose work is recorded.
  void* handle() const;

  /// Makes later work on this stream wait for what `event` last recorded. The host does not block.
  void wait_event(const Event& event) const;
  /// Makes later work on this stream wait for all that is now queued on `other`.
  void wait_stream(Stream other) const;
  /// Blocks until the queued work is done, and raises any error that it met.
  void synchronize() const;
  /// Whether the queued work is done.
  bool query() const;

  friend bool operator==(Stream, Stream) = default;

 private:
  friend class detail::Platform;

  Device device_ = kCPU;
  std::int32_t id_ = 0;
  std::uint32_t epoch_ = 0;  // Tells the platforms that come and go under one device type apart.
};

std::ostream& operator<<(std::ostream& out, Stream stream);

Stream default_stream(Device device);
/// Where this thread's work on `device` goes: the default stream, unless a StreamGuard says so.
Stream current_stream(Device device);

/// A point in a stream's queue. One that was never recorded counts as reached.
class Event {
 public:
  Event();
  Event(Event&&) noexcept;
  Event& operator=(Event&&) noexcept;
  ~Event();

  /// Marks the end of what is now queued on `stream`. Waits already made keep their earlier mark.
  void record(Stream stream);
  bool is_recorded() const { return state_ != nullptr; }
  /// Whether the work before the mark is done.
  bool query() const;
  /// Blocks until it is.
  void synchronize() const;

 private:
  friend class Stream;

  std::unique_ptr<detail::EventState> state_;
};

/// Makes a device current on this thread while it lives.
class DeviceGuard {
 public:
  explicit DeviceGuard(Device device);
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  friend int current_device(DeviceType type);
  friend class detail::CurrentStreams;

  Device device_;
  mutable const DeviceGuard* outer_;
};

/// Makes a stream, and its device, current on this thread while it lives.
class StreamGuard {
 public:
  explicit StreamGuard(Stream stream);
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;
  ~StreamGuard();

 private:
  friend Stream current_stream(Device device);
  friend class detail::CurrentStreams;

  Stream stream_;
  DeviceGuard device_;
  mutable const StreamGuard* outer_;
};

}  // namespace accrue
