// Pow for the constant exponents that are common and need no logarithm. See families/maps.h.

/// As pow(x, 0.5), which differs from sqrt(x) at -0 and at -infinity.
template <class V>
ACCRUE_FN V power_half(V x) {
  return sqrt(select(is_finite(x), x + V(0), abs(x)));
}

struct FirstPower : Map<Op::Pow, 1> {
  static constexpr double kPower = 1;
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return x;
  }
};

struct Square : Map<Op::Pow, 1> {
  static constexpr double kPower = 2;
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return x * x;
  }
};

struct Cube : Map<Op::Pow, 1> {
  static constexpr double kPower = 3;
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return x * x * x;
  }
};

struct Root : Map<Op::Pow, 1> {
  static constexpr double kPower = 0.5;
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return power_half(x);
  }
};

struct InverseRoot : Map<Op::Pow, 1> {
  static constexpr double kPower = -0.5;
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return V(1) / power_half(x);
  }
};

struct Inverse : Map<Op::Pow, 1> {
  static constexpr double kPower = -1;
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return V(1) / x;
  }
};

struct InverseSquare : Map<Op::Pow, 1> {
  static constexpr double kPower = -2;
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    const V inverse = V(1) / x;  // first, as x * x may overflow
    return inverse * inverse;
  }
};

using Powers = OpList<FirstPower, Square, Cube, Root, InverseRoot, Inverse, InverseSquare>;
