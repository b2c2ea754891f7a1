// Accumulation on a GPU, beside a copy, cuBLAS and CUB: bench_gpu [cuda:N]
#include <cublas_v2.h>

#include "bench/gpu/cub_add.h"
#include "bench/gpu/timing.h"

namespace bench {
namespace {

using namespace accrue;
using Sizes = std::vector<std::int64_t>;

constexpr int kSkipped = 77;

void require(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw Error(cublasGetStatusString(status));
}
using bench::require;

kernels::Span span_of(const Tensor& x) { return {x.data_ptr(), x.dtype(), x.numel()}; }

/// The sizes of GPT-2's 148 parameters, with every width divided by `shrink`.
Sizes gpt2_sizes(std::int64_t shrink) {
  const std::int64_t width = 768 / shrink;
  Sizes sizes = {50257 / shrink * width, 1024 / shrink * width, width, width};
  for (int layer = 0; layer < 12; ++layer) {
    for (const std::int64_t times : {3, 1, 4, 4}) sizes.push_back(times * width * width);
    for (const std::int64_t times : {1, 1, 3, 1, 1, 1, 4, 1}) sizes.push_back(times * width);
  }
  return sizes;
}

class Benchmarks {
 public:
  Benchmarks(Device device, bool simulated)
      : stream_(device),
        guard_(stream_),
        handle_(static_cast<cudaStream_t>(stream_.handle())),
        table_(handle_, simulated) {
    require(cublasCreate(&blas_));
    require(cublasSetStream(blas_, handle_));
  }

  /// `shift` is how many elements the terms are from being aligned like the sums.
  void one_tensor(const std::string& size, std::int64_t bytes, ScalarType sum_type,
                  ScalarType term_type, std::int64_t shift = 0) {
    const std::int64_t count = bytes / static_cast<std::int64_t>(elementSize(sum_type));
    const Tensor sum = make(count, sum_type), term = make(count + shift, term_type).slice(0, shift);
    const Tensor copied = make(count, sum_type);
    const double moved = 2.0 * static_cast<double>(bytes);
    const double all = moved + static_cast<double>(count * elementSize(term_type));
    const auto adder = [&](const char* name, const std::function<void()>& run) {
      return adds(name, all, {sum}, {term}, run);
    };
    const auto copy = [&] {
      require(cudaMemcpyAsync(sum.data_ptr(), copied.data_ptr(), bytes, cudaMemcpyDeviceToDevice,
                              handle_));
    };

    std::vector<Contestant> contestants = {
        {"device copy", moved, copy, [&] { return copy(), sum.equal(copied); }},
        adder("accrue", [&] { kernels::accumulate(span_of(sum), span_of(term), {}, stream_); })};
    if (sum_type == term_type) {
      const cudaDataType type = sum_type == kFloat32 ? CUDA_R_32F : CUDA_R_16BF;
      contestants.push_back(adder("cublasAxpyEx", [&, type] {
        const float one = 1;
        require(cublasAxpyEx_64(blas_, count, &one, CUDA_R_32F, term.data_ptr(), type, 1,
                                sum.data_ptr(), type, 1, CUDA_R_32F));
      }));
    }
    if (sum_type == kFloat32 && term_type == kFloat32 && has_cub_add()) {
      contestants.push_back(adder("cub::DeviceTransform", [&] {
        require(cub_add(sum.data_ptr<float>(), term.data_ptr<float>(), count, handle_));
      }));
    }
    const std::string types = std::string(toString(sum_type)) + " += " + toString(term_type);
    table_.compare(types + ", " + size + (shift != 0 ? ", misaligned" : ""), contestants, 10);
  }

  void list(const std::string& name, const Sizes& sizes) {
    std::vector<Tensor> sums, terms;
    std::vector<kernels::Span> targets, sources;
    double bytes = 0;
    for (const std::int64_t count : sizes) {
      targets.push_back(span_of(sums.emplace_back(make(count, kFloat32))));
      sources.push_back(span_of(terms.emplace_back(make(count, kFloat32))));
      bytes += 12.0 * static_cast<double>(count);
    }
    const auto each = [&] {
      for (std::size_t i = 0; i < sums.size(); ++i) {
        kernels::accumulate(sums[i].data_ptr<float>(), terms[i].data_ptr<float>(), sizes[i], 1,
                            stream_);
      }
    };
    const auto together = [&] { kernels::accumulate(targets, sources, {}, stream_); };
    table_.compare(name,
                   {adds("one launch per tensor", bytes, sums, terms, each),
                    adds("accrue's list", bytes, sums, terms, together)},
                   10);
  }

 private:
  Tensor make(std::int64_t count, ScalarType type) const {
    return randint(-8, 9, {count}, dtype(type).device(stream_.device()));
  }

  static Contestant adds(const char* name, double bytes, const std::vector<Tensor>& sums,
                         const std::vector<Tensor>& terms, const std::function<void()>& run) {
    return {name, bytes, run, [=] {
              for (const Tensor& sum : sums) sum.fill_(100);
              run();
              return (cat(sums) - 100).equal(cat(terms).to(sums[0].dtype()));
            }};
  }

  const Stream stream_;
  const StreamGuard guard_;
  cudaStream_t handle_;
  Table table_;
  cublasHandle_t blas_ = nullptr;
};

int run(Device device) {
  if (!device.is_cuda()) throw Error(device.str() + " is not a CUDA device");
  if (!cuda::is_available()) {
    std::printf("Skipped. %s\n", std::string(cuda::why_unavailable()).c_str());
    return kSkipped;
  }
  const DeviceProperties card = device_properties(device);
  try {
    synchronize(device);
  } catch (const Error& error) {
    if (card.refusal.empty()) throw;
    std::printf("Skipped. %s\n", error.what());
    return kSkipped;
  }
  require(cudaSetDevice(std::max(device.index(), 0)));
  std::printf("%s, capability %d.%d, TF32 %s\n\n", std::string(card.name).c_str(),
              card.capability.first, card.capability.second, cuda::allow_tf32() ? "on" : "off");

  const bool simulated = card.name.starts_with("Stand-in");
  const std::string size = simulated ? "16 KiB" : "256 MiB";
  const std::int64_t bytes = simulated ? 16 << 10 : 256 << 20;
  Benchmarks benchmarks(device, simulated);
  benchmarks.one_tensor(size, bytes, kFloat32, kFloat32);
  benchmarks.one_tensor(size, bytes, kFloat32, kFloat32, 1);
  benchmarks.one_tensor(size, bytes, kFloat32, kBFloat16);
  benchmarks.one_tensor(size, bytes, kBFloat16, kBFloat16);
  benchmarks.list("300 small tensors", Sizes(300, simulated ? 8 : 1024));
  benchmarks.list("GPT-2's parameters", gpt2_sizes(simulated ? 128 : 1));
  if (simulated)
    std::puts("\nThe device is simulated, so the tensors are small and nothing was timed.");
  return 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  return bench::run(argc > 1 ? argv[1] : "cuda:0");
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}
