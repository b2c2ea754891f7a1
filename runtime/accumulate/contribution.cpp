#include "runtime/accumulate/contribution.h"

#include "kernels/families/reductions.h"
#include "runtime/accumulate/add.h"
#include "runtime/tensor/matrix.h"
#include "runtime/tensor/slices.h"

namespace accrue::detail {
namespace {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace

ScalarType Contribution::dtype() const {
  return std::visit(Overloaded{[](const Product& form) { return impl(form.a).dtype; },
                               [](const auto& form) { return impl(form.values).dtype; }},
                    form_);
}

bool Contribution::can_write(ScalarType type) const {
  const ScalarType own = dtype();
  if (std::holds_alternative<Dense>(form_)) return holds(type, own);
  return type == own || type == compute_type(own);
}

bool Contribution::reads(const TensorImpl& memory) const {
  const auto overlaps = [&](const Tensor& each) { return may_overlap(memory, impl(each)); };
  return std::visit(
      Overloaded{[&](const Product& form) { return overlaps(form.a) || overlaps(form.b); },
                 [&](const Rows& form) { return overlaps(form.values) || overlaps(form.index); },
                 [&](const auto& form) { return overlaps(form.values); }},
      form_);
}

Contribution Contribution::transposed() const {
  const auto transpose =
      Overloaded{[](const Dense& form) -> Form { return Dense{transposed_alias(form.values)}; },
                 [](const Product& form) -> Form {
                   return Product{form.b, !form.b_transposed, form.a, !form.a_transposed};
                 },
                 [](const Rows& form) -> Form {
                   return Rows{transposed_alias(form.values), form.index, 1 - form.dim, form.skip};
                 },
                 [](const ColumnSum& vector) -> Form { return vector; },
                 [](const InPieces& form) -> Form {
                   return InPieces{form.values, form.write, !form.transposed};
                 }};
  return {op_, std::visit(transpose, form_), is_of_loss};
}

void Contribution::write(const Tensor& target, bool add, bool chained) const {
  const TensorImpl& sum = impl(target);
  const auto run =
      Overloaded{[&](const Dense& form) {
                   add ? add_directly(op_, sum, impl(form.values)) : copy(op_, target, form.values);
                 },
                 [&](const Product& form) {
                   gemm(op_, target, {form.a, form.a_transposed}, {form.b, form.b_transposed}, {},
                        {.accumulate = add, .chained = chained});
                 },
                 [&](const Rows& form) {
                   if (!add) fill(op_, target, 0);
                   scatter_add_rows(op_, target, form.dim, form.index, form.values, form.skip);
                 },
                 [&](const ColumnSum& form) {
                   const Tensor row = alias(sum, {1, sum.count}, {sum.count, sum.strides[0]});
                   launch(op_, Op::Sum, {operand(row)}, {operand(form.values)},
                          kernel::SumParams{.accumulate = add}, compute_type(sum.dtype));
                 },
                 [&](const InPieces& form) {
                   form.write(form.transposed ? transposed_alias(target) : target, add);
                 }};
  std::visit(run, form_);
}

}  // namespace accrue::detail
