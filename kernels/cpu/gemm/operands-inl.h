// Chooses a BlockKernel, and packs matrices of any layout into the words that it reads.
// operands.inl has the definitions, which gemm.cpp compiles.
#if defined(ACCRUE_KERNELS_CPU_GEMM_OPERANDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_GEMM_OPERANDS_INL_H
#undef ACCRUE_KERNELS_CPU_GEMM_OPERANDS_INL_H
#else
#define ACCRUE_KERNELS_CPU_GEMM_OPERANDS_INL_H
#endif

#include "kernels/cpu/gemm/block_kernel.h"
#include "kernels/cpu/gemm/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

using gemm::BlockKernel;
using gemm::LeftOperand;
using gemm::RightOperand;
using gemm::round_up;
using gemm::Word;

/// An odd number of cache lines, so that rows this far apart fall in different cache sets.
constexpr Index spaced(Index words) { return round_up(words, 16) | 16; }

/// For operands of any floating type but float64.
const BlockKernel& block_kernel(ScalarType type);

/// Memory for a left operand, with room for the padding that packing adds.
struct LeftBuffer {
  Word* data;
  Index stride;

  operator LeftOperand() const {
    return {reinterpret_cast<const std::byte*>(data), stride * Index{sizeof(Word)}};
  }
  LeftOperand from(Index row, Index step) const { return LeftOperand(*this).from(row, step); }
};

/// A right operand has whole panels, and room for the padding of its columns.
inline Index right_unit(const BlockKernel& kernel) {
  return std::max(kernel.panel, gemm::kColumnUnit);
}

/// The words that a right operand takes, and its layout in them.
inline Index right_size(const BlockKernel& kernel, Index steps, Index columns) {
  return steps * round_up(columns, right_unit(kernel));
}
inline RightOperand right_operand(const BlockKernel& kernel, Word* data, Index steps) {
  return {data, kernel.panel, steps * kernel.panel};
}

/// A size, and what it is padded to with zeros.
struct Padded {
  Index size;
  Index padded;
};

void pack_left(const BlockKernel& kernel, const Matrix& a, Padded rows, Index k, Index steps,
               const LeftBuffer& to);

/// A word pairs rows that are `distance` apart, within each group of twice that many.
void pack_right(const BlockKernel& kernel, const Matrix& b, Index k, Index steps, Padded columns,
                const RightOperand& to, Index distance = 1);

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
