// The arithmetic of one optimizer step. There is no include guard: each target compiles its own.
//
// A step is built on the host in f64, and keeps its coefficients in the wide type T. Its branches
// depend on settings, never on data. Needs <cmath> and kernels/families/optimizers.h.

template <class T>
class SgdStep {
 public:
  explicit SgdStep(const SgdParams& params)
      : descent_(static_cast<T>(-params.learning_rate)),
        momentum_(static_cast<T>(params.momentum)),
        undamped_(static_cast<T>(1 - params.dampening)),
        decay_(static_cast<T>(params.weight_decay)),
        decays_(decay_ != 0),
        nesterov_(params.nesterov),
        first_step_(params.first_step) {}

  ACCRUE_FN bool has_momentum() const { return momentum_ != 0; }

  template <class V>
  ACCRUE_FN V decayed(V gradient, V parameter) const {
    return decays_ ? fma(V(decay_), parameter, gradient) : gradient;
  }

  /// Updates `buffer`, which may hold anything before the first step, and returns the direction.
  template <class V>
  ACCRUE_FN V with_momentum(V gradient, V& buffer) const {
    buffer = first_step_ ? gradient : fma(V(undamped_), gradient, V(momentum_) * buffer);
    return nesterov_ ? fma(V(momentum_), buffer, gradient) : buffer;
  }

  template <class V>
  ACCRUE_FN V moved(V parameter, V direction) const {
    return fma(V(descent_), direction, parameter);
  }

 private:
  T descent_, momentum_, undamped_, decay_;
  bool decays_, nesterov_, first_step_;
};

template <class T>
class AdamStep {
 public:
  explicit AdamStep(const AdamParams& params) {
    const double rate = params.learning_rate;
    const auto step = static_cast<double>(params.step);
    beta1_ = static_cast<T>(params.beta1);
    beta2_ = static_cast<T>(params.beta2);
    gain1_ = static_cast<T>(1 - params.beta1);
    gain2_ = static_cast<T>(1 - params.beta2);
    coupled_decay_ = static_cast<T>(params.decoupled_decay ? 0 : params.weight_decay);
    shrink_ = static_cast<T>(params.decoupled_decay ? 1 - rate * params.weight_decay : 1);
    descent_ = static_cast<T>(-rate / (1 - std::pow(params.beta1, step)));
    unbias_ = static_cast<T>(1 / std::sqrt(1 - std::pow(params.beta2, step)));
    epsilon_ = static_cast<T>(params.epsilon);
  }

  template <class V>
  ACCRUE_FN void update_moments(V gradient, V parameter, V& first, V& second) const {
    if (coupled_decay_ != 0) gradient = fma(V(coupled_decay_), parameter, gradient);
    first = fma(V(gain1_), gradient, V(beta1_) * first);
    second = fma(V(gain2_) * gradient, gradient, V(beta2_) * second);
  }

  /// For AMSGrad. NaN wins.
  template <class V>
  ACCRUE_FN V running_maximum(V maximum, V second) const {
    return select((second > maximum) | is_nan(second), second, maximum);
  }

  /// `second` is the second moment, or its running maximum.
  template <class V>
  ACCRUE_FN V moved(V parameter, V first, V second) const {
    const V direction = first / fma(sqrt(second), V(unbias_), V(epsilon_));
    return fma(V(descent_), direction, V(shrink_) * parameter);
  }

 private:
  T beta1_, beta2_, gain1_, gain2_, coupled_decay_, shrink_, descent_, unbias_, epsilon_;
};
