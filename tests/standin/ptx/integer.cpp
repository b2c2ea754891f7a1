// Integer arithmetic and operations on bits.
#include <algorithm>

#include "tests/standin/ptx/lanewise.h"

namespace standin::ptx {
namespace {

__extension__ using s128 = __int128;
__extension__ using u128 = unsigned __int128;

template <class T>
constexpr u32 kBits = 8 * sizeof(T);

u64 low_bits(u32 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

/// The low bits of these results do not depend on the high bits of the sources.
Handler of_any_width(Statement& s) {
  if (s.is("add")) return lanewise([](u64 a, u64 b) { return a + b; });
  if (s.is("sub")) return lanewise([](u64 a, u64 b) { return a - b; });
  if (s.is("neg")) return lanewise([](u64 a) { return -a; });
  if (s.is("not")) return lanewise([](u64 a) { return ~a; });
  if (s.is("and")) return lanewise([](u64 a, u64 b) { return a & b; });
  if (s.is("or")) return lanewise([](u64 a, u64 b) { return a | b; });
  if (s.is("xor")) return lanewise([](u64 a, u64 b) { return a ^ b; });
  if (s.is("shl")) return lanewise([](u64 a, u32 n) { return n < 64 ? a << n : 0; });
  if (s.is("mad") && s.take("lo")) return lanewise([](u64 a, u64 b, u64 c) { return a * b + c; });
  return nullptr;
}

Handler product(Statement& s, Type type) {
  if (s.take("lo")) return lanewise([](u64 a, u64 b) { return a * b; });
  return with_integer(type, [&]<class T>(T) -> Handler {
    using Wide = std::conditional_t<std::is_signed_v<T>, s128, u128>;
    if (s.take("wide")) return lanewise([](T a, T b) { return u64(a) * u64(b); });
    if (s.take("hi")) return lanewise([](T a, T b) { return T(Wide(a) * Wide(b) >> kBits<T>); });
    return nullptr;
  });
}

// A GPU does not trap on division by zero or on overflow.
template <class T>
T quotient(T a, T b) {
  if (b == 0) return T(-1);
  return std::is_signed_v<T> && b == T(-1) ? T(-u64(a)) : T(a / b);
}

template <class T>
T extract_field(T a, u32 position, u32 length) {
  position = std::min(position & 0xff, kBits<T>);
  const u32 inside = std::min(length & 0xff, kBits<T> - position);
  const u64 field = inside == 0 ? 0 : u64(a) >> position & low_bits(inside);
  const bool is_negative =
      std::is_signed_v<T> && (length & 0xff) != 0 && (u64(a) >> (position + inside - 1) & 1) != 0;
  return T(is_negative ? field | ~low_bits(inside) : field);
}

u64 insert_field(u64 field, u64 base, u32 position, u32 length) {
  position &= 0xff;
  if (position >= 64) return base;
  const u64 mask = low_bits(length & 0xff) << position;
  return (base & ~mask) | (field << position & mask);
}

template <class T>
u32 top_bit(T a) {
  return std::bit_width(std::is_signed_v<T> && s64(a) < 0 ? ~u64(a) : u64(a)) - 1;
}

template <class T>
u64 reversed(T a) {
  u64 result = 0;
  for (u32 i = 0; i < kBits<T>; ++i) result = result << 1 | (u64(a) >> i & 1);
  return result;
}

template <class T>
Handler of_type(Statement& s) {
  using Bits = BitsOf<T>;
  if (s.is("div")) return lanewise([](T a, T b) { return quotient(a, b); });
  if (s.is("rem")) return lanewise([](T a, T b) { return u64(a) - u64(quotient(a, b)) * u64(b); });
  if (s.is("min")) return lanewise([](T a, T b) { return std::min(a, b); });
  if (s.is("max")) return lanewise([](T a, T b) { return std::max(a, b); });
  if (s.is("abs")) return lanewise([](T a) { return s64(a) < 0 ? -u64(a) : u64(a); });
  if (s.is("shr")) return lanewise([](T a, u32 n) { return T(s128(a) >> std::min(n, 64U)); });
  if (s.is("popc")) return lanewise([](Bits a) { return std::popcount(a); });
  if (s.is("clz")) return lanewise([](Bits a) { return std::countl_zero(a); });
  if (s.is("brev")) return lanewise([](Bits a) { return reversed(a); });
  if (s.is("bfe")) return lanewise([](T a, u32 at, u32 n) { return extract_field(a, at, n); });
  if (s.is("bfind") && s.take("shiftamt")) {
    return lanewise([](T a) { return top_bit(a) == ~0U ? ~0U : kBits<T> - 1 - top_bit(a); });
  }
  if (s.is("bfind")) return lanewise([](T a) { return top_bit(a); });
  return nullptr;
}

u32 permute(u32 a, u32 b, u32 selectors) {
  u32 result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const u32 byte = (u64{b} << 32 | a) >> 8 * (selectors & 7) & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

u32 look_up_bits(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int i = 0; i < 8; ++i) {
    if (table >> i & 1) result |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
  }
  return result;
}

Handler bit_shuffle(Statement& s) {
  if (s.is("prmt")) return lanewise([](u32 a, u32 b, u32 c) { return permute(a, b, c); });
  if (s.is("lop3")) {
    return lanewise([](u32 a, u32 b, u32 c, u32 table) { return look_up_bits(a, b, c, table); });
  }
  if (s.is("bfi")) {
    return lanewise([](u64 a, u64 b, u32 at, u32 n) { return insert_field(a, b, at, n); });
  }
  if (s.is("bmsk") && s.take("clamp")) {
    return lanewise([](u32 at, u32 n) { return low_bits(n) << std::min(at, 32U); });
  }
  return nullptr;
}

void decode_funnel_shift(Statement& s) {
  const int mode = s.take_any({"wrap", "clamp"});
  const int side = s.take_any({"l", "r"});
  if (mode < 0 || side < 0) s.reject();
  const Operand count = s.compute(mode == 0 ? lanewise([](u32 n) { return n & 31; })
                                            : lanewise([](u32 n) { return std::min(n, 32U); }),
                                  {s[3]});
  s.emit(side == 0 ? lanewise([](u32 a, u64 b, u32 n) { return (b << 32 | a) << n >> 32; })
                   : lanewise([](u32 a, u64 b, u32 n) { return (b << 32 | a) >> n; }),
         {s[0], s[1], s[2], count});
}

/// The operands are the sum, the carry out, both terms and the carry in.
template <class T, bool kSubtracts>
void add_with_carry(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](int lane) {
    const auto at = [&](int operand) -> u64& { return warp[instruction.operands[operand]][lane]; };
    const u128 addend = u128{T(at(3))} + at(4);
    const u128 sum = kSubtracts ? T(at(2)) - addend : T(at(2)) + addend;
    at(0) = T(sum);
    at(1) = sum >> kBits<T> & 1;
  });
}

/// Any of add, sub and mad, with or without a carry in or out.
void decode_long_sum(Statement& s, Type type, bool takes_carry, bool gives_carry) {
  const bool multiplies = s.opcode.starts_with("mad");
  const Operand first = multiplies ? s.compute(product(s, type), {s[1], s[2]}) : s[1];
  const Handler handler = with_integer(type, [&]<class T>(T) -> Handler {
    return s.opcode.starts_with("sub") ? add_with_carry<BitsOf<T>, true>
                                       : add_with_carry<BitsOf<T>, false>;
  });
  s.emit(handler, {s[0], gives_carry ? kCarry : kDiscard, first, s[multiplies ? 3 : 2],
                   takes_carry ? kCarry : s.rows.constant(0)});
}

}  // namespace

bool decode_integer(Statement& s) {
  if (const auto type = s.first_type(); !type || !type->is_integer()) return false;
  const Type type = s.take_type();
  const bool takes_carry = s.is("addc") || s.is("subc") || s.is("madc");
  const bool gives_carry = s.take("cc");
  if (takes_carry || gives_carry) {
    decode_long_sum(s, type, takes_carry, gives_carry);
  } else if (const Handler plain = of_any_width(s)) {
    s.emit(plain);
  } else if (const Handler shuffle = bit_shuffle(s)) {
    s.emit(shuffle);
  } else if (s.is("mul")) {
    s.emit(product(s, type));
  } else if (s.is("mad")) {
    const Operand first = s.compute(product(s, type), {s[1], s[2]});
    s.emit(lanewise([](u64 a, u64 b) { return a + b; }), {s[0], first, s[3]});
  } else if (s.is("shf")) {
    decode_funnel_shift(s);
  } else {
    s.emit(with_integer(type, [&]<class T>(T) { return of_type<T>(s); }));
  }
  return true;
}

}  // namespace standin::ptx
