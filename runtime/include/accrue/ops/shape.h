// More operations that rearrange, repeat or pad elements.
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
/// Each vector, expanded along the others. `indexing` is "ij", or "xy" to swap the first two.
std::vector<Tensor> meshgrid(TensorList vectors, std::string_view indexing = "ij");
/// Drops two dimensions, and appends their diagonal. A positive `offset` is above the main one.
inline Tensor diagonal(const Tensor& x, std::int64_t offset = 0, std::int64_t dim1 = 0,
                       std::int64_t dim2 = 1) {
  return x.diagonal(offset, dim1, dim2);
}

// Copies.

/// Reverses the order along each of `dims`.
inline Tensor flip(const Tensor& x, IntArrayRef dims) { return x.flip(dims); }
/// Turns `k` times by a right angle, from the first of two dimensions towards the second.
inline Tensor rot90(const Tensor& x, std::int64_t k = 1, IntArrayRef dims = {0, 1}) {
  return x.rot90(k, dims);
}
/// Moves elements on, and those that fall off the end to the start. No `dims` means row-major
/// order.
inline Tensor roll(const Tensor& x, IntArrayRef shifts, IntArrayRef dims = {}) {
  return x.roll(shifts, dims);
}
/// Copies of `x` side by side. The counts are for its last dimensions, or for new first ones.
inline Tensor tile(const Tensor& x, IntArrayRef counts) { return x.tile(counts); }
/// Zeroes what is above, or below, a diagonal of the last two dimensions.
inline Tensor tril(const Tensor& x, std::int64_t diagonal = 0) { return x.tril(diagonal); }
inline Tensor triu(const Tensor& x, std::int64_t diagonal = 0) { return x.triu(diagonal); }
/// A matrix's diagonal, or the matrix that has a vector on its diagonal.
inline Tensor diag(const Tensor& x, std::int64_t diagonal = 0) { return x.diag(diagonal); }
/// A new last dimension with 1 at each int64 label. -1 classes means the greatest label plus one,
/// and waits for the current stream.
Tensor one_hot(const Tensor& labels, std::int64_t num_classes = -1);
/// `pads` holds the amounts before and after the last dimension, then the one before it, and so on.
/// A negative amount cuts. `mode` is "constant", "reflect", "replicate" or "circular".
Tensor pad(const Tensor& x, IntArrayRef pads, std::string_view mode = "constant",
           std::optional<double> value = {});
Tensor constant_pad_nd(const Tensor& x, IntArrayRef pads, const Scalar& value = 0);
/// `cat` along dimension 1, or 0 for vectors; and along dimension 0, with vectors as rows.
Tensor hstack(TensorList tensors);
Tensor vstack(TensorList tensors);

}  // namespace accrue
