// What the losses share.
#pragma once

#include <accrue/ops.h>

#include <cstdint>

#include "runtime/core/check.h"

namespace accrue::detail {

inline void check_reduction(const char* op, std::int64_t reduction) {
  ACCRUE_CHECK(reduction >= Reduction::None && reduction <= Reduction::Sum, op,
               ": the reduction is ", reduction, ". Pass Reduction::None, Mean or Sum.");
}

inline Tensor reduce_loss(const Tensor& terms, std::int64_t reduction) {
  if (reduction == Reduction::None) return terms;
  return reduction == Reduction::Mean ? terms.mean() : terms.sum();
}

}  // namespace accrue::detail
