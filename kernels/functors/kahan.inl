// Kahan's sum. See families/maps.h for how functors are written and included.

/// `round` gives what the sum's type keeps of a number.
template <class V, class Round>
ACCRUE_FN void add_compensated(V& sum, V& lost, V term, const Round& round) {
  const V wanted = term + lost;
  const V next = round(sum + wanted);
  lost = select(is_finite(next), wanted - (next - sum), V(0));
  sum = next;
}
