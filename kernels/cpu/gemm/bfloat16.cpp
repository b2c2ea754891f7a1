#include "kernels/cpu/gemm/bfloat16.h"

#include <accrue/dtype.h>

#include <atomic>
#include <bit>

#include "kernels/cpu/cpu.h"

namespace accrue::detail::kernel::cpu::gemm {
namespace {

/// Compares a product with plain loops. Its sizes reach every shape of tile, and its numbers are
/// small integers, whose sums are exact in any order.
bool is_sound(const BlockKernel& kernel) {
  constexpr Index kSide = 48;
  constexpr Index kSteps = 32;
  const auto left = [](Index row, Index k) { return static_cast<float>((3 * row + k) % 7 - 3); };
  const auto right = [](Index k, Index column) {
    return static_cast<float>((k * k + 5 * column) % 11 - 5);
  };
  const auto pair = [](BFloat16 low, BFloat16 high) {
    return std::bit_cast<Word>(std::uint32_t{high.bits} << 16 | low.bits);
  };
  Word a[kSide][kSteps];
  Word b[kSteps][kSide];
  float start[kSide];
  for (Index i = 0; i < kSide; ++i) {
    start[i] = static_cast<float>(i);
    for (Index step = 0; step < kSteps; ++step) {
      a[i][step] = pair(left(i, 2 * step), left(i, 2 * step + 1));
      b[step][i] = pair(right(2 * step, i), right(2 * step + 1, i));
    }
  }

  float wide[kSide][kSide];
  BFloat16 narrow[kSide][kSide];
  const LeftOperand rows{reinterpret_cast<const std::byte*>(a), sizeof a[0]};
  const RightOperand panels{b[0], kSide, kPairPanel};
  const KernelScope scope(kernel);
  kernel.multiply({rows, panels, start, 0, wide, kSide, kSide, kSide, kSteps});
  kernel.multiply({rows, panels, nullptr, 0, narrow, kSide, kSide, kSide, kSteps, true});

  for (Index row = 0; row < kSide; ++row) {
    for (Index column = 0; column < kSide; ++column) {
      float sum = 0;
      for (Index k = 0; k < 2 * kSteps; ++k) sum += left(row, k) * right(k, column);
      if (wide[row][column] != sum + start[column]) return false;
      if (narrow[row][column].bits != BFloat16(sum).bits) return false;
    }
  }
  return true;
}

// No lock, which fork() could leave held. Threads that race here come to the same choice.
constexpr BlockKernel kUndecided{};
constinit std::atomic<const BlockKernel*> chosen = &kUndecided;

}  // namespace

const BlockKernel* if_sound(const BlockKernel* kernel) {
  if (!kernel || is_sound(*kernel)) return kernel;
  if (const auto report = on_unsound_instructions.load()) report(kernel->name);
  return nullptr;
}

const BlockKernel* bfloat16_kernel() {
  if (chosen == &kUndecided) {
    chosen = if_sound(is_built_for_amx() ? amx_kernel() : avx512_bfloat16_kernel());
  }
  return chosen;
}

void set_bfloat16_kernel(const BlockKernel* kernel) { chosen = kernel; }

}  // namespace accrue::detail::kernel::cpu::gemm
