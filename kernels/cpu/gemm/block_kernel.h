// A micro-kernel that multiplies blocks of 32-bit words, whatever instruction it uses.
//
// A word holds one float, or two bfloat16 that are neighbours along k. Seen so, float32 FMA,
// AVX512-BF16 and AMX all read the same layouts: the left operand as plain rows, and the right one
// as panels. Products and attention are therefore written once, over a BlockKernel.
#pragma once

#include <cstddef>
#include <cstdint>

namespace accrue::detail::kernel::cpu::gemm {

using Index = std::int64_t;

/// Only ever moved, never computed with, unless it holds a float.
using Word = float;

/// The columns of a Block are a multiple of this.
inline constexpr Index kColumnUnit = 16;
/// The columns in a panel, for the kernels whose words hold pairs.
inline constexpr Index kPairPanel = 32;

/// Rows of words, at any alignment.
struct LeftOperand {
  const std::byte* data;
  Index stride;  ///< In bytes.

  LeftOperand from(Index row, Index step) const {
    return {data + row * stride + step * Index{sizeof(Word)}, stride};
  }
};

/// Word (step, column) is data[column / panel * panel_stride + step * stride + column % panel].
struct RightOperand {
  Word* data;
  Index stride;
  Index panel_stride;
};

/// c = start + a @ b. Each element is one chain of additions along k, which begins at `start`.
struct Block {
  LeftOperand a;
  RightOperand b;
  const float* start;  ///< Null for zeros. May be c.
  Index start_stride;
  void* c;
  Index c_stride;
  Index rows, columns, steps;  ///< Positive multiples of their units.
  bool narrows = false;        ///< c is bfloat16, not float. Only for pairs.
  bool adds_last = false;      ///< `start` may be added after the chain, which is more accurate.
  bool fetches = false;        ///< The rows below `a` come next, and may not be in a cache.
};

struct BlockKernel {
  const char* name;
  Index terms;  ///< In a word: 1 or 2.
  Index panel;
  Index row_unit;
  Index step_unit;
  Index max_steps;  ///< With more, a tile's rows of `a` would leave the L1 cache.
  void (*multiply)(const Block& block);
  /// If not null, a thread calls these before and after a run of `multiply`.
  void (*begin)() = nullptr;
  void (*end)() = nullptr;

  /// Cutting k at a multiple of this changes no bit of a chain.
  Index k_unit() const { return terms * step_unit; }
  Index steps(Index k) const { return (k + k_unit() - 1) / k_unit() * step_unit; }
};

/// While it lives, this thread may call the kernel.
class KernelScope {
 public:
  explicit KernelScope(const BlockKernel& kernel) : end_(kernel.end) {
    if (kernel.begin) kernel.begin();
  }
  KernelScope(const KernelScope&) = delete;
  KernelScope& operator=(const KernelScope&) = delete;
  ~KernelScope() {
    if (end_) end_();
  }

 private:
  void (*end_)();
};

}  // namespace accrue::detail::kernel::cpu::gemm
