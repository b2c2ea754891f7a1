#include "runtime/backends/cuda/card.h"

#include <algorithm>

namespace accrue::detail::gpu {
namespace {

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

/// Why the build has no code that a card of this architecture can run, or nothing.
std::string why_refused(Site site, int own) {
  const std::string remedy = "uild with -DACCRUE_CUDA_ARCHITECTURES=" + std::to_string(own);
  // The lowest architecture's PTX is always embedded, and any later card can compile that.
  if (const int lowest = kernel::cuda::lowest_architecture(); own < lowest) {
    return "this build has code only from " + std::to_string(lowest / 10) + "." +
           std::to_string(lowest % 10) + " on. B" + remedy;
  }
  const std::initializer_list<int> machine_code = {ACCRUE_MACHINE_CODE};
  const auto runs = [&](int built) { return built / 10 == own / 10 && built <= own; };
  if (std::ranges::any_of(machine_code, runs)) return {};
  int driver = 0;
  ACCRUE_CUDA(site, cudaDriverGetVersion, &driver);
  if (driver / 10 >= CUDART_VERSION / 10) return {};
  return "this build has only PTX for it, from CUDA " + version_text(CUDART_VERSION) +
         ", and the driver compiles PTX up to " + version_text(driver) +
         ". Update the driver, or b" + remedy;
}

}  // namespace

void check_blas(Site site, cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) site.fail(call, cublasGetStatusString(status));
}

Card::Card(int index) : index_(index) {
  cudaDeviceProp found{};
  ACCRUE_CUDA((Site{"cuda", index}), cudaGetDeviceProperties, &found, index);
  name_ = found.name;
  multiprocessors_ = found.multiProcessorCount;
  const int own = 10 * found.major + found.minor;
  refusal_ = why_refused({"cuda", index}, own);
  if (const int lowest = kernel::cuda::lowest_tensor_core_architecture();
      lowest >= 80 && own >= lowest) {
    tensor_cores = TensorCores::Untried;
  }
  properties_ = {
      name_, {found.major, found.minor}, static_cast<std::int64_t>(found.totalGlobalMem), refusal_};
}

CUcontext Card::context(std::string_view op) {
  check_not_forked({op, index_});
  if (CUcontext known = context_.load(std::memory_order_acquire)) return known;
  const std::lock_guard lock(mutex_);
  if (!context_) context_ = open_context({op, index_});
  return context_;
}

void Card::reach_out_to(Site site, int peer) {
  const std::lock_guard lock(mutex_);
  if (!peers_tried_.insert(peer).second) return;
  int possible = 0;
  ACCRUE_CUDA(site, cudaDeviceCanAccessPeer, &possible, index_, peer);
  if (possible == 0) return;
  const cudaError_t status = cudaDeviceEnablePeerAccess(peer, 0);
  // The host program may have enabled it, and a card can have only so many peers.
  if (status == cudaErrorPeerAccessAlreadyEnabled || status == cudaErrorTooManyPeers) {
    cudaGetLastError();
  } else {
    site.check(status, "cudaDeviceEnablePeerAccess");
  }
}

cublasHandle_t Card::blas(Site site) {
  if (blas_) return blas_;
  cublasHandle_t handle = nullptr;
  check_blas(site, cublasCreate(&handle), "cublasCreate");
  check_blas(site, cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
             "cublasSetMathMode");
  return blas_ = handle;
}

}  // namespace accrue::detail::gpu
