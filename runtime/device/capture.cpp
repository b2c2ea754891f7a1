#include "runtime/device/capture.h"

#include <utility>

#include "runtime/device/caching_allocator.h"

namespace accrue::detail {
namespace {

Platform& platform_to_capture(const char* op, Device device) {
  check_not_captured(op, "another one cannot begin. Capture the two one after the other");
  return Platform::of(op, device);
}

}  // namespace

Capture::Capture(const char* op, Device device)
    : platform_(platform_to_capture(op, device)),
      alone_(platform_.capture_mutex_),
      origin_(current_stream(device)),
      serial_(++platform_.captures_),
      pool_(std::make_shared<CachingAllocator>(&platform_.allocator(device.index()))) {
  current_capture = this;
  try {
    platform_.backend().begin_capture(op, platform_.queue(origin_));
  } catch (...) {
    current_capture = nullptr;
    throw;
  }
  try {
    start_ = platform_.record(origin_);
  } catch (...) {
    finish();
    throw;
  }
}

Capture::~Capture() {
  if (current_capture != this) return;
  try {
    finish();
  } catch (const std::exception&) {
    // The error that ended the capture is the one to report.
  }
}

Graph Capture::finish() {
  const Queue origin = platform_.queue(origin_);
  std::exception_ptr error;
  try {
    for (const Stream each : streams_) platform_.wait_stream(origin_, each);
  } catch (...) {
    error = std::current_exception();
  }
  current_capture = nullptr;
  Graph graph{Ref<Platform>::share(&platform_), pool_, platform_.backend().end_capture(origin)};
  if (error) std::rethrow_exception(error);
  return graph;
}

}  // namespace accrue::detail
