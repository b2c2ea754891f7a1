// The rules of stream capture, as the stand-in understands them.
#include <thread>

#include "tests/standin/tests/fixture.h"

namespace {

class Capture : public OneDevice {
 protected:
  void SetUp() override {
    OneDevice::SetUp();
    if (IsSkipped()) return;
    data = upload<int>({0});
    origin = new_stream();
    other = new_stream();
    event = new_event();
  }

  cudaError_t queue_add(int amount, cudaStream_t stream) {
    void* arguments[] = {&data, &amount};
    return cudaLaunchKernel(add_kernel(), 1, 1, arguments, 0, stream);
  }

  void begin(cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    EXPECT_CUDA(cudaStreamBeginCapture(origin, mode));
    EXPECT_CUDA(queue_add(1, origin));
  }

  void follow(cudaStream_t later, cudaStream_t earlier) {
    EXPECT_CUDA(cudaEventRecord(event, earlier));
    EXPECT_CUDA(cudaStreamWaitEvent(later, event));
  }

  /// Ends the capture, launches it on each stream, and returns the sum.
  int end_and_launch(std::initializer_list<cudaStream_t> streams) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    EXPECT_CUDA(cudaStreamEndCapture(origin, &graph));
    EXPECT_CUDA(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    EXPECT_CUDA(cudaGraphDestroy(graph));
    for (cudaStream_t each : streams) EXPECT_CUDA(cudaGraphLaunch(executable, each));
    EXPECT_CUDA(cudaGraphExecDestroy(executable));
    EXPECT_CUDA(cudaDeviceSynchronize());
    return download(data, 1)[0];
  }

  /// The capture gives no graph, and its streams work again.
  void expect_spoilt(cudaError_t error = cudaErrorStreamCaptureInvalidated) {
    cudaGraph_t graph = nullptr;
    EXPECT_REFUSED(cudaStreamEndCapture(origin, &graph), error);
    EXPECT_EQ(graph, nullptr);
    EXPECT_CUDA(cudaStreamSynchronize(origin));
  }

  int* data = nullptr;
  cudaStream_t origin = nullptr, other = nullptr;
  cudaEvent_t event = nullptr;
};

TEST_F(Capture, WorkRunsOnlyInALaunchWithTheArgumentsThatItHad) {
  begin();
  EXPECT_EQ(end_and_launch({}), 0);
  begin();
  EXPECT_CUDA(queue_add(10, origin));
  EXPECT_EQ(end_and_launch({origin, other, nullptr}), 33);  // Launches never overlap.
}

TEST_F(Capture, CannotBeginTwice) {
  begin();
  EXPECT_REFUSED(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal),
                 cudaErrorIllegalState);
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(origin, &graph) == cudaSuccess) cudaGraphDestroy(graph);
  cudaGetLastError();
}

TEST_F(Capture, EndsOnItsOwnStream) {
  begin();
  follow(other, origin);
  cudaGraph_t graph = nullptr;
  EXPECT_REFUSED(cudaStreamEndCapture(other, &graph), cudaErrorStreamCaptureUnmatched);
  expect_spoilt();
}

TEST_F(Capture, EndsOnItsOwnThreadUnlessRelaxed) {
  const auto end_elsewhere = [&] {
    cudaError_t error = cudaSuccess;
    std::thread([&] {
      cudaGraph_t graph = nullptr;
      error = cudaStreamEndCapture(origin, &graph);
      if (graph) cudaGraphDestroy(graph);
    }).join();
    return error;
  };
  begin(cudaStreamCaptureModeRelaxed);
  EXPECT_CUDA(end_elsewhere());
  begin();
  EXPECT_EQ(end_elsewhere(), cudaErrorStreamCaptureWrongThread);
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(origin, &graph) == cudaSuccess) cudaGraphDestroy(graph);
  cudaGetLastError();
}

TEST_F(Capture, AStreamJoinsByWaitingAndMustLeadBack) {
  begin();
  follow(other, origin);
  EXPECT_CUDA(queue_add(10, other));
  follow(origin, other);
  EXPECT_CUDA(queue_add(100, origin));
  EXPECT_EQ(end_and_launch({other}), 111);

  begin();
  follow(other, origin);
  EXPECT_CUDA(queue_add(10, other));
  expect_spoilt(cudaErrorStreamCaptureUnjoined);
}

TEST_F(Capture, CannotWaitForWorkOutside) {
  EXPECT_CUDA(queue_add(0, other));
  EXPECT_CUDA(cudaEventRecord(event, other));
  begin();
  EXPECT_REFUSED(cudaStreamWaitEvent(origin, event), cudaErrorStreamCaptureIsolation);
  EXPECT_REFUSED(queue_add(1, origin), cudaErrorStreamCaptureInvalidated);
  expect_spoilt();
}

TEST_F(Capture, CannotWaitForAnotherCapture) {
  EXPECT_CUDA(cudaStreamBeginCapture(other, cudaStreamCaptureModeGlobal));
  EXPECT_CUDA(queue_add(1, other));
  EXPECT_CUDA(cudaEventRecord(event, other));
  begin();
  EXPECT_REFUSED(cudaStreamWaitEvent(origin, event), cudaErrorStreamCaptureMerge);
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(other, &graph) == cudaSuccess) cudaGraphDestroy(graph);
  cudaGetLastError();
  expect_spoilt();
}

TEST_F(Capture, HostCannotWaitForItEvenIfRelaxed) {
  begin(cudaStreamCaptureModeRelaxed);
  EXPECT_REFUSED(cudaStreamQuery(origin), cudaErrorStreamCaptureUnsupported);
  expect_spoilt();
  begin(cudaStreamCaptureModeRelaxed);
  EXPECT_REFUSED(cudaDeviceSynchronize(), cudaErrorStreamCaptureUnsupported);
  expect_spoilt();
  begin(cudaStreamCaptureModeRelaxed);
  EXPECT_CUDA(cudaEventRecord(event, origin));
  EXPECT_REFUSED(cudaEventSynchronize(event), cudaErrorCapturedEvent);
  expect_spoilt();
}

TEST_F(Capture, OnlyABlockingStreamsBarsTheLegacyStream) {
  begin();
  EXPECT_CUDA(queue_add(10, nullptr));
  EXPECT_EQ(end_and_launch({}), 10);

  origin = new_stream(cudaStreamDefault);
  begin();
  cudaStreamCaptureStatus status{};
  EXPECT_REFUSED(cudaStreamIsCapturing(cudaStreamLegacy, &status), cudaErrorStreamCaptureImplicit);
  EXPECT_CUDA(queue_add(1, origin));
  EXPECT_REFUSED(queue_add(1, nullptr), cudaErrorStreamCaptureImplicit);
  expect_spoilt();
}

TEST_F(Capture, ModeDecidesWhoMayAllocate) {
  const auto allocate_here = [] {
    void* memory = nullptr;
    const cudaError_t error = cudaMalloc(&memory, 256);
    return error == cudaSuccess ? cudaFree(memory) : cudaGetLastError();
  };
  const auto allocate_elsewhere = [&] {
    cudaError_t error = cudaSuccess;
    std::thread([&] { error = allocate_here(); }).join();
    return error;
  };
  begin(cudaStreamCaptureModeThreadLocal);
  EXPECT_CUDA(allocate_elsewhere());
  EXPECT_EQ(allocate_here(), cudaErrorStreamCaptureUnsupported);
  expect_spoilt();
  begin();
  EXPECT_EQ(allocate_elsewhere(), cudaErrorStreamCaptureUnsupported);
  expect_spoilt();

  // accrue relaxes its thread's mode to allocate, free and wait for other streams.
  begin();
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  EXPECT_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
  EXPECT_CUDA(allocate_here());
  EXPECT_CUDA(cudaStreamSynchronize(other));
  EXPECT_CUDA(cudaStreamSynchronize(cudaStreamLegacy));
  EXPECT_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
  EXPECT_EQ(end_and_launch({origin}), 1);
}

TEST_F(Capture, ItsEventsOrderNothingOutsideUntilRecordedAgain) {
  begin();
  EXPECT_CUDA(cudaEventRecord(event, origin));
  EXPECT_EQ(end_and_launch({origin}), 1);
  EXPECT_NE(cudaStreamWaitEvent(other, event), cudaSuccess);
  cudaGetLastError();
  follow(other, origin);
}

}  // namespace
