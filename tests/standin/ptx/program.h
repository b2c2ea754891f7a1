// A kernel in the form in which it is run. Each instruction acts on a whole warp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace standin::ptx {

constexpr int kWarpSize = 32;

/// One bit for each thread of a warp.
using Lanes = std::uint32_t;
constexpr Lanes kAllLanes = ~Lanes{0};

/// One register of a warp. A reader takes the low bits that its type needs, and the rest may hold
/// anything. A predicate is a `Lanes` in the first element.
using Row = std::array<std::uint64_t, kWarpSize>;

struct Operand {
  std::uint32_t is_constant : 1;
  std::uint32_t index : 31;
};

constexpr Operand kDiscard{0, 0};
constexpr Operand kCarry{0, 1};
constexpr Operand kTrue{1, 0};

/// Each space but the global one is a window of generic addresses, so `cvta` changes nothing and
/// an access to the wrong space is seen.
enum class Space : std::uint8_t { Global, Shared, Local, Parameter, Table, Generic };

constexpr std::uint64_t kWindowBytes = 1 << 24;

constexpr std::uint64_t window(Space space) {
  return 0x7000'0000 + static_cast<std::uint64_t>(space) * kWindowBytes;
}

constexpr Space space_of(std::uint64_t address) {
  if (address < window(Space::Shared) || address >= window(Space::Generic)) return Space::Global;
  return static_cast<Space>((address - window(Space::Global)) / kWindowBytes);
}

class Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&, Lanes);

struct Instruction {
  Handler run;
  Operand guard;
  Lanes guard_flip;
  std::array<Operand, 14> operands;  ///< The result comes first.
  Space space;
  std::uint8_t count;      ///< Of the elements of a vector.
  bool is_strong;          ///< Volatile or atomic: meant to race.
  std::int64_t immediate;  ///< An offset, a branch target or a mode.
};

struct Parameter {
  std::size_t offset;
  std::size_t bytes;
};

struct Program {
  std::vector<Instruction> code;
  std::vector<Row> constants;
  std::vector<std::byte> tables;  ///< The module's variables that the kernel uses. Read-only.
  std::vector<Parameter> parameters;
  std::uint32_t registers = kCarry.index + 1;
  std::size_t parameter_bytes = 0;
  std::size_t local_bytes = 0;
  std::size_t shared_bytes = 0;
  std::size_t max_threads = 1024;
};

/// Dynamic shared memory starts after the most static shared memory that a kernel can have.
constexpr std::size_t kDynamicShared = 48 << 10;

}  // namespace standin::ptx
