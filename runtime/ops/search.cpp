// Reductions that look for an element: the greatest, a true one or a false one.
#include "runtime/graph/recorder.h"
#include "runtime/ops/reduced_dims.h"

namespace accrue {

using namespace detail;

namespace {

/// Writes the greatest elements and their positions, to whichever of the two is defined.
void find_max(const char* op, const Tensor& x, const ReducedDims& over, const Tensor& values,
              const Tensor& positions) {
  ACCRUE_CHECK(over.length() > 0, op, ": ", Describe{x},
               " is empty along the dimensions to search, so no element is the greatest.");
  over.run(op, Op::Max, {&values, &positions}, impl(x), impl(x).dtype);
}

/// A mask of `sizes` that holds where the position along `dim` is that in `positions`.
Tensor at_positions(const Tensor& positions, IntArrayRef sizes, std::size_t dim) {
  if (sizes.empty()) return positions == 0;
  Shape along(sizes.size(), 1);
  along[dim] = sizes[dim];
  return arange(sizes[dim], positions.options()).view(along) == positions;
}

Tensor truth(const char* op, Op kernel, const Tensor& x, IntArrayRef dims, bool keepdim) {
  const TensorImpl& self = strided_impl(op, x);
  return ReducedDims(op, self.sizes, dims, keepdim)
      .apply(op, kernel, self, self.dtype == kUInt8 ? kUInt8 : kBool, self.dtype);
}

}  // namespace

Tensor Tensor::max() const {
  const TensorImpl& self = strided_impl("max", *this);
  ReducedDims over("max", self.sizes);
  Tensor out = over.allocate("max", self.dtype, self.device);
  find_max("max", *this, over, out, {});
  if (Recorder rec{out, *this}) {
    rec.attach("MaxBackward1", [x = rec.save(0), best = rec.save_result(), over = std::move(over)](
                                   const Tensor& grad, InputGrads& grads) {
      grads[0] = share_among_ties("max", over, grad, grads.load(x), grads.load(best));
    });
  }
  return out;
}

std::tuple<Tensor, Tensor> Tensor::max(std::int64_t dim, bool keepdim) const {
  const TensorImpl& self = strided_impl("max", *this);
  ReducedDims over("max", self.sizes, dim, keepdim);
  Tensor values = over.allocate("max", self.dtype, self.device);
  Tensor positions = over.allocate("max", kInt64, self.device);
  find_max("max", *this, over, values, positions);
  if (Recorder rec{values, *this}) {
    rec.attach("MaxBackward0", [saved = rec.save_constant(positions), over = std::move(over),
                                along = wrap_dim("max", dim, self.rank())](const Tensor& grad,
                                                                           InputGrads& grads) {
      const Tensor won = at_positions(over.align(grads.load(saved)), over.sizes(), along);
      grads[0] = accrue::where(won, over.align(grad), 0);
    });
  }
  return {std::move(values), std::move(positions)};
}

Tensor Tensor::argmax(std::optional<std::int64_t> dim, bool keepdim) const {
  const TensorImpl& self = strided_impl("argmax", *this);
  ACCRUE_CHECK(self.dtype != kBool, "argmax: ", Describe{*this},
               " holds no numbers. Convert it to uint8 first.");
  const ReducedDims over("argmax", self.sizes, dim ? IntArrayRef(*dim) : IntArrayRef(), keepdim);
  Tensor positions = over.allocate("argmax", kInt64, self.device);
  find_max("argmax", *this, over, {}, positions);
  return positions;
}

Tensor Tensor::all() const { return truth("all", Op::All, *this, {}, false); }

Tensor Tensor::all(std::int64_t dim, bool keepdim) const {
  return truth("all", Op::All, *this, dim, keepdim);
}

Tensor Tensor::all(IntArrayRef dims, bool keepdim) const {
  return dims.empty() ? unsqueeze(0).all(0) : truth("all", Op::All, *this, dims, keepdim);
}

Tensor Tensor::any(IntArrayRef dims, bool keepdim) const {
  return dims.empty() ? unsqueeze(0).any(0) : truth("any", Op::Any, *this, dims, keepdim);
}

Tensor Tensor::any() const { return truth("any", Op::Any, *this, {}, false); }

Tensor Tensor::any(std::int64_t dim, bool keepdim) const {
  return truth("any", Op::Any, *this, dim, keepdim);
}

}  // namespace accrue
