// Streams and events.
#include "tests/standin/api/entry.h"
#include "tests/standin/stop.h"

using namespace standin;

namespace {

/// Where the stream's work ends. That of the legacy stream includes the blocking streams' work.
Progress& end_of(Machine& machine, cudaStream_t handle) {
  Stream& stream = machine.stream(handle);
  if (stream.is_capturing) stop("a wait for, or query of, a stream that is being captured");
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
    machine.stream(stream).is_destroyed = true;
  });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return enter([&](Machine& machine) { *device = machine.stream(stream).device; });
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

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return enter_context([&](Machine& machine) {
    const Event& awaited = machine.event(event);
    if (!awaited.is_recorded) stop("a wait for an event that was never recorded orders nothing");
    Stream& waiter = machine.stream(stream);
    machine.advance(waiter);
    waiter.progress.clock.join(awaited.progress.clock);
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return enter_context([&](Machine& machine) {
    machine.advance(machine.stream(stream));
    function(data);
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return enter_context([&](Machine& machine) {
    require(stream != nullptr && stream != cudaStreamLegacy, cudaErrorStreamCaptureUnsupported);
    require(!machine.stream(stream).is_capturing, cudaErrorIllegalState);
    machine.stream(stream).is_capturing = true;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return enter_context([&](Machine& machine) {
    require(machine.stream(stream).is_capturing, cudaErrorIllegalState);
    machine.stream(stream).is_capturing = false;
    *graph = reinterpret_cast<cudaGraph_t>(stream);  // Every graph is empty.
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return enter_context([&](Machine& machine) {
    *status = machine.stream(stream).is_capturing ? cudaStreamCaptureStatusActive
                                                  : cudaStreamCaptureStatusNone;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return enter_context([&](Machine&) { require(graph != nullptr, cudaErrorInvalidValue); });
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
    machine.advance(source);
    recorded.progress = source.progress;
    recorded.is_recorded = true;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return enter_context([&](Machine& machine) { machine.wait_for(machine.event(event).progress); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  bool is_ready = false;
  const cudaError_t error = enter_context(
      [&](Machine& machine) { is_ready = machine.query(machine.event(event).progress); });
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
