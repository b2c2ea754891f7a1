// Gathering and scattering, scans, sorting and searching.
//
// Indices are int64 or int32. An index out of range is an error, and a negative one is allowed only
// where a function says so. Repeated indices are deterministic on every device: a write keeps the
// last value, which alone gets a gradient, and a sum adds the values in order.
#pragma once

#include <accrue/tensor.h>
#include <accrue/tensor_index.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

namespace accrue {

// Reading.

/// For dim 1, result[i][j] = x[i][index[i][j]]. `sparse_grad` must be false.
inline Tensor gather(const Tensor& x, std::int64_t dim, const Tensor& index,
                     bool sparse_grad = false) {
  return x.gather(dim, index, sparse_grad);
}
/// Like `gather`, but `x` and `indices` broadcast in the other dimensions, and indices may be
/// negative. Without `dim`, both are flattened.
inline Tensor take_along_dim(const Tensor& x, const Tensor& indices,
                             std::optional<std::int64_t> dim = {}) {
  return x.take_along_dim(indices, dim);
}
/// Reads elements of the flattened `x`. Indices may be negative.
inline Tensor take(const Tensor& x, const Tensor& index) { return x.take(index); }
/// Tensor::index, where each entry is a tensor of indices, a mask, or `std::nullopt` for a whole
/// dimension.
inline Tensor index(const Tensor& x, ArrayRef<std::optional<Tensor>> indices) {
  return x.index(indices);
}

// Writing. These return a modified copy. Each also has an in-place method, such as `scatter_`.

/// For dim 1, result[i][index[i][j]] = source[i][j].
inline Tensor scatter(const Tensor& x, std::int64_t dim, const Tensor& index,
                      const Tensor& source) {
  return x.scatter(dim, index, source);
}
inline Tensor scatter(const Tensor& x, std::int64_t dim, const Tensor& index, const Scalar& value) {
  return x.scatter(dim, index, value);
}
inline Tensor scatter_add(const Tensor& x, std::int64_t dim, const Tensor& index,
                          const Tensor& source) {
  return x.scatter_add(dim, index, source);
}
/// Adds `alpha` times slice i of `source` to slice index[i].
inline Tensor index_add(const Tensor& x, std::int64_t dim, const Tensor& index,
                        const Tensor& source, const Scalar& alpha = 1) {
  return x.index_add(dim, index, source, alpha);
}
inline Tensor index_copy(const Tensor& x, std::int64_t dim, const Tensor& index,
                         const Tensor& source) {
  return x.index_copy(dim, index, source);
}
/// Indices may be negative.
inline Tensor index_fill(const Tensor& x, std::int64_t dim, const Tensor& index,
                         const Scalar& value) {
  return x.index_fill(dim, index, value);
}
inline Tensor index_fill(const Tensor& x, std::int64_t dim, const Tensor& index,
                         const Tensor& value) {
  return x.index_fill(dim, index, value);
}
/// Writes `values` to the elements that `index` would read, or with `accumulate` adds to them.
inline Tensor index_put(const Tensor& x, ArrayRef<std::optional<Tensor>> indices,
                        const Tensor& values, bool accumulate = false) {
  return x.index_put(indices, values, accumulate);
}
inline Tensor& index_put_(Tensor& x, ArrayRef<std::optional<Tensor>> indices, const Tensor& values,
                          bool accumulate = false) {
  return x.index_put_(indices, values, accumulate);
}

// Operations whose result's size depends on the data. The host waits for the current stream.

/// The elements where the bool `mask` is true, as a vector. `x` and `mask` broadcast.
inline Tensor masked_select(const Tensor& x, const Tensor& mask) { return x.masked_select(mask); }
/// A row of coordinates for each element that is not zero, in row-major order.
inline Tensor nonzero(const Tensor& x) { return x.nonzero(); }
/// The coordinates that `nonzero` gives, as one vector for each dimension.
std::vector<Tensor> where(const Tensor& condition);
/// Counts how often each integer occurs in the vector `x`, or sums the `weights` at its positions.
inline Tensor bincount(const Tensor& x, const std::optional<Tensor>& weights = {},
                       std::int64_t minlength = 0) {
  return x.bincount(weights, minlength);
}
/// A vector that holds each index i repeats[i] times. `output_size`, if given, must be its length.
Tensor repeat_interleave(const Tensor& repeats, std::optional<std::int64_t> output_size = {});
/// Repeats slice i along `dim` repeats[i] times. Without `dim`, `x` is flattened.
inline Tensor repeat_interleave(const Tensor& x, const Tensor& repeats,
                                std::optional<std::int64_t> dim = {},
                                std::optional<std::int64_t> output_size = {}) {
  return x.repeat_interleave(repeats, dim, output_size);
}
/// This overload does not wait for the stream.
inline Tensor repeat_interleave(const Tensor& x, std::int64_t repeats,
                                std::optional<std::int64_t> dim = {},
                                std::optional<std::int64_t> output_size = {}) {
  return x.repeat_interleave(repeats, dim, output_size);
}

// Scans. Integers and booleans give int64. Floating dtypes are accumulated in float64.

inline Tensor cumsum(const Tensor& x, std::int64_t dim, std::optional<ScalarType> type = {}) {
  return x.cumsum(dim, type);
}
/// The derivatives are computed without division, so they are right where `x` has zeros.
inline Tensor cumprod(const Tensor& x, std::int64_t dim, std::optional<ScalarType> type = {}) {
  return x.cumprod(dim, type);
}

// Sorting. Every sort is stable, and NaN is greater than any number. A pair of results holds the
// values and their indices.

inline std::tuple<Tensor, Tensor> sort(const Tensor& x, std::int64_t dim = -1,
                                       bool descending = false) {
  return x.sort(dim, descending);
}
inline std::tuple<Tensor, Tensor> sort(const Tensor& x, std::optional<bool> stable,
                                       std::int64_t dim = -1, bool descending = false) {
  return x.sort(stable, dim, descending);
}
inline Tensor argsort(const Tensor& x, std::int64_t dim = -1, bool descending = false) {
  return x.argsort(dim, descending);
}
inline Tensor argsort(const Tensor& x, bool stable, std::int64_t dim = -1,
                      bool descending = false) {
  return x.argsort(stable, dim, descending);
}
/// The results are always sorted, even if `sorted` is false.
inline std::tuple<Tensor, Tensor> topk(const Tensor& x, std::int64_t k, std::int64_t dim = -1,
                                       bool largest = true, bool sorted = true) {
  return x.topk(k, dim, largest, sorted);
}
/// The median, or the lower of the two middle elements. It is NaN if any element is. Ties share the
/// gradient.
inline Tensor median(const Tensor& x) { return x.median(); }
inline std::tuple<Tensor, Tensor> median(const Tensor& x, std::int64_t dim, bool keepdim = false) {
  return x.median(dim, keepdim);
}

/// For each value, the number of elements of `sorted` that are less than it, or with `right` less
/// than or equal. `sorted` is a vector, or has a row for each row of `values`. `side` is "left" or
/// "right". If `sorted` is not actually in order, pass its argsort as `sorter`.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool out_int32 = false,
                    bool right = false, std::optional<std::string_view> side = {},
                    const std::optional<Tensor>& sorter = {});
Tensor searchsorted(const Tensor& sorted, const Scalar& value, bool out_int32 = false,
                    bool right = false, std::optional<std::string_view> side = {},
                    const std::optional<Tensor>& sorter = {});
/// searchsorted(boundaries, values), where `boundaries` is a vector.
Tensor bucketize(const Tensor& values, const Tensor& boundaries, bool out_int32 = false,
                 bool right = false);
Tensor bucketize(const Scalar& value, const Tensor& boundaries, bool out_int32 = false,
                 bool right = false);

/// Draws indices from a vector of weights, or from each row of a matrix. Weights must be finite and
/// not negative, and each row needs a positive one; the host waits for the current stream to check
/// that. Without `replacement`, an index of weight 0 is drawn only when no other is left.
inline Tensor multinomial(const Tensor& weights, std::int64_t num_samples, bool replacement = false,
                          const std::optional<Generator>& generator = {}) {
  return weights.multinomial(num_samples, replacement, generator);
}

}  // namespace accrue
