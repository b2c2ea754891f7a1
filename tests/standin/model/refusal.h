// A breach that real CUDA answers with an error code.
#pragma once

#include <driver_types.h>

namespace standin {

/// Thrown inside the stand-in, and caught at its entry points.
struct Refusal {
  cudaError_t error;
};

inline void require(bool condition, cudaError_t error) {
  if (!condition) throw Refusal{error};
}

}  // namespace standin
