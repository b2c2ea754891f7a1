// The operations of families/head.h, made of others on a tile of logits at a time.
#pragma once

#include <algorithm>
#include <functional>

#include "kernels/op.h"

namespace accrue::detail::kernel {

/// How many floats of room the call needs.
std::int64_t head_tile_size(const Call& call);

/// `op` is Head or HeadGrad. Stops at the first operation that `run` fails.
Status head_in_tiles(Op op, const Call& call, float* room,
                     const std::function<Status(Op, const Call&)>& run);

}  // namespace accrue::detail::kernel
