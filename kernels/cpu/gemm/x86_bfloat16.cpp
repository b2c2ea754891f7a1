// The real instructions behind the AMX and AVX512-BF16 tile loops, and whether they can be used.
#include "kernels/cpu/gemm/bfloat16.h"

#if defined(__x86_64__) && defined(__linux__) && !defined(ACCRUE_NO_AVX512)

#include <cpuid.h>
#include <hwy/base.h>
#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

// Only what is defined from here to the matching pop may use the instructions.
HWY_PUSH_ATTRIBUTES("avx512f,avx512bw,avx512vl,avx512bf16")

#include "kernels/cpu/gemm/amx_tiles.h"
#include "kernels/cpu/gemm/avx512_tiles.h"

namespace accrue::detail::kernel::cpu::gemm {
namespace {

/// The address may lie outside any object, so it is not formed as a pointer.
HWY_INLINE void prefetch_beyond(const std::byte* base, Index offset) {
  asm volatile("prefetcht1 (%0,%1)" ::"r"(base), "r"(offset));
}

struct Avx512 {
  using Vector = __m512;

  static HWY_INLINE Vector zero() { return _mm512_setzero_ps(); }
  static HWY_INLINE Vector load(const float* from) { return _mm512_loadu_ps(from); }
  static HWY_INLINE Vector broadcast(const std::byte* from) {
    Word word;
    std::memcpy(&word, from, sizeof word);
    return _mm512_set1_ps(word);
  }
  static HWY_INLINE Vector dot(Vector sum, Vector a, Vector b) {
    return _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
  }
  static HWY_INLINE void store(Vector sum, float* to) { _mm512_storeu_ps(to, sum); }
  static HWY_INLINE void narrow(Vector sum, std::uint16_t* to) {
    _mm256_storeu_epi16(to, reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(sum)));
  }
  static HWY_INLINE void prefetch(const std::byte* base, Index offset) {
    prefetch_beyond(base, offset);
  }
};

// Assembly, because GCC 12's intrinsics do not tell the compiler which memory they touch.
struct Amx {
  static void configure(const TileConfig& config) { asm volatile("ldtilecfg %0" ::"m"(config)); }
  static void release() { asm volatile("tilerelease"); }

  template <int kTile>
  static HWY_INLINE void zero() {
    asm volatile("tilezero %%tmm%c0" ::"i"(kTile));
  }
  template <int kTile>
  static HWY_INLINE void load(const void* from, Index stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kTile>
  static HWY_INLINE void stream(const void* from, Index stride) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kSum, int kLeft, int kRight>
  static HWY_INLINE void dot() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSum), "i"(kLeft), "i"(kRight));
  }
  template <int kTile>
  static HWY_INLINE void store(void* to, Index stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(stride), "i"(kTile) : "memory");
  }
  static HWY_INLINE void narrow(const float* sums, std::uint16_t* to) {
    Avx512::narrow(Avx512::load(sums), to);
  }
  static HWY_INLINE void prefetch(const std::byte* base, Index offset) {
    prefetch_beyond(base, offset);
  }
};

constexpr BlockKernel kAvx512 = Avx512Tiles<Avx512>::kernel();
constexpr BlockKernel kAmx = AmxTiles<Amx>::kernel();

}  // namespace
}  // namespace accrue::detail::kernel::cpu::gemm

HWY_POP_ATTRIBUTES

namespace accrue::detail::kernel::cpu::gemm {

const BlockKernel* avx512_bfloat16_kernel() {
  return __builtin_cpu_supports("avx512bf16") ? &kAvx512 : nullptr;
}

bool is_built_for_amx() {
  constexpr unsigned kBf16AndTiles = 1U << 22 | 1U << 24;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (edx & kBf16AndTiles) == kBf16AndTiles;
}

const BlockKernel* amx_kernel() {
  // Linux makes room for the tile registers in signal frames only when a process asks.
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  const bool usable = avx512_bfloat16_kernel() && is_built_for_amx() &&
                      syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return usable ? &kAmx : nullptr;
}

}  // namespace accrue::detail::kernel::cpu::gemm

#else

namespace accrue::detail::kernel::cpu::gemm {

const BlockKernel* avx512_bfloat16_kernel() { return nullptr; }
bool is_built_for_amx() { return false; }
const BlockKernel* amx_kernel() { return nullptr; }

}  // namespace accrue::detail::kernel::cpu::gemm

#endif
