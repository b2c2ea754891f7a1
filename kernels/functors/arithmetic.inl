// Arithmetic and elementary functions. See families/maps.h.

struct Add : Map<Op::Add, 3, kIntegers | kScaled> {
  template <class V>
  ACCRUE_FN V operator()(V a, V b, V alpha) const {
    return fma(alpha, b, a);
  }
};

struct Mul : Map<Op::Mul, 2, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V a, V b) const {
    return a * b;
  }
};

struct Div : Map<Op::Div, 2> {
  template <class V>
  ACCRUE_FN V operator()(V a, V b) const {
    return a / b;
  }
};

struct Maximum : Map<Op::Maximum, 2, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V a, V b) const {
    return select((a > b) | is_nan(a), a, b);
  }
};

struct Minimum : Map<Op::Minimum, 2, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V a, V b) const {
    return select((a < b) | is_nan(a), a, b);
  }
};

struct Neg : Map<Op::Neg, 1, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return -x;
  }
};

struct Abs : Map<Op::Abs, 1, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return abs(x);
  }
};

/// 0 for NaN.
struct Sign : Map<Op::Sign, 1, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return select(x > V(0), V(1), select(x < V(0), V(-1), V(0)));
  }
};

/// As std::pow. Integer results of negative powers truncate.
struct Pow : Map<Op::Pow, 2, kIntegers | kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x, V power) const {
    return pow(x, power);
  }
};

struct Sqrt : Map<Op::Sqrt, 1> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return sqrt(x);
  }
};

struct Exp : Map<Op::Exp, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return exp(x);
  }
};

struct Log : Map<Op::Log, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return log(x);
  }
};

struct Sin : Map<Op::Sin, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return sin(x);
  }
};

struct Cos : Map<Op::Cos, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return cos(x);
  }
};

struct Erf : Map<Op::Erf, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return erf(x);
  }
};

/// The quotient cancels the error of rounding 1 + x.
struct Log1p : Map<Op::Log1p, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    const V sum = V(1) + x;
    return select((sum == V(1)) | (x == V(HUGE_VAL)), x, log(sum) * (x / (sum - V(1))));
  }
};

/// Near zero, the quotient cancels the error of rounding exp(x).
struct Expm1 : Map<Op::Expm1, 1, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    const V power = exp(x);
    const V near = select(power == V(1), x, (power - V(1)) * (x / log(power)));
    return select(abs(x) < V(1), near, power - V(1));
  }
};

struct Atan2 : Map<Op::Atan2, 2, kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V y, V x) const {
    return atan2(y, x);
  }
};

struct Floor : Map<Op::Floor, 1> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return floor(x);
  }
};

/// Halves go to the even neighbour.
struct Round : Map<Op::Round, 1> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return rint(x);
  }
};

/// As std::fmod. An integer divisor of 0 gives 0.
struct Fmod : Map<Op::Fmod, 2, kIntegers | kCostly> {
  template <class V>
  ACCRUE_FN V operator()(V a, V b) const {
    return fmod(a, b);
  }
};

/// a / b, rounded towards zero. An integer divisor of 0 gives 0.
struct Quotient : Map<Op::Quotient, 2, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V a, V b) const {
    return trunc(a / b);
  }
};

using Arithmetic = OpList<Add, Mul, Div, Maximum, Minimum, Neg, Abs, Sign, Pow, Sqrt, Exp, Log, Sin,
                          Cos, Erf, Log1p, Expm1, Atan2, Floor, Round, Fmod, Quotient>;
