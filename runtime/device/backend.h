// What a kind of device with streams must provide. Everything above this interface, the allocator
// and all ordering logic included, is the same code for every back end.
#pragma once

#include <accrue/stream.h>

#include <cstddef>
#include <string_view>

#include "kernels/api.h"

namespace accrue::detail {

class DeviceMemory;

/// A stream, and the back end's handle for it.
struct Queue {
  Stream stream;
  void* handle;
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
  virtual bool can_access_peer(int device, int peer) const = 0;

  /// Null if the device is full.
  virtual void* allocate(int device, std::size_t bytes) = 0;
  /// Blocks until queued work has finished with the memory.
  virtual void free(int device, void* data) noexcept = 0;

  /// The handle of a stream that is being used for the first time: `external` if it is the host
  /// program's, else the device's default stream for id 0, else a new one that does not wait for
  /// the default stream. Handles live as long as the back end.
  virtual void* open_stream(Stream stream, void* external) = 0;
  /// Events live as long as the back end, and are recorded on streams of their own device only.
  virtual void* create_event(int device) = 0;

  virtual void record(void* event, Queue queue) = 0;
  /// Orders later work after what `event`, of any device, has recorded by now.
  virtual void wait(Queue queue, void* event) = 0;
  virtual bool query(void* event) = 0;
  virtual void synchronize(void* event) = 0;
  virtual void synchronize(Queue queue) = 0;
  virtual void synchronize(int device) = 0;

  /// Queues a kernel. The call's arrays live only until this returns; `op` is a literal.
  virtual void launch(const char* op, kernel::Op kernel, const kernel::Call& call, Queue queue) = 0;
  /// Queues a copy between two devices, or one and the CPU. A CPU source may be changed as soon as
  /// this returns; a CPU target is complete once the stream has been synchronised.
  virtual void transfer(const char* op, const Endpoint& target, const Endpoint& source,
                        std::size_t bytes, Queue queue) = 0;

  // The rest tells a back end that checks programs what the allocator is doing.

  /// Tensor::record_stream. The default defers the memory's reuse, and an override calls it.
  virtual void record_stream(DeviceMemory& memory, Queue queue);
  /// `query`, asked only to learn whether the work before `event` has finished with `data`.
  virtual bool finished_with(void* event, void* /*data*/) { return query(event); }
  /// A block from `allocate` has been given to a new tensor, for use on `queue`. May throw to
  /// refuse it.
  virtual void on_assign(const char* /*op*/, void* /*data*/, Queue /*queue*/) {}
  virtual void on_label(const void* /*data*/, std::size_t /*bytes*/, std::string_view /*label*/) {}
};

}  // namespace accrue::detail
