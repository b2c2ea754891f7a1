// The one function that libaccrue_cuda.so exports. The library uses no symbol of the program that
// loads it, so that program need export none.
#pragma once

#include "runtime/device/backend.h"

namespace accrue::detail::gpu {

/// What the back end may ask of the runtime.
struct Host {
  bool (*allow_tf32)();
};

struct Opened {
  Backend* backend;     ///< Null if there is no device. It lives until the process ends.
  const char* problem;  ///< Then, why.
};

using Open = Opened(const Host& host);

}  // namespace accrue::detail::gpu

// The number changes with Backend, Host and kernels/api.h, so that a stale library is refused.
#define ACCRUE_CUDA_ENTRY accrue_cuda_open_1
#define ACCRUE_CUDA_ENTRY_NAME "accrue_cuda_open_1"
