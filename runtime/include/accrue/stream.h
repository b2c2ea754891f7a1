// Streams, events and guards, for every kind of device. On the CPU work runs immediately, so they
// do nothing there.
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

/// A queue of work on one device, like a CUDA stream. Work on one stream runs in order; work on
/// different streams is unordered unless one waits for the other. A Stream is a cheap handle that
/// owns nothing.
class Stream {
 public:
  /// The CPU's stream.
  constexpr Stream() = default;
  /// Takes the next stream from the device's pool of 64. The pool is used round-robin, so the 65th
  /// call returns the same stream as the first.
  explicit Stream(Device device);
  /// Wraps a stream that you created, such as a `cudaStream_t`. You still own it, and must keep it
  /// alive for as long as accrue uses it.
  static Stream external(void* handle, Device device);

  Device device() const { return device_; }
  /// A number that is unique among the device's streams. The default stream's is 0.
  int id() const { return id_; }
  /// The native handle for launching your own kernels: a `cudaStream_t` on CUDA, and null on the
  /// CPU. Inside `Accumulator::capture` it returns a different handle, whose work is recorded, so
  /// ask for it there and do not reuse an earlier one.
  void* handle() const;

  /// Makes later work on this stream wait for the event's latest `record`. The host does not block.
  void wait_event(const Event& event) const;
  /// Makes later work on this stream wait for all work that is now queued on `other`. The host does
  /// not block.
  void wait_stream(Stream other) const;
  /// Blocks the host until the queued work is done. Throws Error if that work failed.
  void synchronize() const;
  /// Returns whether the queued work is done, without blocking.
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
/// The stream on which this thread's operations on `device` run: the default stream, unless a
/// StreamGuard has set another.
Stream current_stream(Device device);

/// A point in a stream's queue, like a CUDA event. An event that was never recorded counts as
/// complete.
class Event {
 public:
  Event();
  Event(Event&&) noexcept;
  Event& operator=(Event&&) noexcept;
  ~Event();

  /// Moves the event to the end of the work that is now queued on `stream`. Earlier calls of
  /// `wait_event` are not affected.
  void record(Stream stream);
  bool is_recorded() const { return state_ != nullptr; }
  /// Returns whether the work before the event is done, without blocking.
  bool query() const;
  /// Blocks the host until the work before the event is done.
  void synchronize() const;

 private:
  friend class Stream;

  std::unique_ptr<detail::EventState> state_;
};

/// Makes a device this thread's current device, until the guard is destroyed. This changes only
/// accrue's current device: call `cudaSetDevice` before you launch your own kernels.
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

/// Makes a stream and its device current on this thread, until the guard is destroyed. Like
/// DeviceGuard, it does not change CUDA's own current device.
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
