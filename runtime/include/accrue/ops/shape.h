// Operations beyond those of ops.h that rearrange, repeat or pad elements.
#pragma once

#include <accrue/tensor.h>

namespace accrue {

// Views.

/// The slices along `dim`, without that dimension.
inline std::vector<Tensor> unbind(const Tensor& x, std::int64_t dim = 0) { return x.unbind(dim); }
inline std::vector<Tensor> split_with_sizes(const Tensor& x, IntArrayRef sizes,
                                            std::int64_t dim = 0) {
  return x.split_with_sizes(sizes, dim);
}
/// Splits one dimension into several. One of `sizes` may be -1.
inline Tensor unflatten(const Tensor& x, std::int64_t dim, IntArrayRef sizes) {
  return x.unflatten(dim, sizes);
}
inline Tensor movedim(const Tensor& x, std::int64_t source, std::int64_t destination) {
  return x.movedim(source, destination);
}
inline Tensor swapaxes(const Tensor& x, std::int64_t dim0, std::int64_t dim1) {
  return x.swapaxes(dim0, dim1);
}
inline Tensor broadcast_to(const Tensor& x, IntArrayRef sizes) { return x.broadcast_to(sizes); }
std::vector<Tensor> broadcast_tensors(TensorList tensors);
/// Expands each vector to the grid that they all span. `indexing` is "ij", or "xy" to swap the
/// first two dimensions.
std::vector<Tensor> meshgrid(TensorList vectors, std::string_view indexing = "ij");
/// Removes `dim1` and `dim2`, and appends their diagonal as the last dimension. A positive `offset`
/// selects a diagonal above the main one.
inline Tensor diagonal(const Tensor& x, std::int64_t offset = 0, std::int64_t dim1 = 0,
                       std::int64_t dim2 = 1) {
  return x.diagonal(offset, dim1, dim2);
}

// Copies.

/// Reverses the order along each of `dims`.
inline Tensor flip(const Tensor& x, IntArrayRef dims) { return x.flip(dims); }
/// Rotates by 90 degrees `k` times, from the first of `dims` towards the second.
inline Tensor rot90(const Tensor& x, std::int64_t k = 1, IntArrayRef dims = {0, 1}) {
  return x.rot90(k, dims);
}
/// Shifts elements along `dims`, wrapping around at the end. Without `dims`, it shifts the
/// flattened tensor and keeps the shape.
inline Tensor roll(const Tensor& x, IntArrayRef shifts, IntArrayRef dims = {}) {
  return x.roll(shifts, dims);
}
/// Repeats `x` along each dimension. The counts line up with its last dimensions, and any extra
/// counts add leading ones.
inline Tensor tile(const Tensor& x, IntArrayRef counts) { return x.tile(counts); }
/// `tril` zeroes the elements above a diagonal of the last two dimensions, and `triu` those below.
inline Tensor tril(const Tensor& x, std::int64_t diagonal = 0) { return x.tril(diagonal); }
inline Tensor triu(const Tensor& x, std::int64_t diagonal = 0) { return x.triu(diagonal); }
/// A matrix's diagonal, or the matrix that has a vector on its diagonal.
inline Tensor diag(const Tensor& x, std::int64_t diagonal = 0) { return x.diag(diagonal); }
/// One-hot encodes int64 labels along a new last dimension. If `num_classes` is -1, it is the
/// greatest label plus one, and the host waits for the current stream.
Tensor one_hot(const Tensor& labels, std::int64_t num_classes = -1);
/// `pads` holds the amounts before and after the last dimension, then those for the second last,
/// and so on. A negative amount crops. `mode` is "constant", "reflect", "replicate" or "circular".
Tensor pad(const Tensor& x, IntArrayRef pads, std::string_view mode = "constant",
           std::optional<double> value = {});
Tensor constant_pad_nd(const Tensor& x, IntArrayRef pads, const Scalar& value = 0);
/// `hstack` concatenates along dimension 1, or 0 for vectors. `vstack` concatenates along dimension
/// 0, and treats vectors as rows.
Tensor hstack(TensorList tensors);
Tensor vstack(TensorList tensors);

}  // namespace accrue
