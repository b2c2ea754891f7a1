// Every family of map functors. A new family is listed here, and each back end then has it.

#include "kernels/functors/arithmetic.inl"
// After arithmetic.inl, whose functors they use.
#include "kernels/functors/activation.inl"
#include "kernels/functors/comparison.inl"

/// Calls visit(Functor()) for each functor of the list.
template <class Visit, class... Functors>
void for_each_functor(OpList<Functors...> /*list*/, const Visit& visit) {
  (visit(Functors()), ...);
}

template <class Visit>
void for_each_map(const Visit& visit) {
  for_each_functor(Activations(), visit);
  for_each_functor(Arithmetic(), visit);
  for_each_functor(Comparisons(), visit);
}
