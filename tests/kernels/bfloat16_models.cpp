// Both instructions treat subnormal numbers as zeros, and round each fused step to nearest.
#include "tests/kernels/bfloat16_models.h"

#include <accrue/dtype.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/cpu/gemm/amx_tiles.h"
#include "kernels/cpu/gemm/avx512_tiles.h"

namespace accrue::detail::kernel::test {
namespace {

using cpu::gemm::Index;
using Line = std::array<float, 16>;

float without_subnormal(float x) { return std::abs(x) < 0x1p-126F ? x * 0 : x; }

/// sum + the product of two words' even (0) or odd (1) halves.
float add_term(float sum, float left, float right, int parity) {
  const auto half = [parity](float word) {
    const auto bits = std::bit_cast<std::uint32_t>(word);
    return without_subnormal(std::bit_cast<float>(parity == 0 ? bits << 16 : bits & 0xFFFF0000));
  };
  return without_subnormal(std::fma(half(left), half(right), without_subnormal(sum)));
}

struct Avx512Model {
  using Vector = Line;

  static Line zero() { return {}; }
  static Line load(const void* from) {
    Line line;
    std::memcpy(line.data(), from, sizeof line);
    return line;
  }
  static Line broadcast(const std::byte* from) {
    Line line;
    for (float& lane : line) std::memcpy(&lane, from, sizeof lane);
    return line;
  }
  static Line dot(Line sum, const Line& a, const Line& b) {
    for (int i = 0; i < 16; ++i) sum[i] = add_term(add_term(sum[i], a[i], b[i], 1), a[i], b[i], 0);
    return sum;
  }
  static void store(const Line& sum, void* to) { std::memcpy(to, sum.data(), sizeof sum); }
  static void narrow(const Line& sum, std::uint16_t* to) {
    for (int i = 0; i < 16; ++i) to[i] = BFloat16(without_subnormal(sum[i])).bits;
  }
  static void prefetch(const std::byte* /*base*/, Index /*offset*/) {}
};

/// As on the hardware, a thread may use the registers only while it has them configured.
class AmxModel {
 public:
  static void configure(const cpu::gemm::TileConfig& config) {
    EXPECT_EQ(config.palette, 1);
    for (int i = 0; i < 16; ++i) {
      EXPECT_EQ(config.rows[i], i < 8 ? 16 : 0);
      EXPECT_EQ(config.row_bytes[i], i < 8 ? 64 : 0);
    }
    is_configured = true;
  }
  static void release() { is_configured = false; }

  template <int kTile>
  static void zero() {
    tile(kTile) = {};
  }
  template <int kTile>
  static void load(const void* from, Index stride) {
    for (int r = 0; r < 16; ++r) {
      tile(kTile)[r] = Avx512Model::load(static_cast<const std::byte*>(from) + r * stride);
    }
  }
  template <int kTile>
  static void stream(const void* from, Index stride) {
    load<kTile>(from, stride);
  }
  template <int kTile>
  static void store(void* to, Index stride) {
    for (int r = 0; r < 16; ++r) {
      Avx512Model::store(tile(kTile)[r], static_cast<std::byte*>(to) + r * stride);
    }
  }
  template <int kSum, int kLeft, int kRight>
  static void dot() {
    static_assert(kSum != kLeft && kSum != kRight && kLeft != kRight);
    multiply(tile(kSum), tile(kLeft), tile(kRight));
  }
  static void narrow(const float* sums, std::uint16_t* to) {
    Avx512Model::narrow(Avx512Model::load(sums), to);
  }
  static void prefetch(const std::byte* /*base*/, Index /*offset*/) {}

 private:
  using Tile = std::array<Line, 16>;

  static Tile& tile(int number) {
    if (!is_configured) ADD_FAILURE() << "tile " << number << " was used without a configuration";
    return tiles.at(number);
  }

  /// The even and the odd terms form two chains from zero, which are added before they meet the
  /// sum.
  static void multiply(Tile& sums, const Tile& left, const Tile& right) {
    for (int r = 0; r < 16; ++r) {
      for (int c = 0; c < 16; ++c) {
        float chains[2] = {};
        for (int k = 0; k < 32; ++k) {
          chains[k % 2] = add_term(chains[k % 2], left[r][k / 2], right[k / 2][c], k % 2);
        }
        const float both = without_subnormal(chains[0] + chains[1]);
        sums[r][c] = without_subnormal(without_subnormal(sums[r][c]) + both);
      }
    }
  }

  static inline thread_local bool is_configured = false;
  static inline thread_local std::array<Tile, 8> tiles;
};

}  // namespace

constexpr BlockKernel kAmxModel = cpu::gemm::AmxTiles<AmxModel>::kernel();
constexpr BlockKernel kAvx512Model = cpu::gemm::Avx512Tiles<Avx512Model>::kernel();

}  // namespace accrue::detail::kernel::test
