// The runtime's rules, as the stand-in understands them.
#include <cuda.h>

#include <thread>

#include "tests/standin/tests/fixture.h"

namespace {

using Runtime = OneDevice;
using Peers = TwoDevices;

cudaError_t add(int* to, int amount, cudaStream_t stream, dim3 grid = 1, dim3 block = 1) {
  void* arguments[] = {&to, &amount};
  return cudaLaunchKernel(add_kernel(), grid, block, arguments, 0, stream);
}

template <class Function>
Function* driver_function(const char* name) {
  void* found = nullptr;
#if CUDART_VERSION >= 12050
  EXPECT_CUDA(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault));
#else
  EXPECT_CUDA(cudaGetDriverEntryPoint(name, &found, cudaEnableDefault));
#endif
  return reinterpret_cast<Function*>(found);
}

int current_device() {
  int device = -1;
  EXPECT_CUDA(cudaGetDevice(&device));
  return device;
}

TEST_F(Runtime, AnErrorStaysWithItsThreadUntilRead) {
  EXPECT_EQ(cudaSetDevice(devices_), cudaErrorInvalidDevice);
  EXPECT_EQ(current_device(), 0);
  std::thread([] { EXPECT_CUDA(cudaPeekAtLastError()); }).join();
  EXPECT_EQ(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
  EXPECT_CUDA(cudaGetLastError());
}

TEST_F(Runtime, ErrorsHaveNamesAndMessages) {
  EXPECT_STREQ(cudaGetErrorName(cudaErrorMemoryAllocation), "cudaErrorMemoryAllocation");
  EXPECT_STREQ(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory");
  EXPECT_STREQ(cudaGetErrorString(cudaErrorInvalidDevice), "invalid device ordinal");
}

TEST_F(Runtime, AThreadHasNoContextUntilItNeedsOne) {
  const auto get = driver_function<CUresult(CUcontext*)>("cuCtxGetCurrent");
  const auto set = driver_function<CUresult(CUcontext)>("cuCtxSetCurrent");
  const auto has_context = [&] {
    CUcontext context = nullptr;
    EXPECT_EQ(get(&context), CUDA_SUCCESS);
    return context != nullptr;
  };
  std::thread([&] {
    EXPECT_EQ(current_device(), 0);
    EXPECT_FALSE(has_context());
    EXPECT_CUDA(cudaSetDevice(devices_ - 1));
    EXPECT_TRUE(has_context());
    EXPECT_EQ(set(nullptr), CUDA_SUCCESS);
    EXPECT_EQ(current_device(), 0);
    EXPECT_FALSE(has_context());
    EXPECT_CUDA(cudaFree(nullptr));
    EXPECT_TRUE(has_context());
  }).join();
}

TEST_F(Runtime, RunningOutOfMemoryDoesNoHarm) {
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_CUDA(cudaMemGetInfo(&free, &total));
  void* data = nullptr;
  EXPECT_REFUSED(cudaMalloc(&data, 2 * total), cudaErrorMemoryAllocation);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(allocate<char>(1)) % 256, 0U);
}

TEST_F(Runtime, OnlyTheStartOfAnAllocationCanBeFreed) {
  EXPECT_REFUSED(cudaFree(allocate<char>(512) + 256), cudaErrorInvalidValue);
}

TEST_F(Runtime, APointerTellsWhereItsMemoryIs) {
  cudaPointerAttributes found{};
  EXPECT_CUDA(cudaPointerGetAttributes(&found, allocate<int>(8) + 3));
  EXPECT_EQ(found.type, cudaMemoryTypeDevice);
  EXPECT_EQ(found.device, 0);
  EXPECT_CUDA(cudaPointerGetAttributes(&found, &devices_));
  EXPECT_EQ(found.type, cudaMemoryTypeUnregistered);
}

TEST_F(Runtime, AKernelWritesPinnedMemoryThroughTheHostsPointer) {
  int* flag = nullptr;
  EXPECT_CUDA(cudaHostAlloc(&flag, sizeof(int), cudaHostAllocMapped | cudaHostAllocPortable));
  cudaPointerAttributes found{};
  EXPECT_CUDA(cudaPointerGetAttributes(&found, flag));
  EXPECT_EQ(found.type, cudaMemoryTypeHost);
  EXPECT_EQ(found.devicePointer, flag);
  *flag = 1;
  EXPECT_CUDA(add(flag, 2, nullptr));
  EXPECT_CUDA(cudaStreamSynchronize(nullptr));
  EXPECT_EQ(*flag, 3);
  EXPECT_CUDA(cudaFreeHost(flag));
}

TEST_F(Runtime, CopiesThroughPinnedMemoryFollowTheirStream) {
  int* staging = nullptr;
  EXPECT_CUDA(cudaHostAlloc(&staging, sizeof(int), cudaHostAllocDefault));
  int* const data = allocate<int>(2);
  cudaStream_t stream = new_stream();
  *staging = 5;
  for (int* each : {data, data + 1}) {
    EXPECT_CUDA(cudaMemcpyAsync(each, staging, sizeof(int), cudaMemcpyHostToDevice, stream));
    EXPECT_CUDA(add(each, 1, stream));
    EXPECT_CUDA(cudaMemcpyAsync(staging, each, sizeof(int), cudaMemcpyDeviceToHost, stream));
  }
  EXPECT_CUDA(cudaStreamSynchronize(stream));
  EXPECT_EQ(*staging, 7);
  EXPECT_CUDA(cudaFreeHost(staging));
}

TEST_F(Runtime, ALaunchOfABadShapeIsRefused) {
  int* const data = upload<int>({0});
  const auto is_refused = [&](dim3 grid, dim3 block) {
    const cudaError_t error = add(data, 1, nullptr, grid, block);
    // Which of the two it is depends on the version of CUDA.
    return error == cudaGetLastError() &&
           (error == cudaErrorInvalidConfiguration || error == cudaErrorInvalidValue);
  };
  EXPECT_TRUE(is_refused(0, 1));
  EXPECT_TRUE(is_refused({1, 65536}, 1));
  EXPECT_TRUE(is_refused(1, 1025));
  EXPECT_TRUE(is_refused(1, 129));
  EXPECT_EQ(download(data, 1)[0], 0);
}

TEST_F(Runtime, TheLegacyStreamIsOrderedWithBlockingStreams) {
  int* const data = upload<int>({0});
  cudaStream_t blocking = new_stream(cudaStreamDefault);
  for (cudaStream_t each : {blocking, cudaStream_t(), blocking, cudaStreamLegacy, blocking}) {
    EXPECT_CUDA(add(data, 1, each));
  }
  EXPECT_CUDA(cudaStreamSynchronize(cudaStreamLegacy));
  EXPECT_CUDA(cudaStreamQuery(blocking));
  EXPECT_EQ(download(data, 1)[0], 5);
}

TEST_F(Runtime, AWaitOutlivesItsEventAndTheProducersStream) {
  int* const data = upload<int>({0});
  cudaStream_t producer = nullptr;
  cudaEvent_t event = nullptr;
  EXPECT_CUDA(cudaStreamCreateWithFlags(&producer, cudaStreamNonBlocking));
  EXPECT_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  EXPECT_CUDA(add(data, 1, producer));
  EXPECT_CUDA(cudaEventRecord(event, producer));
  EXPECT_CUDA(cudaStreamWaitEvent(nullptr, event));
  EXPECT_CUDA(cudaEventRecord(event, new_stream()));
  EXPECT_CUDA(cudaEventDestroy(event));
  EXPECT_CUDA(cudaStreamDestroy(producer));
  EXPECT_EQ(download(data, 1)[0], 1);
}

TEST_F(Runtime, NotReadyIsNoError) {
  constexpr std::size_t kCount = 1 << 22;
  int* const data = allocate<int>(kCount);
  cudaStream_t stream = new_stream();
  cudaEvent_t event = new_event();
  bool was_pending = false;
  for (int i = 0; i < 100 && !was_pending; ++i) {
    for (int j = 0; j < 8; ++j) EXPECT_CUDA(cudaMemsetAsync(data, 0, kCount * sizeof(int), stream));
    EXPECT_CUDA(cudaEventRecord(event, stream));
    while (cudaEventQuery(event) == cudaErrorNotReady) was_pending = true;
  }
  EXPECT_TRUE(was_pending);
  EXPECT_CUDA(cudaGetLastError());
  EXPECT_EQ(download(data, 1)[0], 0);
}

TEST_F(Runtime, AnEventNeverRecordedIsComplete) {
  EXPECT_CUDA(cudaEventQuery(new_event()));
  EXPECT_CUDA(cudaEventSynchronize(new_event()));
}

TEST_F(Runtime, ElapsedTimeNeedsTwoRecordedEventsWithTiming) {
  cudaEvent_t start = new_event();
  cudaEvent_t end = new_event();
  cudaEvent_t untimed = new_event(cudaEventDisableTiming);
  for (cudaEvent_t each : {start, untimed, end}) EXPECT_CUDA(cudaEventRecord(each));
  EXPECT_CUDA(cudaEventSynchronize(end));
  float time = -1;
  EXPECT_CUDA(cudaEventElapsedTime(&time, start, end));
  EXPECT_GE(time, 0);
  EXPECT_REFUSED(cudaEventElapsedTime(&time, start, untimed), cudaErrorInvalidResourceHandle);
  EXPECT_REFUSED(cudaEventElapsedTime(&time, start, new_event()), cudaErrorInvalidResourceHandle);
}

TEST_F(Runtime, AStreamSaysWhenItIsCaptured) {
  cudaStream_t stream = new_stream();
  const auto status = [&] {
    cudaStreamCaptureStatus found{};
    EXPECT_CUDA(cudaStreamIsCapturing(stream, &found));
    return found;
  };
  EXPECT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  EXPECT_EQ(status(), cudaStreamCaptureStatusActive);
  cudaGraph_t graph = nullptr;
  EXPECT_CUDA(cudaStreamEndCapture(stream, &graph));
  EXPECT_CUDA(cudaGraphDestroy(graph));
  EXPECT_EQ(status(), cudaStreamCaptureStatusNone);
  EXPECT_REFUSED(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal),
                 cudaErrorStreamCaptureUnsupported);
}

TEST_F(Runtime, ADeviceIsNotItsOwnPeer) {
  int can = -1;
  EXPECT_CUDA(cudaDeviceCanAccessPeer(&can, 0, 0));
  EXPECT_EQ(can, 0);
  EXPECT_REFUSED(cudaDeviceCanAccessPeer(&can, 0, devices_), cudaErrorInvalidDevice);
  // As an H100 answers, though the header promises cudaErrorInvalidDevice.
  EXPECT_REFUSED(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessUnsupported);
}

TEST_F(Peers, TheCurrentDeviceBelongsToTheThread) {
  EXPECT_CUDA(cudaSetDevice(1));
  std::thread([] { EXPECT_EQ(current_device(), 0); }).join();
  cudaPointerAttributes found{};
  EXPECT_CUDA(cudaPointerGetAttributes(&found, allocate<int>(1)));
  EXPECT_EQ(found.device, 1);
}

TEST_F(Peers, AnotherDevicesStreamTakesACopyButNoLaunchOrRecord) {
  int* const data = upload<int>({1, 2});
  cudaStream_t stream = new_stream();
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_REFUSED(add(data, 1, stream), cudaErrorInvalidResourceHandle);
  EXPECT_REFUSED(cudaEventRecord(new_event(), stream), cudaErrorInvalidResourceHandle);
  EXPECT_CUDA(cudaMemcpyAsync(data, data + 1, sizeof(int), cudaMemcpyDeviceToDevice, stream));
  EXPECT_CUDA(cudaStreamSynchronize(stream));
  EXPECT_EQ(download(data, 1)[0], 2);
}

TEST_F(Peers, ACopyNeedsNoPeerAccessAndAWaitCrossesDevices) {
  int* const source = upload<int>({1});
  cudaEvent_t produced = new_event();
  EXPECT_CUDA(add(source, 1, nullptr));
  EXPECT_CUDA(cudaEventRecord(produced));
  EXPECT_CUDA(cudaSetDevice(1));
  int* const target = allocate<int>(1);
  EXPECT_CUDA(cudaStreamWaitEvent(nullptr, produced));
  EXPECT_CUDA(cudaMemcpyPeerAsync(target, 1, source, 0, sizeof(int)));
  EXPECT_EQ(download(target, 1)[0], 2);
}

TEST_F(Peers, AccessIsEnabledOnceIfItExists) {
  int* const data = upload<int>({1});
  int can = 0;
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_CUDA(cudaDeviceCanAccessPeer(&can, 1, 0));
  if (can == 0) {
    // The header promises cudaErrorInvalidDevice, and cudaErrorPeerAccessUnsupported also exists.
    EXPECT_NE(cudaDeviceEnablePeerAccess(0, 0), cudaSuccess);
    EXPECT_NE(cudaGetLastError(), cudaSuccess);
    return;
  }
  EXPECT_CUDA(cudaDeviceEnablePeerAccess(0, 0));
  EXPECT_REFUSED(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessAlreadyEnabled);
  EXPECT_CUDA(add(data, 1, nullptr));
  EXPECT_EQ(download(data, 1)[0], 2);
}

}  // namespace
