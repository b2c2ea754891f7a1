// planted_bugs <name> makes one mistake for the stand-in to find. It is not for a real GPU.
#include <cublas_v2.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>

constexpr int kCount = 64;
constexpr std::size_t kBytes = kCount * sizeof(float);

__global__ void fill(float* to, int count) {
  if (threadIdx.x < count) to[threadIdx.x] = threadIdx.x;
}

__global__ void copy_vectors(float4* to, const float4* from) {
  to[threadIdx.x] = from[threadIdx.x];
}

__global__ void reverse(float* data, bool waits) {
  __shared__ float staged[kCount];
  staged[threadIdx.x] = data[threadIdx.x];
  if (waits) __syncthreads();
  data[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

__global__ void unknown_instruction() { asm volatile("pmevent 1;"); }

__global__ void unknown_modifier(int* data) {
  asm volatile("add.sat.s32 %0, %0, %0;" : "+r"(*data));
}

namespace {

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::printf("refused with %s\n", cudaGetErrorName(error));
  std::exit(EXIT_FAILURE);
}

struct Scene {
  Scene() {
    check(cudaMalloc(&data, kBytes));
    check(cudaMalloc(&result, kBytes));
    check(cudaMallocHost(&pinned, kBytes));
    check(cudaStreamCreateWithFlags(&producer, cudaStreamNonBlocking));
    check(cudaStreamCreateWithFlags(&consumer, cudaStreamNonBlocking));
    check(cudaEventCreate(&event));
  }

  void produce() const { fill<<<1, kCount, 0, producer>>>(data, kCount); }
  void record() const { check(cudaEventRecord(event, producer)); }
  void wait() const { check(cudaStreamWaitEvent(consumer, event)); }
  void consume(int first = 0, int count = kCount) const {
    copy_vectors<<<1, count / 4, 0, consumer>>>(reinterpret_cast<float4*>(result),
                                                reinterpret_cast<const float4*>(data + first));
  }
  void download() const {
    check(cudaMemcpyAsync(pinned, result, kBytes, cudaMemcpyDeviceToHost, consumer));
  }
  void multiply(cublasHandle_t handle) const {
    const float one = 1;
    cublasSetStream(handle, consumer);
    cublasGemmEx_64(handle, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, data, CUDA_R_32F, 8, data,
                    CUDA_R_32F, 8, &one, result, CUDA_R_32F, 8, CUBLAS_COMPUTE_32F,
                    CUBLAS_GEMM_DEFAULT);
  }

  float* data;
  float* result;
  float* pinned;
  cudaStream_t producer;
  cudaStream_t consumer;
  cudaEvent_t event;
};

cublasHandle_t new_handle() {
  cublasHandle_t handle;
  cublasCreate(&handle);
  return handle;
}

void control(Scene& s) {
  // The two halves are written by streams that nothing orders, which is no race.
  fill<<<1, kCount, 0, s.producer>>>(s.data, kCount / 2);
  fill<<<1, kCount, 0, s.consumer>>>(s.data + kCount / 2, kCount / 2);
  s.record();
  s.wait();
  s.consume();
  reverse<<<1, kCount, 0, s.consumer>>>(s.result, true);
  s.download();
  while (cudaStreamQuery(s.consumer) == cudaErrorNotReady) continue;
  s.produce();
  if (s.pinned[0] == kCount / 2 - 1 && s.pinned[kCount - 1] == 0) std::puts("the result is right");
}

std::unique_ptr<void, cudaError_t (*)(void*)> outlives_main(nullptr, cudaFree);

const std::map<std::string, void (*)(Scene&)> kCases = {
    {"Control", control},
    {"MissingWait",
     [](Scene& s) {
       s.produce();
       s.consume();
     }},
    {"EventRecordedTooEarly",
     [](Scene& s) {
       s.record();
       s.produce();
       s.wait();
       s.consume();
     }},
    {"EventNeverRecorded", [](Scene& s) { s.wait(); }},
    {"ReuseWhileRead",
     [](Scene& s) {
       s.consume();
       s.produce();
     }},
    {"PageableCopyOvertaken",
     [](Scene& s) {
       const float values[kCount] = {};
       check(cudaMemcpy(s.data, values, kBytes, cudaMemcpyHostToDevice));
       s.consume();
     }},
    {"PinnedSourceOverwritten",
     [](Scene& s) {
       check(cudaMemcpyAsync(s.data, s.pinned, kBytes, cudaMemcpyHostToDevice, s.producer));
       s.pinned[3] = 1;
       check(cudaStreamSynchronize(s.producer));
     }},
    {"PinnedResultReadEarly",
     [](Scene& s) {
       fill<<<1, kCount, 0, s.consumer>>>(s.result, kCount);
       s.download();
       std::printf("read %f\n", s.pinned[1]);
     }},
    {"OverrunByOne", [](Scene& s) { fill<<<1, 2 * kCount>>>(s.data, kCount + 1); }},
    {"SharedOverrun",
     [](Scene& s) {
       check(cudaMalloc(&s.data, 2 * kBytes));
       reverse<<<1, kCount + 1>>>(s.data, true);
     }},
    {"UseAfterFree",
     [](Scene& s) {
       check(cudaFree(s.data));
       s.produce();
     }},
    {"MisalignedLoad", [](Scene& s) { s.consume(2, 4); }},
    {"HostReadsDeviceMemory", [](Scene& s) { std::printf("read %f\n", s.data[0]); }},
    {"MemoryOfAnotherDevice",
     [](Scene& s) {
       check(cudaDeviceEnablePeerAccess(1, 0));  // The wrong way round.
       check(cudaSetDevice(1));
       fill<<<1, kCount>>>(s.data, kCount);
     }},
    {"StreamOfAnotherDevice",
     [](Scene& s) {
       check(cudaSetDevice(1));
       s.produce();
     }},
    {"CublasHandleOfAnotherDevice",
     [](Scene& s) {
       check(cudaSetDevice(1));
       const cublasHandle_t handle = new_handle();
       check(cudaSetDevice(0));
       s.multiply(handle);
     }},
    {"CublasMissingWait",
     [](Scene& s) {
       s.produce();
       s.multiply(new_handle());
     }},
    {"MissingBarrier", [](Scene& s) { reverse<<<1, kCount>>>(s.data, false); }},
    {"MissingBarrierInOneWarp", [](Scene& s) { reverse<<<1, 32>>>(s.data, false); }},
    {"DeviceTooOld", [](Scene& s) { s.produce(); }},
    {"CallAfterMain", [](Scene& s) { outlives_main.reset(s.data); }},
    {"UnknownInstruction", [](Scene&) { unknown_instruction<<<1, 1>>>(); }},
    {"UnknownModifier",
     [](Scene& s) { unknown_modifier<<<1, 1>>>(reinterpret_cast<int*>(s.data)); }},
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 || !kCases.contains(argv[1])) return EXIT_FAILURE;
  Scene scene;
  kCases.at(argv[1])(scene);
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
}
