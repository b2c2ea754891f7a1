// The names and messages of the errors that the stand-in gives.
#include <cuda_runtime_api.h>

namespace {

struct Description {
  cudaError_t error;
  const char* name;
  const char* message;
};

#define STANDIN_ERROR(error, message) \
  { error, #error, message }

constexpr Description kDescriptions[] = {
    STANDIN_ERROR(cudaSuccess, "no error"),
    STANDIN_ERROR(cudaErrorInvalidValue, "invalid argument"),
    STANDIN_ERROR(cudaErrorMemoryAllocation, "out of memory"),
    STANDIN_ERROR(cudaErrorInvalidConfiguration, "invalid configuration argument"),
    STANDIN_ERROR(cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"),
    STANDIN_ERROR(cudaErrorMissingConfiguration, "__global__ function call is not configured"),
    STANDIN_ERROR(cudaErrorInvalidDeviceFunction, "invalid device function"),
    STANDIN_ERROR(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    STANDIN_ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
    STANDIN_ERROR(cudaErrorNoKernelImageForDevice,
                  "no kernel image is available for execution on the device"),
    STANDIN_ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    STANDIN_ERROR(cudaErrorIllegalState, "the operation cannot be performed in the present state"),
    STANDIN_ERROR(cudaErrorNotReady, "device not ready"),
    STANDIN_ERROR(cudaErrorPeerAccessUnsupported,
                  "peer access is not supported between these two devices"),
    STANDIN_ERROR(cudaErrorPeerAccessAlreadyEnabled, "peer access is already enabled"),
    STANDIN_ERROR(cudaErrorStreamCaptureUnsupported,
                  "operation not permitted when stream is capturing"),
    STANDIN_ERROR(cudaErrorStreamCaptureInvalidated,
                  "operation failed due to a previous error during capture"),
    STANDIN_ERROR(cudaErrorStreamCaptureMerge,
                  "operation would result in a merge of separate capture sequences"),
    STANDIN_ERROR(cudaErrorStreamCaptureUnmatched,
                  "capture was not ended in the same stream as it began"),
    STANDIN_ERROR(cudaErrorStreamCaptureUnjoined, "capturing stream has unjoined work"),
    STANDIN_ERROR(cudaErrorStreamCaptureIsolation,
                  "dependency created on uncaptured work in another stream"),
    STANDIN_ERROR(cudaErrorStreamCaptureImplicit,
                  "operation would make the legacy stream depend on a capturing blocking stream"),
    STANDIN_ERROR(cudaErrorCapturedEvent,
                  "operation not permitted on an event last recorded in a capturing stream"),
    STANDIN_ERROR(cudaErrorStreamCaptureWrongThread,
                  "attempt to terminate a thread-local capture sequence from another thread"),
    STANDIN_ERROR(cudaErrorCallRequiresNewerDriver,
                  "API call is not supported in the installed CUDA driver"),
};

Description describe(cudaError_t error) {
  for (const Description& each : kDescriptions) {
    if (each.error == error) return each;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

}  // namespace

extern "C" {

const char* cudaGetErrorName(cudaError_t error) { return describe(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return describe(error).message; }

}  // extern "C"
