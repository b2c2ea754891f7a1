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

using Arithmetic =
    OpList<Add, Mul, Div, Maximum, Minimum, Neg, Abs, Sign, Pow, Sqrt, Exp, Log, Sin, Cos, Erf>;
