#include "runtime/device/platform.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "runtime/core/check.h"
#include "runtime/device/activity.h"
#include "runtime/device/caching_allocator.h"
#include "runtime/device/capture.h"
#include "runtime/device/device_memory.h"
#include "runtime/device/registry.h"
#include "runtime/device/trace_log.h"

namespace accrue::detail {

ACCRUE_SHARED std::array<std::atomic<Platform*>, 3> platforms{};
ACCRUE_SHARED std::atomic<std::uint32_t> last_epoch = 0;

namespace {

std::atomic<Platform*>& slot(DeviceType type) { return platforms[static_cast<int>(type)]; }

constexpr Capability kOldestCapability = {7, 0};

[[noreturn]] void fail_outlived(const char* op, const char* what, DeviceType type) {
  fail({op, ": this ", what, " has outlived the ", type == kSim ? "sim::Machine" : "back end",
        " that made it. Copy results to the CPU while the machine lives."});
}

}  // namespace

void check_device_index(const char* op, DeviceType type, int index, int count) {
  ACCRUE_CHECK(index >= 0 && index < count, op, ": Invalid device id ", index, ": there are ",
               count, " ", type, " devices.",
               count == 0 ? concat({" ", why_no_devices(type)}) : "");
}

void ReturnMarker::operator()(Marker* marker) const noexcept {
  const std::lock_guard lock(platform->mutex_);
  platform->devices_[marker->device].idle_markers.push_back(marker);  // Room was reserved.
}

Platform::Platform(DeviceType type, std::unique_ptr<Backend> backend)
    : type_(type),
      epoch_(++last_epoch),
      backend_(std::move(backend)),
      devices_(backend_->device_count()) {
  for (int i = 0; i < device_count(); ++i) {
    DeviceProperties& properties = devices_[i].properties = backend_->properties(i);
    if (properties.capability < kOldestCapability) {
      properties.refusal = "accrue needs compute capability 7.0 or later";
    }
    devices_[i].streams.resize(kPooledStreams + 1);
    devices_[i].allocator = std::make_unique<CachingAllocator>(*this, Device(type, i));
  }
}

Platform::~Platform() {
  // An allocator may hold the markers of any device.
  for (PerDevice& device : devices_) device.allocator.reset();
}

Ref<Platform> Platform::install(const char* op, DeviceType type, std::unique_ptr<Backend> backend) {
  auto platform = Ref<Platform>::adopt(new Platform(type, std::move(backend)));
  Platform* none = nullptr;
  ACCRUE_CHECK(slot(type).compare_exchange_strong(none, platform.get()), op, ": the ", type,
               " devices already exist. Only one machine can live at a time.");
  return platform;
}

void Platform::retire() noexcept { slot(type_) = nullptr; }

Platform* Platform::installed(DeviceType type) {
  return slot(type).load(std::memory_order_acquire);
}

Platform* Platform::find(DeviceType type) {
  if (!installed(type)) load_backend(type);
  return installed(type);
}

Platform& Platform::of(const char* op, Device& device) {
  Platform* platform = find(device.type());
  if (!device.has_index()) device = Device(device.type(), current_device(device.type()));
  check_device_index(op, device.type(), device.index(), platform ? platform->device_count() : 0);
  const DeviceProperties& card = platform->properties(device.index());
  ACCRUE_CHECK(card.refusal.empty(), op, ": cannot use ", device, ", ", card.name,
               " with compute capability ", card.capability.first, ".", card.capability.second,
               ": ", card.refusal, ".");
  return *platform;
}

Platform& Platform::of(const char* op, Stream stream) {
  Platform* platform = installed(stream.device().type());
  if (!platform || !platform->owns(stream)) fail_outlived(op, "stream", stream.device().type());
  return *platform;
}

void Platform::check_live(const char* op, const char* what) const {
  if (installed(type_) != this) fail_outlived(op, what, type_);
}

Stream Platform::make_stream(int device, int id) const {
  Stream stream;
  stream.device_ = Device(type_, device);
  stream.id_ = id;
  stream.epoch_ = epoch_;
  return stream;
}

Stream Platform::next_stream(int device) {
  const std::lock_guard lock(mutex_);
  int& id = devices_[device].handed_out;
  id = id % kPooledStreams + 1;
  return make_stream(device, id);
}

Stream Platform::external_stream(int device, void* handle) {
  if (backend_->is_default_stream(handle)) return default_stream(device);
  const std::lock_guard lock(mutex_);
  std::vector<Timeline*>& streams = devices_[device].streams;
  for (const Timeline* known : streams) {
    if (!known) continue;
    const Stream stream = known->queue.stream;
    if (known->twin && known->twin->queue.handle == handle) return stream;
    if (known->queue.handle != handle) continue;
    if (is_external(stream)) backend_->open_stream(stream, handle);
    return stream;
  }
  const Stream stream = make_stream(device, static_cast<int>(streams.size()));
  streams.push_back(
      &add_timeline({stream, backend_->open_stream(stream, handle), &allocator(device)}));
  return stream;
}

Platform::Timeline& Platform::add_timeline(Queue queue) {
  return timelines_.emplace_back(Timeline{queue, timelines_.size(), {}});
}

Platform::Timeline& Platform::real_timeline(Stream stream) {
  const int device = stream.device().index();
  Timeline*& known = devices_[device].streams[stream.id()];
  if (!known) {
    known = &add_timeline({stream, backend_->open_stream(stream, nullptr), &allocator(device)});
  }
  return *known;
}

Platform::Timeline& Platform::timeline(Stream stream) {
  Timeline& real = real_timeline(stream);
  Capture* const capture = current_capture;
  if (!capture) return real;
  ACCRUE_CHECK(stream.device() == capture->device(), "capture: it is on ", capture->device(),
               ", but work was given to ", stream.device(), ". Keep a micro-batch on one device.");
  if (!real.twin) {
    real.twin = &add_timeline({stream, backend_->open_capture_stream(stream), nullptr, true});
  }
  Timeline& twin = *real.twin;
  if (twin.capture == capture->serial_) return twin;
  if (capture->start_) {
    backend_->wait(twin.queue, capture->start_->handle);
    twin.clock.join(capture->start_->clock);
  } else {
    // This is the origin. What earlier captures did is of no concern to it.
    for (const Timeline& each : timelines_) {
      if (each.queue.is_captured) twin.clock.join(each.clock);
    }
  }
  capture->streams_.push_back(stream);
  twin.queue.cache = capture->pool_.get();
  twin.capture = capture->serial_;
  return twin;
}

Queue Platform::queue(Stream stream) {
  const std::lock_guard lock(mutex_);
  return timeline(stream).queue;
}

Marker& Platform::idle_marker(const Timeline& line) {
  const Stream stream = line.queue.stream;
  const int index = stream.device().index();
  PerDevice& device = devices_[index];
  if (device.idle_markers.empty()) {
    device.markers.push_back(
        std::make_unique<Marker>(Marker{backend_->create_event(index), index, stream, {}}));
    device.idle_markers.reserve(device.markers.capacity());
    device.idle_markers.push_back(device.markers.back().get());
  }
  // The clock is read before the event is queued, and advanced after work is, so that it never
  // covers work which another thread queues behind the event.
  Marker& idle = *device.idle_markers.back();
  idle.clock = line.clock;
  idle.stream = stream;
  idle.traced_at = trace::is_on() ? trace::now() : 0;
  idle.capture = line.capture;
  device.idle_markers.pop_back();
  return idle;
}

MarkerPtr Platform::record(Stream stream, bool is_past) {
  std::unique_lock lock(mutex_);
  const Timeline& line = timeline(stream);
  Marker& idle = idle_marker(line);
  lock.unlock();
  MarkerPtr marker(&idle, {this});
  is_past ? backend_->record_past(idle.handle, line.queue)
          : backend_->record(idle.handle, line.queue);
  return marker;
}

// A node that is running may be the program's, with kernels of its own. Its stream is alive.
MarkerPtr Platform::record_past(Stream stream) {
  return record(stream, is_external(stream) && !current_capture &&
                            !(current_activity && current_stream(stream.device()) == stream));
}

void Platform::wait(Stream stream, const Marker& marker) {
  ACCRUE_CHECK(marker.capture == (current_capture ? current_capture->serial_ : 0),
               "Stream::wait_event: ", stream, " cannot wait for an event that was recorded ",
               marker.capture == 0 ? "outside this capture. Wait for it before each replay."
                                   : "inside a capture. Record one after the replay.");
  backend_->wait(queue(stream), marker.handle);
  if (trace::is_on()) trace::note_wait(stream, marker.stream, marker.traced_at);
  const std::lock_guard lock(mutex_);
  timeline(stream).clock.join(marker.clock);
}

void Platform::wait_stream(Stream stream, Stream other) {
  if (stream != other) wait(stream, *record(other));
}

void Platform::note_work(Stream stream, std::span<const MemoryRange> ranges) {
  const std::lock_guard lock(mutex_);
  Timeline& line = timeline(stream);
  const std::uint64_t time = line.clock.tick(line.index);
  for (const MemoryRange& each : ranges)
    each.memory->note({line.index, time, each.begin, each.end});
}

bool Platform::follows(Stream stream, Stream other) {
  const std::lock_guard lock(mutex_);
  const Timeline& leader = timeline(other);
  return timeline(stream).clock[leader.index] >= leader.clock[leader.index];
}

bool Platform::follows(Stream stream, const Marker& marker) {
  const std::lock_guard lock(mutex_);
  const std::size_t leader = timeline(marker.stream).index;
  return timeline(stream).clock[leader] >= marker.clock[leader];
}

SmallVector<Stream, 2> Platform::unordered_users(Stream stream, MemoryRange range) {
  const std::lock_guard lock(mutex_);
  const VectorClock& clock = timeline(stream).clock;
  SmallVector<Stream, 2> users;
  for (const auto& use : range.memory->uses_) {
    if (clock[use.timeline] >= use.time || use.end <= range.begin || range.end <= use.begin)
      continue;
    // A graph is ordered against other work when it is launched.
    if (timelines_[use.timeline].queue.is_captured != (current_capture != nullptr)) continue;
    const Stream user = timelines_[use.timeline].queue.stream;
    if (std::find(users.begin(), users.end(), user) == users.end()) users.push_back(user);
  }
  return users;
}

}  // namespace accrue::detail
