// Attention in tiles, after Dao et al., "FlashAttention" (2022). No more than one tile of scores
// ever exists for each thread, and backward computes them again.
//
// A tile is transposed: a row is a key, and a column a query. Maxima and sums over keys then run
// down the columns, a vector of queries at a time, and the probabilities lie as the next product
// wants its right operand. Tiles start at fixed positions and every sum takes them in order, so the
// bits do not depend on how threads share the work.
#include "kernels/cpu/family.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/attention/backward.inl"
#include "kernels/cpu/attention/forward.inl"

namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

void add_attention(Table& table) {
  table[Op::Attention] = attention;
  table[Op::AttentionGrad] = attention_grad;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE

#if HWY_ONCE
ACCRUE_EXPORT_FAMILY(add_attention)
#endif
