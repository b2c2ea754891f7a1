// The instructions of tensor cores. The layouts of their fragments are from the PTX manual, under
// "Matrix Fragments for mma.m16n8k16" and "ldmatrix".
#include <cstring>

#include "tests/standin/model/machine.h"
#include "tests/standin/narrow.h"
#include "tests/standin/ptx/lanewise.h"
#include "tests/standin/ptx/locate.h"

namespace standin::ptx {
namespace {

/// Returns whether to go on: all of the warp is here, and products are not skipped.
bool assemble_warp(Warp& warp, Lanes lanes) {
  if (!warp.gather(kAllLanes)) return false;
  if (lanes != kAllLanes) stop("only some threads of a warp run a matrix instruction");
  return Machine::get().multiplies;
}

/// The operands are the address, and a register for each matrix.
template <bool kTransposes>
void load_matrices(Warp& warp, const Instruction& instruction, Lanes lanes) {
  if (!assemble_warp(warp, lanes)) return;
  u16 rows[kWarpSize][8];
  for (int lane = 0; lane < 8 * instruction.count; ++lane) {
    const u64 address = warp[instruction.operands[0]][lane] + instruction.immediate;
    std::memcpy(rows[lane], locate<false>(warp, lane, Space::Shared, address, 16), 16);
  }
  for (int matrix = 0; matrix < instruction.count; ++matrix) {
    const auto element = [&](int row, int column) -> u32 {
      return kTransposes ? rows[8 * matrix + column][row] : rows[8 * matrix + row][column];
    };
    for (int lane = 0; lane < kWarpSize; ++lane) {
      warp[instruction.operands[1 + matrix]][lane] =
          element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  }
}

template <class T>
const std::vector<float>& values_by_bits() {
  static const std::vector<float> table = [] {
    std::vector<float> values(1 << 16);
    for (std::size_t bits = 0; bits < values.size(); ++bits) {
      values[bits] = static_cast<float>(static_cast<double>(std::bit_cast<T>(u16(bits))));
    }
    return values;
  }();
  return table;
}

/// d = a @ b + c, with 4, 4, 2 and 4 registers. The manual leaves the order of the sum open.
template <class T>
void multiply_matrices(Warp& warp, const Instruction& instruction, Lanes lanes) {
  if (!assemble_warp(warp, lanes)) return;
  const float* const value = values_by_bits<T>().data();
  float a[16][16], b[16][8], c[16][8];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int group = lane / 4, pair = lane % 4 * 2;
    const auto half = [&](int first, int i) {
      return value[u16(warp[instruction.operands[first + i / 2]][lane] >> 16 * (i % 2))];
    };
    for (int i = 0; i < 8; ++i) a[group + i / 2 % 2 * 8][pair + i % 2 + i / 4 * 8] = half(4, i);
    for (int i = 0; i < 4; ++i) {
      b[pair + i % 2 + i / 2 * 8][group] = half(8, i);
      c[group + i / 2 * 8][pair + i % 2] =
          std::bit_cast<float>(u32(warp[instruction.operands[10 + i]][lane]));
    }
  }
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 16; ++k) {
      for (int column = 0; column < 8; ++column) c[row][column] += a[row][k] * b[k][column];
    }
  }
  if (Machine::get().settings.has_wrong_mma) std::swap(c[1], c[8]);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 4; ++i) {
      warp[instruction.operands[i]][lane] = to_bits(c[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2]);
    }
  }
}

void take_all(Statement& s, std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view each : modifiers) {
    if (!s.take(each)) s.reject();
  }
}

}  // namespace

bool decode_matrix(Statement& s) {
  if (s.is("ldmatrix")) {
    take_all(s, {"sync", "aligned", "m8n8", "shared", "b16"});
    const std::vector<Operand>& results = s.arguments.at(0).parts;
    const int log_count = s.take_any({"x1", "x2", "x4"});
    if (log_count < 0 || results.size() != 1U << log_count) s.reject();
    Instruction& load =
        s.emit(s.take("trans") ? load_matrices<true> : load_matrices<false>, {s[1]});
    load.immediate = s.arguments[1].offset;
    load.count = static_cast<std::uint8_t>(results.size());
    std::ranges::copy(results, load.operands.begin() + 1);
    return true;
  }
  if (!s.is("mma")) return false;
  const bool is_bfloat = s.take("bf16");
  if (!is_bfloat) take_all(s, {"f16"});
  take_all(s,
           {"sync", "aligned", "m16n8k16", "row", "col", "f32", "f32", is_bfloat ? "bf16" : "f16"});
  std::vector<Operand> all;
  for (const Argument& each : s.arguments)
    all.insert(all.end(), each.parts.begin(), each.parts.end());
  if (all.size() != 14) s.reject();
  std::ranges::copy(
      all,
      s.emit(is_bfloat ? multiply_matrices<BFloat> : multiply_matrices<Half>, {}).operands.begin());
  return true;
}

}  // namespace standin::ptx
