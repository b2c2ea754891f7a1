// `cvt`. A value is widened exactly, to 64 bits or to a double, and then narrowed.
#include "tests/standin/narrow.h"
#include "tests/standin/ptx/rounding.h"

namespace standin::ptx {
namespace {

template <class Make>
Handler with_any_integer(Type type, Make make) {
  if (type.bytes != 1) return with_integer(type, make);
  return type.kind == Type::Signed ? make(std::int8_t{0}) : make(std::uint8_t{0});
}

template <class Make>
Handler with_any_float(Type type, Make make) {
  if (type.bytes != 2) return with_float(type, make);
  return type.kind == Type::BFloat ? make(BFloat()) : make(Half());
}

Handler extend(Type type) {
  return with_any_integer(type, []<class T>(T) { return lanewise([](T a) { return a; }); });
}

Handler to_double(Type type) {
  return with_any_float(type, []<class T>(T) { return lanewise([](T a) { return double(a); }); });
}

template <class Wide>
Handler to_float(Type type) {
  return with_any_float(type, []<class T>(T) { return lanewise([](Wide a) { return T(a); }); });
}

Handler to_whole_number(Statement& s) {
  if (s.take("rni")) return lanewise([](double a) { return std::rint(a); });
  if (s.take("rzi")) return lanewise([](double a) { return std::trunc(a); });
  if (s.take("rmi")) return lanewise([](double a) { return std::floor(a); });
  if (s.take("rpi")) return lanewise([](double a) { return std::ceil(a); });
  return nullptr;
}

void emit_float_to_integer(Statement& s, Type to, Type from, Operand value) {
  const Handler saturate = with_any_integer(to, []<class T>(T) {
    return lanewise([](double a, T for_nan) {
      using Limits = std::numeric_limits<T>;
      if (std::isnan(a)) return for_nan;
      if (a >= double(Limits::max())) return Limits::max();
      return a <= double(Limits::min()) ? Limits::min() : T(a);
    });
  });
  const u64 for_nan = from.bytes == 8 || to.bytes == 8 ? u64{1} << (8 * to.bytes - 1) : 0;
  s.take("sat");
  s.emit(saturate, {s[0], value, s.rows.constant(for_nan)});
}

void emit_to_float(Statement& s, Type to, Handler narrow, Operand value) {
  if (to.bytes == 2) {
    s.take("rn");  // The only rounding that `Narrow` has.
    s.emit(narrow, {s[0], value});
  } else {
    with_rounding(s, [&] { s.emit(narrow, {s[0], value}); });
  }
  if (s.take("sat")) s.emit(clamp_to_unit(to), {s[0], s[0]});
}

template <class T>
Handler to_pair() {
  return lanewise([](float high, float low) { return to_bits(T(high)) << 16 | to_bits(T(low)); });
}

}  // namespace

bool decode_conversion(Statement& s) {
  if (!s.is("cvt")) return false;
  if (const int pair = s.take_any({"f16x2", "bf16x2"}); pair >= 0) {
    if (!s.take("rn") || !s.take("f32")) s.reject();
    s.emit(pair == 0 ? to_pair<Half>() : to_pair<BFloat>());
    return true;
  }
  const Type to = s.take_type();
  const Type from = s.take_type();
  if (from.is_integer() && to.is_integer()) {
    if (to.bytes <= from.bytes) {
      s.emit(extend(to));
    } else {
      s.emit(extend(from));
      if (to.kind != from.kind && to.bytes < 8) s.emit(extend(to), {s[0], s[0]});
    }
  } else if (from.is_integer()) {
    const Handler narrow = from.kind == Type::Signed ? to_float<s64>(to) : to_float<u64>(to);
    emit_to_float(s, to, narrow, s.compute(extend(from), {s[1]}));
  } else {
    Operand value = s[1];
    if (from.bytes == 4 && s.take("ftz")) value = s.compute(flush_subnormal(from), {value});
    value = s.compute(to_double(from), {value});
    if (const Handler round = to_whole_number(s)) s.emit(round, {value, value});
    if (to.is_integer()) {
      emit_float_to_integer(s, to, from, value);
    } else {
      emit_to_float(s, to, to_float<double>(to), value);
    }
  }
  return true;
}

}  // namespace standin::ptx
