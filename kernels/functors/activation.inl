// Activations and their gradients. See families/maps.h.

/// The logistic function and its derivative, from an exponential that cannot overflow.
template <class V>
struct Logistic {
  ACCRUE_FN explicit Logistic(V x) {
    const V small = exp(-abs(x));
    const V large = V(1) / (V(1) + small);
    value = select(x < V(0), small * large, large);
    slope = small * large * large;
  }
  V value;
  V slope;
};

// Beyond 40, both forms of GELU are 0 or x even in f64. Stopping there avoids infinity * 0.
template <class V>
ACCRUE_FN V gelu_floor(V x) {
  return select(x < V(-40), V(-40), x);
}

template <class V>
ACCRUE_FN V gelu_clamp(V x) {
  return select(x > V(40), V(40), gelu_floor(x));
}

// (1 + tanh(u)) / 2 is the logistic function of 2u, which does not cancel for negative u.
inline constexpr double kGeluLinear = 1.5957691216057307;  // 2 * sqrt(2 / pi)
inline constexpr double kGeluCubic = kGeluLinear * 0.044715;

template <class V>
ACCRUE_FN Logistic<V> gelu_gate(V x) {
  return Logistic<V>(x * fma(x * x, V(kGeluCubic), V(kGeluLinear)));
}

struct Relu : Map<Op::Relu, 1, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return select(x <= V(0), V(0), x);
  }
};

/// 0 where the result is not positive, even if the gradient is not finite.
struct ReluGrad : Map<Op::ReluGrad, 2> {
  template <class V>
  ACCRUE_FN V operator()(V grad, V y) const {
    return select(y <= V(0), V(0), grad);
  }
};

struct Tanh : Map<Op::Tanh, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return tanh(x);
  }
};

struct TanhGrad : Map<Op::TanhGrad, 2> {
  template <class V>
  ACCRUE_FN V operator()(V grad, V y) const {
    return grad * fma(-y, y, V(1));
  }
};

struct Sigmoid : Map<Op::Sigmoid, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return Logistic<V>(x).value;
  }
};

struct SigmoidGrad : Map<Op::SigmoidGrad, 2> {
  template <class V>
  ACCRUE_FN V operator()(V grad, V y) const {
    return grad * y * (V(1) - y);
  }
};

struct Gelu : Map<Op::Gelu, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return gelu_floor(x) * normal_cdf(x);
  }
};

struct GeluGrad : Map<Op::GeluGrad, 2, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V grad, V x) const {
    return grad * fma(gelu_clamp(x), normal_pdf(x), normal_cdf(x));
  }
};

struct GeluTanh : Map<Op::GeluTanh, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return gelu_floor(x) * gelu_gate(x).value;
  }
};

struct GeluTanhGrad : Map<Op::GeluTanhGrad, 2, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V grad, V input) const {
    const V x = gelu_clamp(input);
    const Logistic<V> gate = gelu_gate(x);
    const V inner_slope = fma(x * x, V(3 * kGeluCubic), V(kGeluLinear));
    return grad * fma(x * inner_slope, gate.slope, gate.value);
  }
};

struct Silu : Map<Op::Silu, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return x * Logistic<V>(x).value;
  }
};

struct SiluGrad : Map<Op::SiluGrad, 2, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V grad, V x) const {
    const Logistic<V> gate(x);
    return grad * fma(x, gate.slope, gate.value);
  }
};

/// With the result's gradient in the place of `x`, it gives the gradient of `x`.
struct Swiglu : Map<Op::Swiglu, 2, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V gate, V x) const {
    return Silu()(gate) * x;
  }
};

/// The gradient of the gate.
struct SwigluGrad : Map<Op::SwigluGrad, 3, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V grad, V gate, V x) const {
    return SiluGrad()(grad * x, gate);
  }
};

/// Leaky ReLU if `value` is x, and its gradient if `value` is that of the result.
struct Leak : Map<Op::Leak, 3> {
  template <class V>
  ACCRUE_FN V operator()(V value, V x, V slope) const {
    return select(x > V(0), value, value * slope);
  }
};

struct LogSigmoid : Map<Op::LogSigmoid, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return select(x > V(0), V(0), x) - Log1p()(exp(-abs(x)));
  }
};

using Activations =
    OpList<Relu, ReluGrad, Tanh, TanhGrad, Sigmoid, SigmoidGrad, Gelu, GeluGrad, GeluTanh,
           GeluTanhGrad, Silu, SiluGrad, Swiglu, SwigluGrad, Leak, LogSigmoid>;
