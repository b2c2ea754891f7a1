// Reductions beyond those of ops.h. An empty list of dimensions reduces all of them.
#pragma once

#include <accrue/tensor.h>

namespace accrue {

/// These three treat ties as `max` and `argmax` do.
inline Tensor min(const Tensor& x) { return x.min(); }
inline std::tuple<Tensor, Tensor> min(const Tensor& x, std::int64_t dim, bool keepdim = false) {
  return x.min(dim, keepdim);
}
inline Tensor argmin(const Tensor& x, std::optional<std::int64_t> dim = {}, bool keepdim = false) {
  return x.argmin(dim, keepdim);
}
/// The same as `minimum`.
inline Tensor min(const Tensor& x, const Tensor& other) { return x.min(other); }
/// The greatest or least elements, without their positions. Ties share the gradient equally.
inline Tensor amax(const Tensor& x, IntArrayRef dims = {}, bool keepdim = false) {
  return x.amax(dims, keepdim);
}
inline Tensor amin(const Tensor& x, IntArrayRef dims = {}, bool keepdim = false) {
  return x.amin(dims, keepdim);
}
/// Integers and booleans give int64.
inline Tensor prod(const Tensor& x, std::optional<ScalarType> type = {}) { return x.prod(type); }
inline Tensor prod(const Tensor& x, std::int64_t dim, bool keepdim = false,
                   std::optional<ScalarType> type = {}) {
  return x.prod(dim, keepdim, type);
}
inline Tensor logsumexp(const Tensor& x, IntArrayRef dims, bool keepdim = false) {
  return x.logsumexp(dims, keepdim);
}
inline Tensor count_nonzero(const Tensor& x, IntArrayRef dims = {}) {
  return x.count_nonzero(dims);
}

/// The variance: the sum of squared deviations from the mean, divided by (count - correction). The
/// correction is 1 by default, and 0 if `unbiased` is false.
inline Tensor var(const Tensor& x, bool unbiased) { return x.var(unbiased); }
inline Tensor var(const Tensor& x, int dim) { return x.var(dim); }
inline Tensor var(const Tensor& x, OptionalIntArrayRef dims, bool unbiased, bool keepdim = false) {
  return x.var(dims, unbiased, keepdim);
}
inline Tensor var(const Tensor& x, OptionalIntArrayRef dims = {},
                  const std::optional<Scalar>& correction = {}, bool keepdim = false) {
  return x.var(dims, correction, keepdim);
}
/// The standard deviation. Where it is zero, so is its gradient.
inline Tensor std(const Tensor& x, bool unbiased) { return x.std(unbiased); }
inline Tensor std(const Tensor& x, int dim) { return x.std(dim); }
inline Tensor std(const Tensor& x, OptionalIntArrayRef dims, bool unbiased, bool keepdim = false) {
  return x.std(dims, unbiased, keepdim);
}
inline Tensor std(const Tensor& x, OptionalIntArrayRef dims = {},
                  const std::optional<Scalar>& correction = {}, bool keepdim = false) {
  return x.std(dims, correction, keepdim);
}
/// These return the variance or the standard deviation, and the mean.
std::tuple<Tensor, Tensor> var_mean(const Tensor& x, bool unbiased);
std::tuple<Tensor, Tensor> var_mean(const Tensor& x, int dim);
std::tuple<Tensor, Tensor> var_mean(const Tensor& x, OptionalIntArrayRef dims, bool unbiased,
                                    bool keepdim = false);
std::tuple<Tensor, Tensor> var_mean(const Tensor& x, OptionalIntArrayRef dims = {},
                                    const std::optional<Scalar>& correction = {},
                                    bool keepdim = false);
std::tuple<Tensor, Tensor> std_mean(const Tensor& x, bool unbiased);
std::tuple<Tensor, Tensor> std_mean(const Tensor& x, int dim);
std::tuple<Tensor, Tensor> std_mean(const Tensor& x, OptionalIntArrayRef dims, bool unbiased,
                                    bool keepdim = false);
std::tuple<Tensor, Tensor> std_mean(const Tensor& x, OptionalIntArrayRef dims = {},
                                    const std::optional<Scalar>& correction = {},
                                    bool keepdim = false);

}  // namespace accrue
