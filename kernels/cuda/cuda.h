// What the CUDA back end sees of the CUDA kernels.
//
// They keep the contracts of api.h and families/, with two differences. A bad index is skipped and
// noted in a Fault, since the host cannot wait to hear of it; the other entries are still
// processed. And any other failure leaves through the Context, as an exception.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <functional>

#include "kernels/op.h"

namespace accrue::detail::kernel::cuda {

/// Host memory that kernels can write.
struct Fault {
  const char* op;  ///< Null while no index has been out of range. It is written last.
  std::int64_t index;
  std::int64_t limit;
};

/// The surroundings of one call. The stream's device is current.
class Context {
 public:
  /// Memory for this call's work, aligned to 256 bytes.
  virtual void* scratch(std::size_t bytes) = 0;
  /// A handle that works on the stream, and that no other thread uses during this call.
  virtual cublasHandle_t blas() = 0;
  /// Whether the card has the instructions of tensor_cores/, and they passed their trial.
  virtual bool has_tensor_cores() = 0;
  virtual void check(cudaError_t status, const char* call) = 0;
  virtual void check(cublasStatus_t status, const char* call) = 0;

  template <class T>
  T* scratch_of(std::int64_t count) {
    return static_cast<T*>(scratch(count * sizeof(T)));
  }

  const char* op = nullptr;
  cudaStream_t stream = nullptr;
  Fault* fault = nullptr;
  int multiprocessors = 0;
  bool allow_tf32 = false;
  std::span<std::byte> workspace;  ///< That of the handle, once it has been asked for.

 protected:
  ~Context() = default;
};

/// Queues the call on the context's stream, without waiting for anything.
using Launcher = void (*)(const Call& call, Context& context);
using Launchers = OpTable<Launcher>;

const Launchers& launchers();

/// Calls the launcher of `op`. It is an error if there is none.
void run(Op op, const Call& call, Context& context);

/// Compares the kernels of tensor_cores/ with the portable ones, and waits for the stream. Returns
/// the name of one that differs, or null. It tells the context which to run with `choose`.
const char* try_tensor_cores(Context& context, const std::function<void(bool fast)>& choose);

/// The lowest compute capability that the kernels were built for, times ten.
int lowest_architecture();
/// The same for those of tensor_cores/. It is under 80 if the build has none.
int lowest_tensor_core_architecture();

}  // namespace accrue::detail::kernel::cuda
