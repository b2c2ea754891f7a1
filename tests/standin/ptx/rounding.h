// The modifiers that floating-point arithmetic and conversions share.
#pragma once

#include <cfenv>
#include <cmath>

#include "tests/standin/ptx/lanewise.h"

namespace standin::ptx {

/// Takes the rounding modifier, and applies it to all that `emit` emits.
template <class Emit>
void with_rounding(Statement& s, Emit emit) {
  constexpr std::array kModes{FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  const Handler set_mode = [](Warp&, const Instruction& instruction, Lanes) {
    std::fesetround(static_cast<int>(instruction.immediate));
  };
  s.take("rn");
  const int directed = s.take_any({"rz", "rm", "rp"});
  if (directed >= 0) s.emit(set_mode, {}).immediate = kModes[directed];
  emit();
  if (directed >= 0) s.emit(set_mode, {}).immediate = FE_TONEAREST;
}

/// For `.ftz`.
inline Handler flush_subnormal(Type type) {
  return with_float(type, []<class T>(T) {
    return lanewise([](T a) { return std::abs(a) < std::numeric_limits<T>::min() ? a * 0 : a; });
  });
}

/// For `.sat`.
inline Handler clamp_to_unit(Type type) {
  return with_float(type, []<class T>(T) {
    return lanewise([](T a) { return a > 0 ? std::min(a, T(1)) : T(0); });
  });
}

}  // namespace standin::ptx
