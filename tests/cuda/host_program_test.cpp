// The back end beside a host program that makes and destroys streams, and captures its own graphs.
#include <cuda_runtime_api.h>

#include "tests/cuda/support.h"

namespace {

class HostProgram : public CudaTest {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    if (!IsSkipped()) {
      ASSERT_EQ(cudaSetDevice(device().index()), cudaSuccess);
    }
  }

  static cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
    cudaStream_t handle = nullptr;
    EXPECT_EQ(cudaStreamCreateWithFlags(&handle, flags), cudaSuccess);
    return handle;
  }

  /// Runs `work` inside a capture of the program's own, which must stay valid.
  static void while_capturing(cudaStream_t handle, const std::function<void()>& work) {
    ASSERT_EQ(cudaStreamBeginCapture(handle, cudaStreamCaptureModeGlobal), cudaSuccess);
    work();
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamEndCapture(handle, &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  }
};

TEST_F(HostProgram, OneStreamForEachJobLeavesNothingBehind) {
  const Warnings several_streams;
  const Tensor w = ones({4, 4}, options()).requires_grad_(), x = ones({2, 4}, options());
  synchronize(device());
  empty_cache(device());
  const std::int64_t before = memory_stats(device()).reserved;
  Tensor last_loss;  // It keeps the leaf's node, which was made on the first job's stream.
  for (int job = 0; job < 20; ++job) {
    cudaStream_t handle = new_stream();
    const StreamGuard guard(Stream::external(handle, device()));
    const Tensor loss = mm(x, w).sum();
    loss.backward();
    last_loss = loss;
    if (job % 2 == 0) {
      ASSERT_EQ(cudaStreamSynchronize(handle), cudaSuccess);
    }
    ASSERT_EQ(cudaStreamDestroy(handle), cudaSuccess);
  }
  (w * 2).sum().backward();
  EXPECT_THAT(w.grad(), IsAll(42));
  EXPECT_LE(memory_stats(device()).reserved - before, 128 << 20);  // Each job took a workspace.
  w.mutable_grad().reset();
  empty_cache(device());
}

TEST_F(HostProgram, LegacyHandleIsTheDefaultStream) {
  EXPECT_EQ(Stream::external(cudaStreamLegacy, device()), default_stream(device()));
}

TEST_F(HostProgram, ItsCaptureDelaysADeleterAndLeaksNothing) {
  for (const unsigned flags : {cudaStreamNonBlocking, cudaStreamDefault}) {
    cudaStream_t captured = new_stream(flags), reuser = new_stream();
    void* memory = nullptr;
    ASSERT_EQ(cudaMalloc(&memory, 16), cudaSuccess);
    bool deleted = false;
    const auto reuse = [&](void* data) {
      deleted = cudaMemsetAsync(data, 0, 16, reuser) == cudaSuccess;
    };
    synchronize(device());
    empty_cache(device());
    std::size_t free_before = 0, free_after = 0, total = 0;
    Tensor wrapped = from_blob(memory, {4}, reuse, options()).fill_(2);
    const Tensor result = wrapped + 1;
    ASSERT_EQ(cudaMemGetInfo(&free_before, &total), cudaSuccess);
    empty({16 << 20}, options());

    while_capturing(captured, [&] {
      wrapped.reset();
      empty_cache(device());
    });
    empty_cache(device());
    EXPECT_TRUE(deleted);
    ASSERT_EQ(cudaMemGetInfo(&free_after, &total), cudaSuccess);
    EXPECT_GT(free_after + (8 << 20), free_before);
    EXPECT_THAT(result, IsAll(3));
  }
}

TEST_F(HostProgram, ItsCaptureRefusesBackwardWithNothingLostAndOtherStreamsGoOn) {
  cudaStream_t handle = new_stream();
  const Stream elsewhere(device());
  const StreamGuard guard(Stream::external(handle, device()));
  const Tensor w = leaf(1);
  Accumulator acc({w}, {.steps = 2});
  acc.backward(w * 2);
  const Tensor loss = w * w * 2;
  while_capturing(handle, [&] {
    EXPECT_ERROR(acc.backward(loss), "Accumulator::backward", "capturing a CUDA graph");
    EXPECT_ERROR(acc.flush(), "capturing a CUDA graph");
    EXPECT_ERROR(loss.backward(), "capturing a CUDA graph");
    EXPECT_THAT(on(elsewhere, [] { return ones({1 << 19}, options()).narrow(0, 0, 2).cpu(); }),
                IsAll(1));
  });
  ASSERT_TRUE(acc.backward(loss));
  EXPECT_THAT(w.grad(), IsAll(3));
}

TEST_F(HostProgram, ItsOwnCallsOnTheCurrentStreamAreCaptured) {
  const Tensor w = leaf({1, 1}), x = constant({0, 0});
  Accumulator acc({w});
  const CapturedMicroBatch step = acc.capture([&] {
    const Tensor copy = empty_like(x);
    EXPECT_EQ(cudaMemcpyAsync(copy.data_ptr(), x.data_ptr(), x.nbytes(), cudaMemcpyDeviceToDevice,
                              static_cast<cudaStream_t>(stream().handle())),
              cudaSuccess);
    return (w * copy).sum();
  });
  x.fill_(7);
  ASSERT_TRUE(step());
  EXPECT_THAT(w.grad(), IsAll(7));
}

TEST_F(HostProgram, ReplayIsOneGraphAndReportsABadIndex) {
  const auto operations = standin_function<long()>("standin_operations");
  const auto host_waits = standin_function<long()>("standin_host_waits");
  if (!operations) GTEST_SKIP() << "only the stand-in counts operations";
  const Tensor table = random_leaf({9, 4}), bias = random_leaf({9}), ids = indices({1, 2, 3});
  Accumulator acc({table, bias}, {.steps = 3, .max_norm = 1});
  const CapturedMicroBatch step = acc.capture([&] {
    return nn::functional::cross_entropy(linear(embedding(table, ids), table, bias), ids);
  });
  const long waits = host_waits();
  for (const long expected : {3, 2}) {
    const long before = operations();
    step();
    EXPECT_EQ(operations() - before, expected);
  }
  EXPECT_EQ(host_waits(), waits);
  ASSERT_TRUE(step());
  EXPECT_LE(host_waits() - waits, 2);  // One copy to the host, and the wait for it.

  ids.fill_(77);
  step();
  EXPECT_ERROR(stream().synchronize(), "index 77");
}

}  // namespace
