// Recording a thread's work on one device as a graph, to be launched many times.
//
// While a thread captures, each stream that it uses is replaced by a twin, which only records. So
// the program needs no special stream, nodes that are older than the capture work as they are, and
// other threads go on using the real streams. Every twin starts after the capture's beginning and
// is joined at its end. New tensors get their memory from a pool that belongs to the graph.
#pragma once

#include <memory>
#include <vector>

#include "runtime/device/platform.h"

namespace accrue::detail {

/// A finished capture.
struct Graph {
  Ref<Platform> platform;
  std::shared_ptr<CachingAllocator> pool;
  std::unique_ptr<GraphLauncher> launcher;
};

class Capture {
 public:
  /// Begins on this thread. Another thread's capture on the same back end is waited for.
  Capture(const char* op, Device device);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  /// Drops what has been recorded, unless that was finished.
  ~Capture();

  Graph finish();

  Device device() const { return origin_.device(); }
  const std::shared_ptr<CachingAllocator>& pool() const { return pool_; }

 private:
  friend class Platform;

  Platform& platform_;
  const std::lock_guard<Mutex> alone_;
  const Stream origin_;
  const std::uint64_t serial_;
  std::shared_ptr<CachingAllocator> pool_;
  MarkerPtr start_;
  std::vector<Stream> streams_;
};

ACCRUE_THREAD_LOCAL inline Capture* current_capture = nullptr;

/// It is an error if this thread is capturing. `problem` ends with what to do instead.
inline void check_not_captured(const char* op, const char* problem) {
  ACCRUE_CHECK(!current_capture, op, ": inside a capture, ", problem, ".");
}

inline void check_host_may_wait(const char* op) {
  check_not_captured(op,
                     "no work runs, so the host cannot wait for it or read a result. Keep the "
                     "tensor, and read it after a replay");
}

}  // namespace accrue::detail
