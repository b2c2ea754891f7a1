#include "tests/standin/model/capture.h"

#include <algorithm>

#include "tests/standin/model/machine.h"

namespace standin {

void Capture::invalidate(cudaError_t error) {
  is_valid = false;
  throw Refusal{error};
}

void Capture::check_valid() const { require(is_valid, cudaErrorStreamCaptureInvalidated); }

bool Capture::is_joined() const {
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    if (lanes[0].jobs[i] < lanes[i].jobs[i]) return false;
  }
  return true;
}

cudaStreamCaptureMode& Machine::thread_capture_mode() {
  thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  return mode;
}

void Machine::join_capture(Stream& stream, const std::shared_ptr<Capture>& capture) {
  stream.capture = capture;
  stream.lane = capture->graph.lanes++;
  capture->lanes.push_back({&stream, {}});
}

void Machine::submit(Stream& stream, Job job) {
  if (!stream.capture) return job(stream);
  stream.capture->check_valid();
  stream.capture->graph.steps.push_back({stream.lane, std::move(job)});
  stream.capture->lanes[stream.lane].jobs.tick(stream.lane);
}

void Machine::check_unsafe_call() {
  const cudaStreamCaptureMode own = thread_capture_mode();
  if (own == cudaStreamCaptureModeRelaxed) return;
  for (const std::shared_ptr<Capture>& each : captures) {
    const bool forbids =
        each->thread == std::this_thread::get_id()
            ? each->mode != cudaStreamCaptureModeRelaxed
            : each->mode == cudaStreamCaptureModeGlobal && own == cudaStreamCaptureModeGlobal;
    if (forbids) each->invalidate(cudaErrorStreamCaptureUnsupported);
  }
}

Capture* Machine::capture_in_the_way_of(const Stream& stream) {
  if (&stream != devices_[stream.device].legacy_stream) return nullptr;
  for (const Stream* other : devices_[stream.device].blocking_streams) {
    if (other->capture) return other->capture.get();
  }
  return nullptr;
}

}  // namespace standin
