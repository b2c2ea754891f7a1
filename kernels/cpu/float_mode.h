// A thread's floating-point modes: rounding, flush-to-zero and denormals-are-zero.
#pragma once

#include <cfenv>

namespace accrue::detail::kernel::cpu {

inline femode_t current_float_mode() {
  femode_t mode;
  fegetmode(&mode);
  return mode;
}

/// Work runs in the modes of the thread that asked for it, wherever and whenever it runs.
class FloatModeGuard {
 public:
  explicit FloatModeGuard(const femode_t& mode) { fesetmode(&mode); }
  FloatModeGuard(const FloatModeGuard&) = delete;
  FloatModeGuard& operator=(const FloatModeGuard&) = delete;
  ~FloatModeGuard() { fesetmode(&previous_); }

 private:
  const femode_t previous_ = current_float_mode();
};

}  // namespace accrue::detail::kernel::cpu
