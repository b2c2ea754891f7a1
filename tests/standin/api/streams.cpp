// Streams and events.
#include "tests/standin/api/entry.h"
#include "tests/standin/stop.h"

using namespace standin;

namespace {

/// Where the stream's work ends. That of the legacy stream includes the blocking streams' work.
Progress& end_of(Machine& machine, cudaStream_t handle) {
  Stream& stream = machine.stream(handle);
  if (stream.capture) stream.capture->invalidate(cudaErrorStreamCaptureUnsupported);
  if (Capture* other = machine.capture_in_the_way_of(stream)) {
    other->invalidate(cudaErrorStreamCaptureImplicit);
  }
  machine.check_unsafe_call();
  const Device& device = machine.device(stream.device);
  if (&stream != device.legacy_stream) return stream.progress;
  for (const Stream* other : device.blocking_streams) {
    const Progress& theirs = other->progress;
    if (theirs.clock[theirs.timeline] > stream.progress.clock[theirs.timeline] &&
        !machine.is_known(theirs)) {
      machine.advance(stream);
    }
  }
  return stream.progress;
}

/// For the host to wait for, or ask about.
Progress& point_of(Machine& machine, cudaEvent_t handle) {
  Event& event = machine.event(handle);
  if (event.capture) event.capture->invalidate(cudaErrorCapturedEvent);
  machine.check_unsafe_call();
  return event.progress;
}

void wait_in_capture(Machine& machine, Stream& waiter, const Event& awaited) {
  if (!awaited.capture) waiter.capture->invalidate(cudaErrorStreamCaptureIsolation);
  require(!awaited.capture->has_ended, cudaErrorInvalidValue);
  Capture& capture = *awaited.capture;
  capture.check_valid();
  if (&waiter == machine.device(waiter.device).legacy_stream) {
    capture.invalidate(cudaErrorStreamCaptureImplicit);
  }
  if (waiter.device != capture.graph.device) stop("a capture on two devices is not supported");
  if (!waiter.capture) machine.join_capture(waiter, awaited.capture);
  if (waiter.capture != awaited.capture) {
    capture.is_valid = false;
    waiter.capture->invalidate(cudaErrorStreamCaptureMerge);
  }
  capture.graph.steps.push_back({waiter.lane, nullptr, awaited.step});
  capture.lanes[waiter.lane].jobs.join(awaited.progress.clock);
}

/// "Not ready" is an answer, and does not become the last error.
cudaError_t unless_pending(cudaError_t error, bool is_ready) {
  return error != cudaSuccess || is_ready ? error : cudaErrorNotReady;
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return enter([&](Machine& machine) {
    require(flags <= cudaStreamNonBlocking, cudaErrorInvalidValue);
    *stream = machine.create_stream(machine.current_device().index, flags == cudaStreamDefault);
  });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return enter_context([&](Machine& machine) {
    require(stream != nullptr && stream != cudaStreamLegacy, cudaErrorInvalidResourceHandle);
    machine.destroy_stream(stream);
  });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return enter([&](Machine& machine) {
    require(machine.settings.driver >= 12080, cudaErrorCallRequiresNewerDriver);
    *device = machine.stream(stream).device;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return enter_context([&](Machine& machine) { machine.wait_for(end_of(machine, stream)); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  bool is_ready = false;
  const cudaError_t error =
      enter_context([&](Machine& machine) { is_ready = machine.query(end_of(machine, stream)); });
  return unless_pending(error, is_ready);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return enter_context([&](Machine& machine) {
    if (flags != 0) stop("external events are not supported");
    const Event& awaited = machine.event(event);
    if (!awaited.is_recorded) stop("a wait for an event that was never recorded orders nothing");
    Stream& waiter = machine.stream(stream);
    if (waiter.capture || awaited.capture) return wait_in_capture(machine, waiter, awaited);
    machine.advance(waiter);
    waiter.progress.clock.join(awaited.progress.clock);
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return enter_context([&](Machine& machine) {
    machine.submit(machine.stream(stream), [=](Stream& on) {
      Machine::get().advance(on);
      function(data);
    });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return enter([&](Machine& machine) {
    const bool has_timing = (flags & cudaEventDisableTiming) == 0;
    *event = machine.create_event(machine.current_device().index, has_timing);
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return enter_context([&](Machine& machine) { machine.destroy_event(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return enter_context([&](Machine& machine) {
    Event& recorded = machine.event(event);
    Stream& source = machine.stream(stream);
    require(recorded.device == source.device, cudaErrorInvalidResourceHandle);
    if (source.capture) {
      source.capture->check_valid();
      recorded.progress.clock = source.capture->lanes[source.lane].jobs;
      recorded.step = source.capture->graph.steps.size();
      source.capture->graph.steps.push_back({source.lane});
    } else {
      machine.advance(source);
      recorded.progress = source.progress;
    }
    recorded.capture = source.capture;
    recorded.is_recorded = true;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return enter_context([&](Machine& machine) { machine.wait_for(point_of(machine, event)); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  bool is_ready = false;
  const cudaError_t error =
      enter_context([&](Machine& machine) { is_ready = machine.query(point_of(machine, event)); });
  return unless_pending(error, is_ready);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  bool is_ready = true;
  const cudaError_t error = enter_context([&](Machine& machine) {
    for (const Event* event : {&machine.event(start), &machine.event(end)}) {
      require(event->is_recorded && event->has_timing && event->device == machine.event(end).device,
              cudaErrorInvalidResourceHandle);
      is_ready = is_ready && machine.is_known(event->progress);
    }
    *milliseconds = 1;  // Made up.
  });
  return unless_pending(error, is_ready);
}

}  // extern "C"
