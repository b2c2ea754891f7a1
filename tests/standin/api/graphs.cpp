// Capturing streams, and launching what was captured.
#include <algorithm>

#include "tests/standin/api/entry.h"
#include "tests/standin/stop.h"

using namespace standin;

struct CUgraph_st : Graph {};

/// Its lanes are streams of its own, so launches never overlap.
struct CUgraphExec_st {
  Graph graph;
  std::vector<Stream*> lanes;
};

extern "C" {

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return enter_context([&](Machine&) { std::swap(*mode, Machine::thread_capture_mode()); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return enter_context([&](Machine& machine) {
    require(handle != nullptr && handle != cudaStreamLegacy, cudaErrorStreamCaptureUnsupported);
    Stream& stream = machine.stream(handle);
    require(!stream.capture, cudaErrorIllegalState);
    machine.join_capture(stream, machine.captures.emplace_back(std::make_shared<Capture>(
                                     Capture{std::this_thread::get_id(), mode, {stream.device}})));
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return enter_context([&](Machine& machine) {
    *graph = nullptr;
    const Stream& stream = machine.stream(handle);
    const std::shared_ptr<Capture> capture = stream.capture;
    require(capture != nullptr, cudaErrorIllegalState);
    if (stream.lane != 0) capture->invalidate(cudaErrorStreamCaptureUnmatched);
    require(capture->mode == cudaStreamCaptureModeRelaxed ||
                capture->thread == std::this_thread::get_id(),
            cudaErrorStreamCaptureWrongThread);
    for (const Capture::Lane& each : capture->lanes) each.stream->capture.reset();
    std::erase(machine.captures, capture);
    capture->has_ended = true;
    capture->check_valid();
    require(capture->is_joined(), cudaErrorStreamCaptureUnjoined);
    *graph = new CUgraph_st{std::move(capture->graph)};
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  return enter_context([&](Machine& machine) {
    const Stream& stream = machine.stream(handle);
    require(!machine.capture_in_the_way_of(stream), cudaErrorStreamCaptureImplicit);
    *status = !stream.capture            ? cudaStreamCaptureStatusNone
              : stream.capture->is_valid ? cudaStreamCaptureStatusActive
                                         : cudaStreamCaptureStatusInvalidated;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return enter_context([&](Machine&) {
    require(graph != nullptr, cudaErrorInvalidValue);
    delete graph;
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return enter_context([&](Machine& machine) {
    require(graph != nullptr, cudaErrorInvalidValue);
    if (flags != 0) stop("unknown flags ", flags);
    *executable = new CUgraphExec_st{*graph, {}};
    for (std::size_t i = 0; i < graph->lanes; ++i) {
      (*executable)->lanes.push_back(&machine.add_stream(graph->device, false));
    }
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return enter_context([&](Machine&) {
    require(executable != nullptr, cudaErrorInvalidValue);
    delete executable;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
  return enter_context([&](Machine& machine) {
    require(executable != nullptr, cudaErrorInvalidValue);
    Stream& stream = machine.stream(handle);
    if (stream.capture) stream.capture->invalidate(cudaErrorStreamCaptureUnsupported);
    if (stream.device != executable->graph.device)
      stop("a graph of another device than its stream");
    machine.advance(stream);
    const long launches = machine.launches, operations = machine.operations;
    const auto join_lanes = [&] {
      for (const Stream* lane : executable->lanes) stream.progress.clock.join(lane->progress.clock);
    };
    join_lanes();
    for (Stream* lane : executable->lanes) lane->progress.clock.join(stream.progress.clock);

    std::vector<VectorClock> points(executable->graph.steps.size());
    for (std::size_t i = 0; i < points.size(); ++i) {
      const Graph::Step& step = executable->graph.steps[i];
      Stream& lane = *executable->lanes[step.lane];
      if (step.job) {
        step.job(lane);
      } else if (step.awaits) {
        lane.progress.clock.join(points[*step.awaits]);
      } else {
        points[i] = lane.progress.clock;
      }
    }
    join_lanes();
    machine.launches = launches + 1;
    machine.operations = operations + 1;
  });
}

}  // extern "C"
