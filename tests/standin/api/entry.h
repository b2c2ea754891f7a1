// What every entry point of the runtime does first and last.
#pragma once

#include <cuda_runtime_api.h>

#include "runtime/core/function_ref.h"
#include "tests/standin/model/machine.h"

namespace standin {

using Body = accrue::detail::FunctionRef<void(Machine&)>;

/// Runs `body` under the lock. A `Refusal` becomes the result and the thread's last error.
cudaError_t enter(Body body, const char* name = __builtin_FUNCTION());

/// For all but questions about devices and handles. NVIDIA does not say which calls make a context
/// on a thread that has none, so here they all do.
cudaError_t enter_context(Body body, const char* name = __builtin_FUNCTION());

}  // namespace standin
