// Gathering and scattering are each other's gradients.
#include "runtime/ops/elements.h"

#include "kernels/families/gather_scatter.h"
#include "runtime/graph/in_place.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/rows.h"

namespace accrue::detail {
namespace {

/// The index as the kernels take it. One that was expanded is not written out.
Tensor compact_index(const char* op, const Tensor& index) {
  const TensorImpl& self = impl(index);
  if (self.contiguous) return packed(op, index, kInt64);
  Shape sizes = self.sizes;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (self.strides[d] == 0 && sizes[d] > 1) sizes[d] = 1;
  }
  return packed(op, alias(self, sizes, self.strides), kInt64);
}

/// How many places an index chooses from.
std::int64_t place_count(IntArrayRef table, std::size_t dim, const Tensor& index) {
  return product(table.slice(dim, table.size() + 1 - impl(index).rank()));
}

void launch_scatter(const char* op, const Tensor& table, const Tensor& list, const Tensor& index,
                    const kernel::ElementParams& params) {
  // The CPU's kernel sorts the index to round half-precision sums only once. Unless the table is
  // much larger than the list, a float32 copy gives the same bits sooner.
  if (params.accumulate && table.element_size() == 2 && table.is_cpu() &&
      table.numel() / 8 <= list.numel()) {
    const Tensor wide = duplicate(op, table, kFloat32);
    launch_scatter(op, wide, duplicate(op, list, kFloat32), index, params);
    return copy(op, table, wide);
  }
  launch(op, Op::ScatterElements, {operand(table)}, {operand(list), operand(index)}, params);
}

/// Whether the list is made of whole slices of the table, as from index_select.
bool takes_slices(Shape table, std::size_t dim, const Tensor& index, IntArrayRef list) {
  if (table.size() != list.size()) return false;
  table[dim] = list[dim];
  return list == table && index.numel() == list[dim] && impl(index).sizes[dim] == list[dim];
}

/// A mask, which broadcasts to a list of `length` along `dim`, of the writes that no later one
/// replaced.
Tensor lasting_writes(const char* op, std::size_t dim, const Tensor& index, std::int64_t length,
                      std::int64_t places) {
  Shape sizes = impl(index).sizes;
  sizes[dim] = places;
  const Tensor last = allocate(op, sizes, kInt64, index.device());
  sizes[dim] = length;
  const Tensor turns = along(arange(length, index.options()), dim, sizes.size());
  scatter_elements(op, nullptr, last, dim, index, turns.expand(sizes), false);
  return gather_elements(op, nullptr, last, dim, index, sizes) == turns;
}

struct GatherBackward {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    const Tensor entries = grads.load(index);
    if (takes_slices(table, dim, entries, grad.sizes()) &&
        grads.add_at_source(0, {op, Contribution::Rows{grad, entries.view(-1), dim, {}}})) {
      return;
    }
    const Tensor terms = grads.wants_wider(0, grad.dtype()) ? grad.to(kFloat32) : grad;
    grads[0] = zeros(table, terms.options());
    scatter_elements(op, "ScatterAddBackward0", grads[0], dim, entries, terms, true);
  }

  const char* op;
  Shape table;
  std::size_t dim;
  SavedTensor index;
};

struct ScatterBackward {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    const Tensor entries = grads.load(index);
    if (grads.needs(1)) {
      grads[1] = gather_elements(op, "GatherBackward0", grad, dim, entries, list);
      if (!accumulate && list[dim] > 1) {
        const std::int64_t places = place_count(grad.sizes(), dim, entries);
        grads[1] = where(lasting_writes(op, dim, entries, list[dim], places), grads[1], 0);
      }
    }
    if (!grads.needs(0)) return;
    grads[0] = accumulate ? grad
                          : scatter_elements(op, "ScatterBackward0", grad.clone(), dim, entries,
                                             number_like(op, grad, 0).expand(list), false);
  }

  const char* op;
  Shape list;
  std::size_t dim;
  bool accumulate;
  SavedTensor index;
};

}  // namespace

const TensorImpl& index_impl(const char* op, const Tensor& index) {
  const TensorImpl& self = strided_impl(op, index);
  ACCRUE_CHECK(self.dtype == kInt64 || self.dtype == kInt32, op,
               ": indices must be int64 or int32, not ", Describe{index}, ".");
  return self;
}

Tensor gather_elements(const char* op, const char* name, const Tensor& table, std::size_t dim,
                       const Tensor& index, IntArrayRef sizes) {
  const TensorImpl& source = impl(table);
  const Tensor entries = compact_index(op, index);
  Tensor out = allocate(op, sizes, source.dtype, source.device);
  launch(op, Op::GatherElements, {operand(out)}, {operand(table), operand(entries)},
         kernel::ElementParams{place_count(source.sizes, dim, index), static_cast<int>(dim)});
  if (Recorder rec{out, table}) {
    Node& node =
        rec.attach(name, GatherBackward{op, source.sizes, dim, rec.save_constant(entries)});
    state(node).reads_data = true;
  }
  return out;
}

Tensor& scatter_elements(const char* op, const char* name, const Tensor& table, std::size_t dim,
                         const Tensor& index, const Tensor& list, bool accumulate) {
  const TensorImpl& target = writable_impl(op, table, &list);
  ACCRUE_CHECK(impl(list).dtype == target.dtype, op, ": the values are ", impl(list).dtype,
               ", but the destination is ", Describe{table}, ". Convert them with to().");
  const auto apart = [&](const Tensor& x) { return may_overlap(target, impl(x)) ? x.clone() : x; };
  const Tensor entries = apart(compact_index(op, index));
  const Tensor values = apart(list);
  launch_scatter(op, table, values, entries,
                 {place_count(target.sizes, dim, index), static_cast<int>(dim), accumulate});
  if (Recorder rec{table, table, values, entries}) {
    rec.attach_in_place(
        name, ScatterBackward{op, impl(values).sizes, dim, accumulate, rec.save_constant(entries)});
  }
  target.storage->bump_version();
  return const_cast<Tensor&>(table);
}

Tensor locate(const char* op, const Tensor& index, IntArrayRef sizes, std::int64_t limit,
              Tensor outer) {
  const kernel::ElementParams params{.limit = limit, .accumulate = outer.defined()};
  if (!outer.defined()) outer = allocate(op, sizes, kInt64, index.device());
  const Tensor entries = packed(op, index.sizes() == sizes ? index : index.expand(sizes), kInt64);
  launch(op, Op::Locate, {flat_operand(outer)}, {flat_operand(entries)}, params);
  return outer;
}

Tensor along(const Tensor& index, std::size_t dim, std::size_t rank) {
  Shape sizes(rank, 1);
  sizes[dim] = index.numel();
  return index.reshape(sizes);
}

Tensor number_like(const char* op, const Tensor& like, const Scalar& value) {
  Tensor number = allocate(op, {}, strided_impl(op, like).dtype, like.device());
  fill(op, number, value);
  return number;
}

}  // namespace accrue::detail
