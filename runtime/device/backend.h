// What a kind of device with streams must provide. Everything above this interface, the allocator
// and all ordering logic included, is the same code for every back end.
#pragma once

#include <accrue/stream.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include <accrue/values.h>
#include "kernels/api.h"

namespace accrue::detail {

class AccessChecker;

/// Streams are plain values that nobody frees, so a device has a fixed number. Ids above these
/// belong to external streams.
inline constexpr int kPooledStreams = 64;

inline bool is_external(Stream stream) { return stream.id() > kPooledStreams; }

/// A stream on which memory has been used.
struct Keep {
  Stream stream;
  bool by_program;  ///< The program named it, and may have queued work of its own there.
};

/// A device's cache of memory, from which a launch may take scratch space.
class BlockCache {
 public:
  /// When the device is full, returns the cache to it and tries again before it throws.
  virtual void* allocate(const char* op, std::size_t bytes, Stream stream) = 0;
  virtual void free(void* data, ArrayRef<Keep> kept_on) noexcept = 0;

 protected:
  ~BlockCache() = default;
};

/// A stream, and the back end's handle for it.
struct Queue {
  Stream stream;
  void* handle;
  BlockCache* cache;
  bool is_captured = false;  ///< The handle is from open_capture_stream.
};

/// Captured work.
class GraphLauncher {
 public:
  /// Launches that are queued still run.
  virtual ~GraphLauncher() = default;
  /// Queues all of it, on a stream of the device that it was captured on.
  virtual void launch(const char* op, Queue queue) = 0;
};

/// One side of a transfer: `bytes` consecutive bytes from `memory.data` on.
struct Endpoint {
  kernel::Operand memory;
  Device device;
};

/// Any thread may call any function at any time. Failures are Errors, and a function that fails has
/// queued nothing. Device indices have been checked. Errors of queued work, such as a bad index,
/// are raised by the next function that blocks.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual int device_count() const = 0;
  /// Starts nothing on the device.
  virtual DeviceProperties properties(int device) const = 0;
  virtual bool can_access_peer(int device, int peer) const = 0;

  /// Null if the device is full.
  virtual void* allocate(int device, std::size_t bytes) = 0;
  /// Blocks until queued work has finished with the memory. If the host program's own capture does
  /// not allow that now, the memory is freed by a later call of this or of `free_postponed`.
  virtual void free(int device, void* data) noexcept = 0;
  virtual void free_postponed(int /*device*/) noexcept {}
  /// It is an error if memory cannot be found for this stream now. Asked when the cache has none.
  virtual void check_stream(const char* /*op*/, Queue /*queue*/) {}
  /// It is an error if the device cannot use this memory, which the program is about to wrap.
  virtual void check_foreign(const char* /*op*/, int /*device*/, const void* /*data*/) {}
  /// A tensor over foreign memory has died. Calls `deleter`, if there is one, as `free` would.
  virtual void release_foreign(int device, const void* data, std::size_t bytes,
                               std::function<void()> deleter) noexcept = 0;

  /// Whether the host program's handle names a device's default stream.
  virtual bool is_default_stream(void* handle) const { return handle == nullptr; }
  /// The handle of a stream that is being used for the first time: the device's default stream for
  /// id 0, else a new one that does not wait for the default stream. These live as long as the back
  /// end. For a stream of the host program's it is `external`, and is asked each time that the
  /// program gives it, since the stream behind a handle may be a new one.
  virtual void* open_stream(Stream stream, void* external) = 0;
  /// Events live as long as the back end, and are recorded on streams of their own device only.
  virtual void* create_event(int device) = 0;

  virtual void record(void* event, Queue queue) = 0;
  /// The same, but it need only cover the work that this back end has queued. It serves for an
  /// external stream that the host program may have destroyed.
  virtual void record_past(void* event, Queue queue) { record(event, queue); }
  /// Orders later work after what `event`, of any device, has recorded by now.
  virtual void wait(Queue queue, void* event) = 0;
  virtual bool query(void* event) = 0;
  /// Whether all queued work is done. The cache asks, and it orders nothing for the program.
  virtual bool is_idle(Queue queue) = 0;
  virtual void synchronize(void* event) = 0;
  virtual void synchronize(Queue queue) = 0;
  virtual void synchronize(int device) = 0;

  /// Queues a kernel. The call's arrays live only until this returns; `op` is a literal.
  virtual void launch(const char* op, kernel::Op kernel, const kernel::Call& call, Queue queue) = 0;
  /// Queues a program's own code, which works on the memory in `uses` as the host would.
  virtual void launch_host_code(std::string_view op, const kernel::Call& uses,
                                std::function<void()> code, Queue queue) = 0;
  /// Queues a copy between two devices, or one and the CPU. A CPU source may be changed as soon as
  /// this returns; a CPU target is complete once the stream has been synchronised.
  virtual void transfer(const char* op, const Endpoint& target, const Endpoint& source,
                        std::size_t bytes, Queue queue) = 0;

  /// A handle that takes the place of `stream` in captures, and is used for nothing else.
  virtual void* open_capture_stream(Stream stream) = 0;
  /// From now on, launches, records and waits on captured queues are kept and not run. Another such
  /// queue joins by waiting for the origin, which waits for it in turn before the end. There is one
  /// capture at a time, on one thread.
  virtual void begin_capture(const char* op, Queue origin) = 0;
  /// The capture is over even if this throws.
  virtual std::unique_ptr<GraphLauncher> end_capture(Queue origin) = 0;

  /// Calls a library that works on the thread's current device, such as NCCL.
  virtual void with_device(const char* /*op*/, int /*device*/, const std::function<void()>& call) {
    call();
  }

  /// Null unless the back end checks programs.
  virtual AccessChecker* checker() { return nullptr; }
};

}  // namespace accrue::detail
