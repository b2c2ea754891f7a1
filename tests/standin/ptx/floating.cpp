// Arithmetic on f32 and f64. The approximate instructions are as exact as the host's library.
#include "tests/standin/ptx/rounding.h"

namespace standin::ptx {
namespace {

// A NaN loses, and -0 is less than +0.
template <class T>
T smaller(T a, T b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

template <class T>
T larger(T a, T b) {
  return std::isnan(b) || a > b || (a == b && std::signbit(b)) ? a : b;
}

template <class T>
Handler of_float_type(Statement& s) {
  if (s.is("add")) return lanewise([](T a, T b) { return a + b; });
  if (s.is("sub")) return lanewise([](T a, T b) { return a - b; });
  if (s.is("mul")) return lanewise([](T a, T b) { return a * b; });
  if (s.is("fma")) return lanewise([](T a, T b, T c) { return std::fma(a, b, c); });
  if (s.is("neg")) return lanewise([](T a) { return -a; });
  if (s.is("abs")) return lanewise([](T a) { return std::abs(a); });
  if (s.is("copysign")) return lanewise([](T a, T b) { return std::copysign(b, a); });
  if (s.is("min") && s.take("NaN")) {
    return lanewise([](T a, T b) { return std::isunordered(a, b) ? a + b : smaller(a, b); });
  }
  if (s.is("max") && s.take("NaN")) {
    return lanewise([](T a, T b) { return std::isunordered(a, b) ? a + b : larger(a, b); });
  }
  if (s.is("min")) return lanewise([](T a, T b) { return smaller(a, b); });
  if (s.is("max")) return lanewise([](T a, T b) { return larger(a, b); });

  s.take_any({"approx", "full"});
  if (s.is("div")) return lanewise([](T a, T b) { return a / b; });
  if (s.is("rcp")) return lanewise([](T a) { return 1 / a; });
  if (s.is("sqrt")) return lanewise([](T a) { return std::sqrt(a); });
  if (s.is("rsqrt")) return lanewise([](T a) { return T(1 / std::sqrt(double{a})); });
  if (s.is("ex2")) return lanewise([](T a) { return std::exp2(a); });
  if (s.is("lg2")) return lanewise([](T a) { return std::log2(a); });
  if (s.is("sin")) return lanewise([](T a) { return std::sin(a); });
  if (s.is("cos")) return lanewise([](T a) { return std::cos(a); });
  if (s.is("tanh")) return lanewise([](T a) { return std::tanh(a); });
  return nullptr;
}

}  // namespace

bool decode_floating(Statement& s) {
  if (const auto type = s.first_type(); !type || type->kind != Type::Float) return false;
  const Type type = s.take_type();
  const bool flushes = s.take("ftz");
  for (std::size_t i = 1; flushes && i < s.arguments.size(); ++i) {
    s.arguments[i].parts[0] = s.compute(flush_subnormal(type), {s[i]});
  }
  with_rounding(s,
                [&] { s.emit(with_float(type, [&]<class T>(T) { return of_float_type<T>(s); })); });
  if (flushes) s.emit(flush_subnormal(type), {s[0], s[0]});
  if (s.take("sat")) s.emit(clamp_to_unit(type), {s[0], s[0]});
  return true;
}

}  // namespace standin::ptx
