// Whether operations record a graph.
#pragma once

namespace accrue {

/// Grad mode: whether operations record an autograd graph. Each thread has its own, which starts
/// on.
struct GradMode {
  static bool is_enabled();
  static void set_enabled(bool on);
};

/// Sets grad mode until the guard is destroyed.
class AutoGradMode {
 public:
  explicit AutoGradMode(bool on) : previous_(GradMode::is_enabled()) { GradMode::set_enabled(on); }
  AutoGradMode(const AutoGradMode&) = delete;
  AutoGradMode& operator=(const AutoGradMode&) = delete;
  ~AutoGradMode() { GradMode::set_enabled(previous_); }

 private:
  bool previous_;
};

/// Turns grad mode off until the guard is destroyed.
class NoGradGuard : public AutoGradMode {
 public:
  NoGradGuard() : AutoGradMode(false) {}
};

/// Turns grad mode off until the guard is destroyed, or on if `enabled` is false. Unlike in
/// libtorch, tensors that are made under it have no restrictions.
class InferenceMode {
 public:
  explicit InferenceMode(bool enabled = true);
  InferenceMode(const InferenceMode&) = delete;
  InferenceMode& operator=(const InferenceMode&) = delete;
  ~InferenceMode();

  /// Whether this thread is inside an InferenceMode guard, the innermost of which is enabled.
  static bool is_enabled();

 private:
  AutoGradMode grad_mode_;
  bool previous_;
};

namespace autograd {
using accrue::AutoGradMode;
using accrue::GradMode;
}  // namespace autograd

}  // namespace accrue
