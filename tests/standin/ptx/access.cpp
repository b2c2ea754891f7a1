// Loads, stores and atomics.
#include <algorithm>
#include <cstring>

#include "tests/standin/ptx/lanewise.h"
#include "tests/standin/ptx/locate.h"

namespace standin::ptx {
namespace {

/// For the address in the first operand.
template <bool kWrites>
[[gnu::always_inline]] inline auto locate(Warp& warp, const Instruction& instruction, int lane,
                                          std::size_t bytes) {
  const u64 address = warp[instruction.operands[0]][lane] + instruction.immediate;
  return ptx::locate<kWrites>(warp, lane, instruction.space, address, bytes, instruction.is_strong);
}

template <class T>
T read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void load(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const std::size_t count = instruction.count;
  for_each_lane(lanes, [&](int lane) {
    const std::byte* from = locate<false>(warp, instruction, lane, count * sizeof(T));
    for (std::size_t i = 0; i < count; ++i) {
      warp[instruction.operands[i + 1]][lane] = to_bits(read<T>(from + i * sizeof(T)));
    }
  });
}

/// Most loads are of a parameter that all threads want.
template <class T>
void load_parameter(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const int first = std::countr_zero(lanes);
  const Row& address = warp[instruction.operands[0]];
  if (!instruction.operands[0].is_constant &&
      lanes_where(lanes, [&](int lane) { return address[lane] != address[first]; }) != 0) {
    return load<T>(warp, instruction, lanes);
  }
  const std::byte* from = locate<false>(warp, instruction, first, instruction.count * sizeof(T));
  for (std::size_t i = 0; i < instruction.count; ++i) {
    const u64 value = to_bits(read<T>(from + i * sizeof(T)));
    set_lanes(warp[instruction.operands[i + 1]], lanes, [&](int) { return value; });
  }
}

template <class T>
void store(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const std::size_t count = instruction.count;
  for_each_lane(lanes, [&](int lane) {
    std::byte* to = locate<true>(warp, instruction, lane, count * sizeof(T));
    for (std::size_t i = 0; i < count; ++i) {
      const auto value = static_cast<T>(warp[instruction.operands[i + 1]][lane]);
      std::memcpy(to + i * sizeof(T), &value, sizeof value);
    }
  });
}

template <class Make>
Handler with_bits(Type type, Make make) {
  const bool is_signed = type.kind == Type::Signed;
  if (type.bytes == 1) return is_signed ? make(std::int8_t{0}) : make(std::uint8_t{0});
  return with_integer({is_signed ? Type::Signed : Type::Unsigned, type.bytes}, make);
}

/// The operands are the address, the old value and up to two sources.
template <class T, class Update>
Handler atomic(Update) {
  return [](Warp& warp, const Instruction& instruction, Lanes lanes) {
    for_each_lane(lanes, [&](int lane) {
      const auto at = [&](int operand) -> u64& {
        return warp[instruction.operands[operand]][lane];
      };
      std::byte* const target = locate<true>(warp, instruction, lane, sizeof(T));
      const T old = read<T>(target);
      const auto updated = static_cast<T>(Update()(old, T(at(2)), T(at(3))));
      std::memcpy(target, &updated, sizeof updated);
      at(1) = to_bits(old);
    });
  };
}

// Floating-point atomics are left out: their results depend on an order that is fixed here.
template <class T>
Handler atomic_of_type(Statement& s) {
  if constexpr (sizeof(T) >= 4) {
    if (s.take("add")) return atomic<T>([](T old, T a, T) { return u64(old) + u64(a); });
    if (s.take("min")) return atomic<T>([](T old, T a, T) { return std::min(old, a); });
    if (s.take("max")) return atomic<T>([](T old, T a, T) { return std::max(old, a); });
  }
  if constexpr (sizeof(T) >= 4 && std::is_unsigned_v<T>) {
    if (s.take("inc")) return atomic<T>([](T old, T a, T) { return old >= a ? 0 : old + 1; });
    if (s.take("and")) return atomic<T>([](T old, T a, T) { return old & a; });
    if (s.take("or")) return atomic<T>([](T old, T a, T) { return old | a; });
    if (s.take("xor")) return atomic<T>([](T old, T a, T) { return old ^ a; });
    if (s.take("exch")) return atomic<T>([](T, T a, T) { return a; });
    if (s.take("cas")) return atomic<T>([](T old, T a, T b) { return old == a ? b : old; });
  }
  return nullptr;
}

Space take_space(Statement& s, Operand address) {
  if (s.take("global")) return Space::Global;
  if (s.take("shared") || s.take("shared::cta")) return Space::Shared;
  if (s.take("local")) return Space::Local;
  if (s.take("const")) return Space::Table;
  if (!s.take("param")) return Space::Generic;
  // The parameters of a call are local variables.
  return address.is_constant ? space_of(s.program.constants[address.index][0]) : Space::Parameter;
}

/// Returns whether the access is strong. Every order holds here, as only one warp runs at a time.
bool take_ordering(Statement& s) {
  s.take_any({"cta", "gpu", "sys"});
  return s.take_any({"volatile", "relaxed", "acquire", "release", "acq_rel"}) >= 0;
}

Instruction& emit_access(Statement& s, Handler handler, const Argument& address, Space space) {
  Instruction& instruction = s.emit(handler, {address.parts.at(0)});
  instruction.immediate = address.offset;
  instruction.space = space;
  instruction.is_strong = take_ordering(s);
  return instruction;
}

void decode_load_or_store(Statement& s) {
  const bool stores = s.is("st");
  const Argument& address = s.arguments.at(stores ? 0 : 1);
  const std::vector<Operand>& values = s.arguments.at(stores ? 1 : 0).parts;
  const Space space = take_space(s, address.parts.at(0));
  const Handler handler = with_bits(s.take_type(), [&]<class T>(T) -> Handler {
    if (stores) return store<std::make_unsigned_t<T>>;
    return space == Space::Parameter ? load_parameter<T> : load<T>;
  });
  s.take("nc");
  s.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  if (values.size() != std::size_t{1} << (s.take_any({"v2", "v4", "v8"}) + 1)) s.reject();
  Instruction& instruction = emit_access(s, handler, address, space);
  instruction.count = static_cast<std::uint8_t>(values.size());
  std::copy(values.begin(), values.end(), instruction.operands.begin() + 1);
}

void decode_atomic(Statement& s) {
  if (s.is("red")) s.arguments.insert(s.arguments.begin(), Argument{{kDiscard}});
  const Handler handler =
      with_integer(s.take_type(), [&]<class T>(T) { return atomic_of_type<T>(s); });
  Instruction& instruction = emit_access(s, handler, s.arguments.at(1), take_space(s, s[1]));
  instruction.is_strong = true;
  instruction.operands = {s[1], s[0], s[2], s[s.arguments.size() - 1]};
}

}  // namespace

bool decode_access(Statement& s) {
  if (s.is("ld") || s.is("ldu") || s.is("st")) {
    decode_load_or_store(s);
  } else if (s.is("atom") || s.is("red")) {
    decode_atomic(s);
  } else if (s.is("membar") || s.is("fence")) {
    take_ordering(s);
    for (const char* scope : {"gl", "sc", "proxy", "async", "shared::cta"}) s.take(scope);
  } else if (s.is("prefetch")) {
    s.take("global");
    s.take_any({"L1", "L2"});
  } else {
    return false;
  }
  return true;
}

}  // namespace standin::ptx
