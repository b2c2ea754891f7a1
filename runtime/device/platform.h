// A back end in use: its streams, its events, and what is known of their order.
#pragma once

#include <accrue/detail/ref.h>
#include <accrue/detail/small_vector.h>
#include <accrue/stream.h>

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "runtime/core/mutex.h"
#include "runtime/core/vector_clock.h"
#include "runtime/device/access_checker.h"

namespace accrue::detail {

class CachingAllocator;
class Capture;
class DeviceMemory;
class Platform;

/// A pooled event, and the work that it stands after.
struct Marker {
  void* handle;
  int device;
  Stream stream;
  VectorClock clock;
  std::int64_t traced_at = 0;
  std::uint64_t capture = 0;  ///< The serial number of the one in which it was recorded, or 0.
};

/// Returns its marker to the pool when it dies.
struct ReturnMarker {
  void operator()(Marker* marker) const noexcept;
  Platform* platform;
};
using MarkerPtr = std::unique_ptr<Marker, ReturnMarker>;

/// Some of a storage's bytes.
struct MemoryRange {
  DeviceMemory* memory;
  const std::byte* begin;
  const std::byte* end;
};

/// Tensors and events share ownership of their platform, so that one which outlives it can still be
/// freed, and can be told from those of its successor.
///
/// The clocks count only the waits made through this class, and no host synchronisation: they may
/// call ordered work unordered, but never the reverse.
class Platform : public Counted {
 public:
  /// Makes `backend` serve its type until `retire`. It is an error if another one does.
  static Ref<Platform> install(const char* op, DeviceType type, std::unique_ptr<Backend> backend);
  void retire() noexcept;
  static void destroy(Platform* platform) noexcept { delete platform; }

  /// Null if no back end serves the type now.
  static Platform* installed(DeviceType type);
  /// The same, after loading one if there was none.
  static Platform* find(DeviceType type);
  /// The platform of a device that exists and can be used. Its index is filled in if it had none.
  static Platform& of(const char* op, Device& device);
  /// The platform of a stream that has not outlived it.
  static Platform& of(const char* op, Stream stream);
  /// It is an error if this platform has been retired. `what` is the thing that belongs to it.
  void check_live(const char* op, const char* what) const;

  Backend& backend() { return *backend_; }
  /// Null unless the back end checks programs.
  AccessChecker* checker() { return backend_->checker(); }
  CachingAllocator& allocator(int device) { return *devices_[device].allocator; }
  int device_count() const { return static_cast<int>(devices_.size()); }
  const DeviceProperties& properties(int device) const { return devices_[device].properties; }

  bool owns(Stream stream) const { return stream.epoch_ == epoch_; }
  Stream default_stream(int device) const { return make_stream(device, 0); }
  Stream next_stream(int device);
  Stream external_stream(int device, void* handle);
  Queue queue(Stream stream);

  MarkerPtr record(Stream stream) { return record(stream, false); }
  /// For a stream that used some memory, and that the program may have destroyed since.
  MarkerPtr record_past(Stream stream);
  void wait(Stream stream, const Marker& marker);
  /// Does nothing if they are the same.
  void wait_stream(Stream stream, Stream other);

  /// Notes that work which uses `ranges` has just been queued on `stream`.
  void note_work(Stream stream, std::span<const MemoryRange> ranges = {});
  /// Whether `stream` is ordered after all the work noted on `other`.
  bool follows(Stream stream, Stream other);
  bool follows(Stream stream, const Marker& marker);
  /// The streams with a use of `range` that `stream` is not ordered after.
  SmallVector<Stream, 2> unordered_users(Stream stream, MemoryRange range);

 private:
  friend class Capture;
  friend struct ReturnMarker;

  struct Timeline {
    Queue queue;
    std::size_t index;
    VectorClock clock;
    Timeline* twin = nullptr;   // It stands for this one in captures.
    std::uint64_t capture = 0;  // In a twin, the latest that it joined.
  };
  struct PerDevice {
    DeviceProperties properties;
    std::vector<Timeline*> streams;  // By id. Null until first used.
    int handed_out = 0;
    std::vector<std::unique_ptr<Marker>> markers;
    std::vector<Marker*> idle_markers;
    std::unique_ptr<CachingAllocator> allocator;
  };

  Platform(DeviceType type, std::unique_ptr<Backend> backend);
  ~Platform();

  Stream make_stream(int device, int id) const;
  Timeline& add_timeline(Queue queue);
  Timeline& real_timeline(Stream stream);
  /// Inside a capture, that of the stream's twin.
  Timeline& timeline(Stream stream);
  Marker& idle_marker(const Timeline& line);
  MarkerPtr record(Stream stream, bool is_past);

  const DeviceType type_;
  const std::uint32_t epoch_;
  std::unique_ptr<Backend> backend_;
  Mutex mutex_;
  std::deque<Timeline> timelines_;
  std::vector<PerDevice> devices_;
  Mutex capture_mutex_;  // Held for the whole of a capture.
  std::uint64_t captures_ = 0;
};

/// It is an error unless `index` is one of `count` devices.
void check_device_index(const char* op, DeviceType type, int index, int count);

}  // namespace accrue::detail
