// The public Stream and Event.
#include <accrue/stream.h>

#include "runtime/core/check.h"
#include "runtime/core/pool.h"
#include "runtime/device/capture.h"

namespace accrue {

using detail::Platform;

struct detail::EventState : Pooled {
  Platform& live_platform(const char* op) const {
    platform->check_live(op, "event");
    return *platform;
  }

  /// For the host to wait for, or ask about.
  Backend& backend_for_host(const char* op) const {
    check_host_may_wait(op);
    ACCRUE_CHECK(marker->capture == 0, op,
                 ": the event was recorded inside a capture. Record one after the replay.");
    return live_platform(op).backend();
  }

  Ref<Platform> platform;
  MarkerPtr marker;
};

Stream::Stream(Device device) {
  if (device.is_cpu()) return;
  Platform& platform = Platform::of("Stream", device);
  *this = platform.next_stream(device.index());
}

Stream Stream::external(void* handle, Device device) {
  if (device.is_cpu()) return {};
  Platform& platform = Platform::of("Stream::external", device);
  return platform.external_stream(device.index(), handle);
}

void* Stream::handle() const {
  return device_.is_cpu() ? nullptr : Platform::of("Stream::handle", *this).queue(*this).handle;
}

void Stream::wait_event(const Event& event) const {
  constexpr const char* kOp = "Stream::wait_event";
  if (device_.is_cpu()) return;
  Platform& platform = Platform::of(kOp, *this);
  if (!event.state_) return;
  ACCRUE_CHECK(&event.state_->live_platform(kOp) == &platform, kOp, ": ", *this,
               " cannot wait for an event of ", event.state_->marker->stream,
               ". Synchronise the event on the host.");
  platform.wait(*this, *event.state_->marker);
}

void Stream::wait_stream(Stream other) const {
  Event event;
  if (!device_.is_cpu() && other != *this) event.record(other);
  wait_event(event);
}

void Stream::synchronize() const {
  if (device_.is_cpu()) return;
  detail::check_host_may_wait("Stream::synchronize");
  Platform& platform = Platform::of("Stream::synchronize", *this);
  platform.backend().synchronize(platform.queue(*this));
}

bool Stream::query() const {
  Event event;
  event.record(*this);
  return event.query();
}

std::ostream& operator<<(std::ostream& out, Stream stream) {
  if (stream.device().is_cpu()) return out << "cpu";
  out << stream.device();
  return stream.id() == 0 ? out << " default stream" : out << " stream " << stream.id();
}

Event::Event() = default;
Event::Event(Event&&) noexcept = default;
Event& Event::operator=(Event&&) noexcept = default;
Event::~Event() = default;

void Event::record(Stream stream) {
  if (stream.device().is_cpu()) return state_.reset();
  Platform& platform = Platform::of("Event::record", stream);
  auto state = std::make_unique<detail::EventState>();
  state->platform = detail::Ref<Platform>::share(&platform);
  state->marker = platform.record(stream);
  state_ = std::move(state);
}

bool Event::query() const {
  return !state_ || state_->backend_for_host("Event::query").query(state_->marker->handle);
}

void Event::synchronize() const {
  if (!state_) return;
  state_->backend_for_host("Event::synchronize").synchronize(state_->marker->handle);
}

}  // namespace accrue
