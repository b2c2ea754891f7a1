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

/// Turns grad mode off while it lives, or on if `enabled` is false. Its tensors are ordinary ones.
class InferenceMode {
 public:
  explicit InferenceMode(bool enabled = true);
  InferenceMode(const InferenceMode&) = delete;
  InferenceMode& operator=(const InferenceMode&) = delete;
  ~InferenceMode();

  /// Whether this thread's innermost one is enabled.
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
