// The terms that reductions add up. See families/maps.h for how functors are written and included.

/// For Sum.
struct PlainTerm {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return x;
  }
};

/// For Norm.
struct SquareTerm {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return x * x;
  }
};

/// For All, which holds if the sum is 0.
struct ZeroTerm {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return select(x == V(0), V(1), V(0));
  }
};

/// For Any, which holds unless the sum is 0.
struct NonzeroTerm {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return select(x == V(0), V(0), V(1));
  }
};
