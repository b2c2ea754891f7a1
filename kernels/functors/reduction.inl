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

/// Kahan's sum. `round` gives what the sum's type keeps of a number.
template <class V, class Round>
ACCRUE_FN void add_compensated(V& sum, V& lost, V term, const Round& round) {
  const V wanted = term + lost;
  const V next = round(sum + wanted);
  lost = select(is_finite(next), wanted - (next - sum), V(0));
  sum = next;
}
