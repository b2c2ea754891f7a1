// Whether operations record a graph.
#pragma once

namespace accrue {

/// Belongs to the thread, and starts on.
struct GradMode {
  static bool is_enabled();
  static void set_enabled(bool on);
};

/// Sets grad mode while it lives.
class AutoGradMode {
 public:
  explicit AutoGradMode(bool on) : previous_(GradMode::is_enabled()) { GradMode::set_enabled(on); }
  AutoGradMode(const AutoGradMode&) = delete;
  AutoGradMode& operator=(const AutoGradMode&) = delete;
  ~AutoGradMode() { GradMode::set_enabled(previous_); }

 private:
  bool previous_;
};

/// Turns grad mode off while it lives.
class NoGradGuard : public AutoGradMode {
 public:
  NoGradGuard() : AutoGradMode(false) {}
};

namespace autograd {
using accrue::AutoGradMode;
using accrue::GradMode;
}  // namespace autograd

}  // namespace accrue
