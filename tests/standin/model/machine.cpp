#include "tests/standin/model/machine.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "tests/standin/stop.h"

namespace standin {
namespace {

std::mutex machine_mutex;

}  // namespace

Machine::Machine() {
  for (int index = 0; index < settings.devices; ++index) {
    devices_.push_back({index, &add_stream(index, false)});
  }
}

Machine& Machine::get() {
  static Machine& machine = *new Machine;
  return machine;
}

std::unique_lock<std::mutex> Machine::lock() { return std::unique_lock(machine_mutex); }

Device& Machine::device(int index) {
  require(!devices_.empty(), cudaErrorNoDevice);
  require(index >= 0 && index < settings.devices, cudaErrorInvalidDevice);
  return devices_[index];
}

int Machine::capability(int device) const {
  const std::vector<int>& listed = settings.capabilities;
  if (listed.empty()) return ptx_target > 0 ? ptx_target : 90;
  return listed[std::min<std::size_t>(device, listed.size() - 1)];
}

Device*& Machine::bound_device() {
  thread_local Device* bound = nullptr;
  return bound;
}

Device& Machine::current_device() {
  if (bound_device() == nullptr) bind(device(0));
  return *bound_device();
}

void Machine::bind(Device& device) {
  device.has_context = true;
  bound_device() = &device;
}

Stream& Machine::add_stream(int device, bool is_blocking) {
  Stream& made = streams_.emplace_back(Stream{device, is_blocking, {streams_.size()}});
  if (is_blocking) devices_[device].blocking_streams.push_back(&made);
  return made;
}

cudaStream_t Machine::create_stream(int device, bool is_blocking) {
  Stream& made = add_stream(device, is_blocking);
  auto* handle = reinterpret_cast<cudaStream_t>(&made);
  if (settings.reuses_handles && !spare_handles_.empty()) {
    handle = spare_handles_.back();
    spare_handles_.pop_back();
  }
  stream_handles_[handle] = &made;
  return handle;
}

void Machine::destroy_stream(cudaStream_t handle) {
  stream(handle).is_destroyed = true;
  spare_handles_.push_back(handle);
}

Stream& Machine::stream(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) return *current_device().legacy_stream;
  if (handle == cudaStreamPerThread) stop("the per-thread default stream is not supported");
  const auto found = stream_handles_.find(handle);
  if (found == stream_handles_.end() || found->second->is_destroyed) {
    stop("use of a stream that does not exist");
  }
  return *found->second;
}

cudaEvent_t Machine::create_event(int device, bool has_timing) {
  auto made = std::make_unique<Event>(Event{device, has_timing});
  const auto handle = reinterpret_cast<cudaEvent_t>(made.get());
  events_[handle] = std::move(made);
  return handle;
}

Event& Machine::event(cudaEvent_t handle) {
  require(handle != nullptr, cudaErrorInvalidResourceHandle);
  const auto found = events_.find(handle);
  if (found == events_.end()) stop("use of an event that does not exist");
  return *found->second;
}

void Machine::destroy_event(cudaEvent_t handle) {
  event(handle);
  events_.erase(handle);
}

void Machine::advance(Stream& stream) {
  if (Capture* other = capture_in_the_way_of(stream))
    other->invalidate(cudaErrorStreamCaptureImplicit);
  VectorClock& clock = stream.progress.clock;
  const Device& owner = devices_[stream.device];
  clock.join(host_);
  if (stream.is_blocking) clock.join(owner.legacy_stream->progress.clock);
  if (&stream == owner.legacy_stream) {
    for (const Stream* other : owner.blocking_streams) {
      clock.join(other->progress.clock);
    }
  }
  clock.tick(stream.progress.timeline);
  stream.progress.was_queried = false;
}

bool Machine::is_known(const Progress& progress) const {
  return progress.clock[progress.timeline] <= host_[progress.timeline];
}

void Machine::stall(Stream& stream) {
  advance(stream);
  stalls_.emplace(stream.progress.timeline, stream.progress.clock[stream.progress.timeline]);
}

bool Machine::is_stalled(const VectorClock& clock) const {
  return std::ranges::any_of(stalls_, [&](const auto& at) { return clock[at.first] >= at.second; });
}

void Machine::learn(const VectorClock& clock) {
  // Another thread may yet abort that work.
  for (int tenths = 0; is_stalled(clock); ++tenths) {
    if (tenths == 50) stop("a wait for work that will never finish");
    machine_mutex.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    machine_mutex.lock();
  }
  host_.join(clock);
  transfers.settle(host_);
}

void Machine::wait_for(const Progress& progress) {
  ++host_waits;
  learn(progress.clock);
}

void Machine::wait_for(const Device& device) {
  ++host_waits;
  for (const Stream& each : streams_) {
    if (each.device != device.index) continue;
    if (each.capture) each.capture->invalidate(cudaErrorStreamCaptureUnsupported);
    if (!is_known(each.progress)) learn(each.progress.clock);
  }
}

bool Machine::query(Progress& progress) {
  if (is_known(progress)) return true;
  if (is_stalled(progress.clock)) return false;
  if (!std::exchange(progress.was_queried, true)) {
    is_slow_ = !is_slow_;
    if (is_slow_) return false;
  }
  learn(progress.clock);
  return true;
}

}  // namespace standin
