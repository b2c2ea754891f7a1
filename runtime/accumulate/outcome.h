// What an accumulation did and why, for a trace.
#pragma once

#include "runtime/device/trace_log.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

struct Outcome {
  Action action;
  const char* reason;
};

inline constexpr const char* kAccumulateGrad = "AccumulateGrad";
inline constexpr const char* kRecording = "create_graph records the sum";

/// Why memory with this sharing cannot be taken over or overwritten. Null if it can.
constexpr const char* obstacle(Sharing sharing) {
  switch (sharing) {
    case Sharing::Handle: return "the tensor is held elsewhere too";
    case Sharing::Storage: return "another tensor shares the memory";
    case Sharing::Foreign: return "the memory is not accrue's";
    case Sharing::Stream: return "another stream may still be reading the memory";
    default: return nullptr;
  }
}

}  // namespace accrue::detail
