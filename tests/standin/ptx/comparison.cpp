// Instructions that test values and set a predicate.
#include "tests/standin/ptx/rounding.h"

namespace standin::ptx {
namespace {

template <class T>
Handler ordered(Statement& s) {
  if (s.take("eq")) return lanewise([](T a, T b) { return a == b; });
  if (s.take("ne")) return lanewise([](T a, T b) { return a < b || a > b; });
  if (s.take("lt") || s.take("lo")) return lanewise([](T a, T b) { return a < b; });
  if (s.take("le") || s.take("ls")) return lanewise([](T a, T b) { return a <= b; });
  if (s.take("gt") || s.take("hi")) return lanewise([](T a, T b) { return a > b; });
  if (s.take("ge") || s.take("hs")) return lanewise([](T a, T b) { return a >= b; });
  return nullptr;
}

template <class T>
Handler floating(Statement& s) {
  if (s.take("equ")) return lanewise([](T a, T b) { return !std::islessgreater(a, b); });
  if (s.take("neu")) return lanewise([](T a, T b) { return a != b; });
  if (s.take("ltu")) return lanewise([](T a, T b) { return !(a >= b); });
  if (s.take("leu")) return lanewise([](T a, T b) { return !(a > b); });
  if (s.take("gtu")) return lanewise([](T a, T b) { return !(a <= b); });
  if (s.take("geu")) return lanewise([](T a, T b) { return !(a < b); });
  if (s.take("num")) return lanewise([](T a, T b) { return !std::isunordered(a, b); });
  if (s.take("nan")) return lanewise([](T a, T b) { return std::isunordered(a, b); });
  return ordered<T>(s);
}

template <class T>
Handler classification(Statement& s) {
  if (s.take("finite")) return lanewise([](T a) { return std::isfinite(a); });
  if (s.take("infinite")) return lanewise([](T a) { return std::isinf(a); });
  if (s.take("notanumber")) return lanewise([](T a) { return std::isnan(a); });
  return nullptr;
}

}  // namespace

bool decode_comparison(Statement& s) {
  if (s.is("testp")) {
    s.emit(with_float(s.take_type(), [&]<class T>(T) { return classification<T>(s); }));
  } else if (s.is("setp")) {
    const Type type = s.take_type();
    s.emit(type.is_integer() ? with_integer(type, [&]<class T>(T) { return ordered<T>(s); })
                             : with_float(type, [&]<class T>(T) { return floating<T>(s); }));
  } else {
    return false;
  }
  return true;
}

}  // namespace standin::ptx
