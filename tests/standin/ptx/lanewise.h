// Makes an instruction's handler from a function of one thread's values.
#pragma once

#include <type_traits>
#include <utility>

#include "tests/standin/ptx/statement.h"
#include "tests/standin/ptx/warp.h"

namespace standin::ptx {

using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s64 = std::int64_t;

template <class T>
using BitsOf =
    std::conditional_t<sizeof(T) == 2, u16, std::conditional_t<sizeof(T) == 4, u32, u64>>;

template <class T>
T from_bits(u64 bits) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(bits);
  } else {
    return std::bit_cast<T>(static_cast<BitsOf<T>>(bits));
  }
}

/// Extends the sign, as PTX does for a register that is wider than the instruction's type.
template <class T>
u64 to_bits(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<u64>(value);
  } else {
    return std::bit_cast<BitsOf<T>>(value);
  }
}

template <class Function, class Result, class... Sources, std::size_t... kIndex>
Handler lanewise(Result (Function::*)(Sources...) const, std::index_sequence<kIndex...>) {
  return [](Warp& warp, const Instruction& instruction, Lanes lanes) {
    const std::array sources{warp[instruction.operands[kIndex + 1]].data()...};
    const auto value = [&](int lane) {
      return Function()(from_bits<Sources>(sources[kIndex][lane])...);
    };
    if constexpr (std::is_same_v<Result, bool>) {
      warp.set_predicate(instruction.operands[0], lanes, lanes_where(lanes, value));
    } else {
      set_lanes(warp[instruction.operands[0]], lanes,
                [&](int lane) { return to_bits(value(lane)); });
    }
  };
}

template <class Function, class Result, class... Sources>
constexpr std::size_t arity(Result (Function::*)(Sources...) const) {
  return sizeof...(Sources);
}

/// The parameters of `Function`, a lambda without captures, say how to read the sources. A `bool`
/// result goes to a predicate.
template <class Function>
Handler lanewise(Function) {
  return lanewise(&Function::operator(), std::make_index_sequence<arity(&Function::operator())>());
}

/// Calls `make` with a value of the C++ type, or gives no handler if there is no such type.
template <class Make>
Handler with_integer(Type type, Make make) {
  if (!type.is_integer()) return nullptr;
  const bool is_signed = type.kind == Type::Signed;
  switch (type.bytes) {
    case 2: return is_signed ? make(std::int16_t{0}) : make(u16{0});
    case 4: return is_signed ? make(std::int32_t{0}) : make(u32{0});
    case 8: return is_signed ? make(s64{0}) : make(u64{0});
    default: return nullptr;
  }
}

template <class Make>
Handler with_float(Type type, Make make) {
  if (type.kind != Type::Float || type.bytes < 4) return nullptr;
  return type.bytes == 4 ? make(float{0}) : make(double{0});
}

}  // namespace standin::ptx
