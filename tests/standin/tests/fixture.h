// What the conformance tests share. They run unchanged on a real GPU and under the stand-in.
#pragma once

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <vector>

#define EXPECT_CUDA(call) EXPECT_EQ(call, cudaSuccess)

/// Expects the error as the call's result, and also once as the last error.
#define EXPECT_REFUSED(call, error)       \
  do {                                    \
    EXPECT_EQ(call, error);               \
    EXPECT_EQ(cudaGetLastError(), error); \
  } while (false)

class OneDevice : public testing::Test {
 protected:
  void SetUp() override {
    if (cudaGetDeviceCount(&devices_) != cudaSuccess) GTEST_SKIP() << "needs a CUDA device";
    EXPECT_CUDA(cudaSetDevice(0));
  }

  void TearDown() override {
    if (devices_ == 0) return;
    EXPECT_CUDA(cudaGetLastError());
    EXPECT_CUDA(cudaDeviceSynchronize());
    for (cudaEvent_t each : events_) EXPECT_CUDA(cudaEventDestroy(each));
    for (cudaStream_t each : streams_) EXPECT_CUDA(cudaStreamDestroy(each));
    for (void* each : memory_) EXPECT_CUDA(cudaFree(each));
  }

  template <class T>
  T* allocate(std::size_t count) {
    EXPECT_CUDA(cudaMalloc(&memory_.emplace_back(), count * sizeof(T)));
    return static_cast<T*>(memory_.back());
  }

  template <class T>
  T* upload(const std::vector<T>& values) {
    T* const data = allocate<T>(values.size());
    EXPECT_CUDA(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyDefault));
    EXPECT_CUDA(cudaDeviceSynchronize());
    return data;
  }

  /// Is ordered after the legacy stream's work, and no other.
  template <class T>
  static std::vector<T> download(const T* data, std::size_t count) {
    std::vector<T> values(count);
    EXPECT_CUDA(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

  cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
    EXPECT_CUDA(cudaStreamCreateWithFlags(&streams_.emplace_back(), flags));
    return streams_.back();
  }

  cudaEvent_t new_event(unsigned flags = cudaEventDefault) {
    EXPECT_CUDA(cudaEventCreateWithFlags(&events_.emplace_back(), flags));
    return events_.back();
  }

  int devices_ = 0;

 private:
  std::vector<void*> memory_;
  std::vector<cudaStream_t> streams_;
  std::vector<cudaEvent_t> events_;
};

class TwoDevices : public OneDevice {
 protected:
  void SetUp() override {
    OneDevice::SetUp();
    if (devices_ < 2) GTEST_SKIP() << "needs two CUDA devices, and there are " << devices_;
  }
};

/// A kernel of at most 128 threads in a block, `(int* to, int amount)`, that adds to `*to`.
const void* add_kernel();
