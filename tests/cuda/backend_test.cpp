// The back end, as a program with CUDA code of its own meets it.
#include <cuda_runtime_api.h>

#include <thread>

#include "tests/cuda/support.h"
#include "tests/support/child.h"

namespace {

using CudaBackend = CudaTest;

/// The host program's own stream on the device under test.
class OwnStream {
 public:
  explicit OwnStream(int device) {
    EXPECT_EQ(cudaSetDevice(device), cudaSuccess);
    EXPECT_EQ(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), cudaSuccess);
  }

  cudaStream_t handle = nullptr;  // Never destroyed: it has to outlive its use by accrue.
};

TEST_F(CudaBackend, WorksOnTheHostProgramsStreamAndMemory) {
  const OwnStream own(device().index());
  void* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, 4 * sizeof(float)), cudaSuccess);
  ASSERT_EQ(cudaMemsetAsync(memory, 0, 4 * sizeof(float), own.handle), cudaSuccess);
  {
    const StreamGuard guard(Stream::external(own.handle, device()));
    EXPECT_EQ(stream().handle(), own.handle);
    const Tensor w = ones({4}, options()).requires_grad_();
    w.set_grad_buffer(from_blob(memory, {4}, options()));
    (w * 3).sum().backward();
  }
  float values[4] = {};
  ASSERT_EQ(cudaMemcpyAsync(values, memory, sizeof values, cudaMemcpyDeviceToHost, own.handle),
            cudaSuccess);
  ASSERT_EQ(cudaStreamSynchronize(own.handle), cudaSuccess);
  EXPECT_THAT(values, ElementsAre(3, 3, 3, 3));
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
}

TEST_F(CudaBackend, RefusesWhatItCannotUse) {
  float on_host[4] = {};
  EXPECT_ERROR(from_blob(on_host, {4}, options()), "from_blob", device().str(), "host memory");
  EXPECT_ERROR(Stream::external(cudaStreamPerThread, device()), "cudaStreamPerThread");
  EXPECT_ERROR(sim::launch("mine", {.reads = {constant(1)}}, [] {}), "mine", "host code");
  const int count = cuda::device_count();
  EXPECT_ERROR(cuda::can_device_access_peer(0, count), "Invalid device id", std::to_string(count));
  EXPECT_ERROR(cuda::get_device_capability(count), "Invalid device id");
  EXPECT_FALSE(cuda::can_device_access_peer(-1, 0));
}

TEST_F(CudaBackend, RefusesAStreamOrMemoryOfAnotherDevice) {
  if (device().index() == 0) GTEST_SKIP() << "it needs a second GPU as the device under test";
  const Tensor x = ones({4}, options());
  EXPECT_ERROR(from_blob(x.data_ptr(), {4}, Device(kCUDA, 0)), "belongs to", device().str());
  int driver = 0;
  ASSERT_EQ(cudaDriverGetVersion(&driver), cudaSuccess);
  if (std::min(driver, CUDART_VERSION) < 12080) return;
  EXPECT_ERROR(Stream::external(OwnStream(0).handle, device()), "it is on cuda:0");
}

TEST_F(CudaBackend, CapturingStreamIsAnErrorThatLeavesTheCaptureValid) {
  const OwnStream own(device().index());
  const StreamGuard guard(Stream::external(own.handle, device()));
  const Tensor x = ones({4}, options());
  Tensor kept = on(default_stream(device()), [] { return empty({4}, options()); });
  kept.record_stream(stream());
  ASSERT_EQ(cudaStreamBeginCapture(own.handle, cudaStreamCaptureModeGlobal), cudaSuccess);
  kept.reset();
  EXPECT_ERROR(x.add_(1), "add_", "capturing");
  EXPECT_ERROR(ones({12345}, options()), "ones", "capturing");
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(own.handle, &graph), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  EXPECT_THAT(x.add_(1), IsAll(2));
}

TEST_F(CudaBackend, BadIndexIsRaisedOnlyByWaitsThatFollowIt) {
  const Stream failing(device()), unrelated(device()), follower(device());
  on(failing, [] { return embedding(ones({3, 2}, options()), indices({1, 99})); });
  while (!failing.query()) std::this_thread::yield();
  EXPECT_THAT(on(unrelated, [] { return ones({2}, options()).cpu(); }), IsAll(1));
  follower.wait_stream(failing);
  EXPECT_ERROR(follower.synchronize(), "embedding", "index 99", device().str());
  EXPECT_NO_THROW(failing.synchronize());
}

TEST_F(CudaBackend, DeleterRunsAfterTheWorkOnItsMemory) {
  const OwnStream pool(device().index());
  void* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, 16), cudaSuccess);
  const auto reuse = [&](void* data) {
    EXPECT_EQ(cudaMemsetAsync(data, 0, 16, pool.handle), cudaSuccess);
  };
  const Tensor y = from_blob(memory, {4}, reuse, options()).fill_(2) + 1;
  EXPECT_THAT(y, IsAll(3));
}

TEST_F(CudaBackend, HostProgramsUnreadErrorIsNotTakenForOurs) {
  const Tensor table = random_leaf({3, 1});
  const Tensor loss = embedding(table, zeros({100}, options(kInt64))).sum();
  ASSERT_NE(cudaSetDevice(1000), cudaSuccess);
  loss.backward();
  EXPECT_THAT(table.grad(), Holds({{100}, {0}, {0}}));
}

TEST_F(CudaBackend, RunningOutOfMemoryIsAnErrorAndTheNextStepWorks) {
  const std::int64_t too_much = 2 * device_properties(device()).memory;
  EXPECT_ERROR(empty({too_much}, options(kUInt8)), "out of memory on", device().str());
  EXPECT_THAT(ones({100}, options()).sum(), IsAll(100));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST_F(CudaBackend, HostMemoryMayChangeAsSoonAsItsCopyIsQueued) {
  for (const std::int64_t count : {3, 1'300'000}) {
    const Tensor host = zeros({count});
    variable_list copies;
    for (int i = 0; i < (count > 3 ? 2 : 300); ++i) copies.push_back(host.fill_(i).to(device()));
    for (std::size_t i = 0; i < copies.size(); ++i) {
      ASSERT_TRUE(copies[i].cpu().eq(static_cast<double>(i)).all().item<bool>()) << i;
    }
  }
}

TEST_F(CudaBackend, Float32ProductsAreExactUnlessTf32IsAllowed) {
  const Tensor a = full({64, 64}, 1024.5, options()).requires_grad_();
  const Tensor positions = arange(64, options());
  const Tensor identity = positions.eq(positions.unsqueeze(1)).to(kFloat32);
  EXPECT_FALSE(cuda::allow_tf32());
  const Tensor y = mm(a, identity);
  y.backward(a.detach());
  EXPECT_THAT(y, IsAll(1024.5));
  EXPECT_THAT(a.grad(), IsAll(1024.5));

  if (cuda::get_device_capability(device().index()) < Capability(8, 0)) {
    GTEST_SKIP() << "the rest needs a card that has TF32";
  }
  cuda::set_allow_tf32(true);
  const double rounded = mm(a, identity)[0][0].item<double>();
  cuda::set_allow_tf32(false);
  EXPECT_THAT(rounded, ::testing::AnyOf(1024, 1025));
}

void train(const nn::Sequential& model, optim::Optimizer& optimizer, Device device) {
  optimizer.zero_grad();
  for (int micro_batch = 0; micro_batch < 2; ++micro_batch) {
    const Tensor tokens = randint(0, 9, {70}, kInt64).to(device);
    nn::functional::cross_entropy(model->forward(tokens), tokens).backward();
  }
  optimizer.step();
}

nn::Sequential small_model(Device device) {
  nn::Sequential model(nn::Embedding(9, 4), nn::LayerNorm(Sizes{4}), nn::GELU(), nn::Dropout(0.1),
                       nn::Linear(4, 9));
  model->to(device);
  return model;
}

TEST_F(CudaBackend, TrainingStepNeverWaitsForTheDevice) {
  const auto host_waits = standin_function<long()>("standin_host_waits");
  if (!host_waits) GTEST_SKIP() << "only the stand-in counts the host's waits";
  const nn::Sequential model = small_model(device());
  optim::AdamW optimizer(model->parameters());
  const long before = host_waits();
  for (int step = 0; step < 2; ++step) train(model, optimizer, device());
  EXPECT_EQ(host_waits(), before);
  synchronize(device());
  EXPECT_GT(host_waits(), before);
}

TEST_F(CudaBackend, WorkOnAnotherDeviceMakesNoContextOnTheFirst) {
  const auto has_context = standin_function<int(int)>("standin_has_context");
  if (!has_context) GTEST_SKIP() << "only the stand-in lists its contexts";
  if (has_context(0) != 0) GTEST_SKIP() << "it needs a process of its own";
  const Device far(kCUDA, 2);
  const auto work = [&] {
    const StreamGuard guard((Stream(far)));
    const nn::Sequential model = small_model(far);
    optim::AdamW optimizer(model->parameters());
    train(model, optimizer, far);
    Event event;
    event.record(current_stream(far));
    event.synchronize();
    model->parameters()[0].cpu();
    empty_cache(far);
  };
  work();
  std::thread(work).join();
  EXPECT_EQ(cuda::get_device_capability(0), cuda::get_device_capability(2));
  EXPECT_TRUE(has_context(2));
  EXPECT_FALSE(has_context(0));
}

TEST_F(CudaBackend, ForkedChildGetsAnErrorAndMayDestroyTensors) {
  Tensor x = ones({4}, options());
  x.record_stream(Stream(device()));
  EXPECT_TRUE(child_succeeds([&] {
    EXPECT_ERROR(x.add_(1), "add_", "before fork()");
    x.reset();
    empty_cache(device());
    return !HasFailure();
  }));
  EXPECT_THAT(x.add_(1), IsAll(2));
}

TEST_F(CudaBackend, HostProgramsCurrentDeviceIsLeftAlone) {
  if (device().index() == 0) GTEST_SKIP() << "it needs a second GPU as the device under test";
  ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
  EXPECT_THAT(ones({4}, options()).sum(), IsAll(4));
  int current = -1;
  ASSERT_EQ(cudaGetDevice(&current), cudaSuccess);
  EXPECT_EQ(current, 0);
}

}  // namespace
