// Operations on tensors, with libtorch's names and meaning.
//
// Operands broadcast against each other, and mixed dtypes are promoted. A negative dimension counts
// from the end. Every floating result is differentiable, any number of times. Half-precision
// operations compute in float32, and round their result once.
#pragma once

#include <accrue/detail/literal.h>
#include <accrue/ops/convolution.h>
#include <accrue/ops/indexing.h>
#include <accrue/ops/losses.h>
#include <accrue/ops/normalization.h>
#include <accrue/ops/pointwise.h>
#include <accrue/ops/pooling.h>
#include <accrue/ops/products.h>
#include <accrue/ops/reductions.h>
#include <accrue/ops/shape.h>
#include <accrue/ops/upsampling.h>
#include <accrue/tensor.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

namespace accrue {

// Making tensors.

/// A tensor whose elements are not initialised.
Tensor empty(IntArrayRef sizes, TensorOptions options = {});
Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, TensorOptions options = {});
Tensor zeros(IntArrayRef sizes, TensorOptions options = {});
Tensor ones(IntArrayRef sizes, TensorOptions options = {});
/// Without a dtype in `options`, `value` decides it: bool, int64 or the default floating dtype.
Tensor full(IntArrayRef sizes, const Scalar& value, TensorOptions options = {});
/// These keep the source's dtype, device and order of dimensions in memory.
Tensor empty_like(const Tensor& source, TensorOptions options = {});
Tensor zeros_like(const Tensor& source, TensorOptions options = {});
Tensor ones_like(const Tensor& source, TensorOptions options = {});
Tensor full_like(const Tensor& source, const Scalar& value, TensorOptions options = {});
/// start, start + step, ... up to but not including `end`. The dtype defaults to int64 if all three
/// are integers.
Tensor arange(const Scalar& end, TensorOptions options = {});
Tensor arange(const Scalar& start, const Scalar& end, TensorOptions options = {});
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step,
              TensorOptions options = {});
/// `steps` evenly spaced numbers from `start` to `end`, both included.
Tensor linspace(const Scalar& start, const Scalar& end, std::int64_t steps,
                TensorOptions options = {});
Tensor eye(std::int64_t size, TensorOptions options = {});
Tensor eye(std::int64_t rows, std::int64_t columns, TensorOptions options = {});
/// A 0-dimensional tensor, of the default floating dtype unless `options` sets another.
Tensor scalar_tensor(const Scalar& value, TensorOptions options = {});
/// A tensor from a number, nested braces or a vector. Integers give int64, and floating-point
/// numbers give the default dtype.
Tensor tensor(const detail::Literal& data, TensorOptions options = {});

/// Wraps your memory without a copy. When the last tensor that uses it is freed, accrue waits for
/// the device and then calls `deleter`. Without a deleter, the memory must outlive those tensors
/// and their queued work. If this throws, the deleter is not called.
Tensor from_blob(void* data, IntArrayRef sizes, TensorOptions options = {});
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, TensorOptions options = {});
Tensor from_blob(void* data, IntArrayRef sizes, std::function<void(void*)> deleter,
                 TensorOptions options = {});
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides,
                 std::function<void(void*)> deleter, TensorOptions options = {});

/// A tensor of shape `sizes` that is sparse in its first dimension, which is the only kind that
/// accrue has. `indices` is [1, n], and `values` holds the n rows.
Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values, IntArrayRef sizes);

// Random numbers. A seed gives the same numbers on any device and at any thread count; they are not
// libtorch's numbers.

void manual_seed(std::uint64_t seed);
/// Uniform on [0, 1).
Tensor rand(IntArrayRef sizes, TensorOptions options = {});
Tensor rand_like(const Tensor& source, TensorOptions options = {});
/// Normal, with mean 0 and variance 1.
Tensor randn(IntArrayRef sizes, TensorOptions options = {});
Tensor randn_like(const Tensor& source, TensorOptions options = {});
/// Integers in [low, high).
Tensor randint(std::int64_t high, IntArrayRef sizes, TensorOptions options = kInt64);
Tensor randint(std::int64_t low, std::int64_t high, IntArrayRef sizes,
               TensorOptions options = kInt64);
Tensor randperm(std::int64_t n, TensorOptions options = kInt64);
/// Normal, with this mean and standard deviation. Tensor arguments broadcast, and get a gradient of
/// zero.
Tensor normal(double mean, double deviation, IntArrayRef sizes,
              const std::optional<Generator>& generator = {}, TensorOptions options = {});
Tensor normal(const Tensor& mean, double deviation = 1,
              const std::optional<Generator>& generator = {});
Tensor normal(double mean, const Tensor& deviation, const std::optional<Generator>& generator = {});
Tensor normal(const Tensor& mean, const Tensor& deviation,
              const std::optional<Generator>& generator = {});
/// Each element is 1 with the probability that `p` holds there, and otherwise 0.
inline Tensor bernoulli(const Tensor& p, const std::optional<Generator>& generator = {}) {
  return p.bernoulli(generator);
}
/// These overloads draw from `generator` instead of the default generator.
Tensor rand(IntArrayRef sizes, const detail::GeneratorArgument& generator,
            TensorOptions options = {});
Tensor randn(IntArrayRef sizes, const detail::GeneratorArgument& generator,
             TensorOptions options = {});
Tensor randint(std::int64_t high, IntArrayRef sizes, const detail::GeneratorArgument& generator,
               TensorOptions options = kInt64);
Tensor randint(std::int64_t low, std::int64_t high, IntArrayRef sizes,
               const detail::GeneratorArgument& generator, TensorOptions options = kInt64);
Tensor randperm(std::int64_t n, const detail::GeneratorArgument& generator,
                TensorOptions options = kInt64);

// Comparing whole tensors. Both wait for the current stream.

/// Whether the tensors have the same shape and equal elements.
bool equal(const Tensor& a, const Tensor& b);
/// Whether |a - b| <= atol + rtol * |b| everywhere.
bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
              bool equal_nan = false);

inline std::int64_t numel(const Tensor& x) { return x.numel(); }
inline std::int64_t size(const Tensor& x, std::int64_t dim) { return x.size(dim); }
inline Tensor& zero_(Tensor& x) { return x.zero_(); }
inline Tensor& fill_(Tensor& x, const Scalar& value) { return x.fill_(value); }

// Copies and views.

inline Tensor clone(const Tensor& x) { return x.clone(); }
inline Tensor detach(const Tensor& x) { return x.detach(); }
inline Tensor reshape(const Tensor& x, IntArrayRef sizes) { return x.reshape(sizes); }
inline Tensor flatten(const Tensor& x, std::int64_t start_dim = 0, std::int64_t end_dim = -1) {
  return x.flatten(start_dim, end_dim);
}
inline Tensor transpose(const Tensor& x, std::int64_t dim0, std::int64_t dim1) {
  return x.transpose(dim0, dim1);
}
inline Tensor t(const Tensor& x) { return x.t(); }
inline Tensor permute(const Tensor& x, IntArrayRef dims) { return x.permute(dims); }
inline Tensor slice(const Tensor& x, std::int64_t dim = 0, std::optional<std::int64_t> start = {},
                    std::optional<std::int64_t> end = {}, std::int64_t step = 1) {
  return x.slice(dim, start, end, step);
}
inline Tensor narrow(const Tensor& x, std::int64_t dim, std::int64_t start, std::int64_t length) {
  return x.narrow(dim, start, length);
}
inline Tensor select(const Tensor& x, std::int64_t dim, std::int64_t index) {
  return x.select(dim, index);
}
inline Tensor squeeze(const Tensor& x) { return x.squeeze(); }
inline Tensor squeeze(const Tensor& x, std::int64_t dim) { return x.squeeze(dim); }
inline Tensor squeeze(const Tensor& x, IntArrayRef dims) { return x.squeeze(dims); }
inline Tensor unsqueeze(const Tensor& x, std::int64_t dim) { return x.unsqueeze(dim); }
inline std::vector<Tensor> split(const Tensor& x, std::int64_t size, std::int64_t dim = 0) {
  return x.split(size, dim);
}
inline std::vector<Tensor> split(const Tensor& x, IntArrayRef sizes, std::int64_t dim = 0) {
  return x.split(sizes, dim);
}
inline std::vector<Tensor> chunk(const Tensor& x, std::int64_t chunks, std::int64_t dim = 0) {
  return x.chunk(chunks, dim);
}
/// `cat` joins tensors along an existing dimension, and `stack` along a new one.
Tensor cat(TensorList tensors, std::int64_t dim = 0);
inline Tensor concat(TensorList tensors, std::int64_t dim = 0) { return cat(tensors, dim); }
Tensor stack(TensorList tensors, std::int64_t dim = 0);

// Arithmetic.

/// a + alpha * b. Either tensor may be sparse.
Tensor add(const Tensor& a, const Tensor& b, const Scalar& alpha = 1);
Tensor add(const Tensor& a, const Scalar& b, const Scalar& alpha = 1);
Tensor sub(const Tensor& a, const Tensor& b, const Scalar& alpha = 1);
Tensor sub(const Tensor& a, const Scalar& b, const Scalar& alpha = 1);
Tensor mul(const Tensor& a, const Tensor& b);
Tensor mul(const Tensor& a, const Scalar& b);
/// True division: integer operands give the default floating dtype.
Tensor div(const Tensor& a, const Tensor& b);
Tensor div(const Tensor& a, const Scalar& b);
Tensor pow(const Tensor& base, const Tensor& exponent);
Tensor pow(const Tensor& base, const Scalar& exponent);
Tensor pow(const Scalar& base, const Tensor& exponent);
/// On a tie, each operand gets half the gradient.
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, const Tensor& b);

inline Tensor operator+(const Tensor& a, const Tensor& b) { return add(a, b); }
inline Tensor operator+(const Tensor& a, const Scalar& b) { return add(a, b); }
inline Tensor operator+(const Scalar& a, const Tensor& b) { return add(b, a); }
inline Tensor operator-(const Tensor& a, const Tensor& b) { return sub(a, b); }
inline Tensor operator-(const Tensor& a, const Scalar& b) { return sub(a, b); }
Tensor operator-(const Scalar& a, const Tensor& b);
inline Tensor operator*(const Tensor& a, const Tensor& b) { return mul(a, b); }
inline Tensor operator*(const Tensor& a, const Scalar& b) { return mul(a, b); }
inline Tensor operator*(const Scalar& a, const Tensor& b) { return mul(b, a); }
inline Tensor operator/(const Tensor& a, const Tensor& b) { return div(a, b); }
inline Tensor operator/(const Tensor& a, const Scalar& b) { return div(a, b); }
Tensor operator/(const Scalar& a, const Tensor& b);

/// These write the result to `out`, which must have the result's shape or be empty. No operand may
/// require grad.
Tensor& add_out(Tensor& out, const Tensor& a, const Tensor& b, const Scalar& alpha = 1);
Tensor& sub_out(Tensor& out, const Tensor& a, const Tensor& b, const Scalar& alpha = 1);
Tensor& mul_out(Tensor& out, const Tensor& a, const Tensor& b);
Tensor& div_out(Tensor& out, const Tensor& a, const Tensor& b);
Tensor& mm_out(Tensor& out, const Tensor& a, const Tensor& b);
Tensor& matmul_out(Tensor& out, const Tensor& a, const Tensor& b);

// Elementwise functions.

Tensor neg(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor relu(const Tensor& x);
inline Tensor& relu_(Tensor& x) { return x.relu_(); }
/// `approximate` is "none" or "tanh".
Tensor gelu(const Tensor& x, std::string_view approximate = "none");
/// x * sigmoid(x).
Tensor silu(const Tensor& x);
/// silu(gate) * x, fused into one kernel, so that silu(gate) is not saved for backward. Not in
/// libtorch.
Tensor swiglu(const Tensor& gate, const Tensor& x);

// Comparisons, which give bool tensors, and selection.

inline Tensor eq(const Tensor& a, const Tensor& b) { return a.eq(b); }
inline Tensor eq(const Tensor& a, const Scalar& b) { return a.eq(b); }
inline Tensor operator==(const Tensor& a, const Tensor& b) { return a.eq(b); }
inline Tensor operator==(const Tensor& a, const Scalar& b) { return a.eq(b); }
inline Tensor operator==(const Scalar& a, const Tensor& b) { return b.eq(a); }
inline Tensor ne(const Tensor& a, const Tensor& b) { return a.ne(b); }
inline Tensor ne(const Tensor& a, const Scalar& b) { return a.ne(b); }
inline Tensor operator!=(const Tensor& a, const Tensor& b) { return a.ne(b); }
inline Tensor operator!=(const Tensor& a, const Scalar& b) { return a.ne(b); }
inline Tensor operator!=(const Scalar& a, const Tensor& b) { return b.ne(a); }
inline Tensor lt(const Tensor& a, const Tensor& b) { return a.lt(b); }
inline Tensor lt(const Tensor& a, const Scalar& b) { return a.lt(b); }
inline Tensor operator<(const Tensor& a, const Tensor& b) { return a.lt(b); }
inline Tensor operator<(const Tensor& a, const Scalar& b) { return a.lt(b); }
inline Tensor operator<(const Scalar& a, const Tensor& b) { return b.gt(a); }
inline Tensor le(const Tensor& a, const Tensor& b) { return a.le(b); }
inline Tensor le(const Tensor& a, const Scalar& b) { return a.le(b); }
inline Tensor operator<=(const Tensor& a, const Tensor& b) { return a.le(b); }
inline Tensor operator<=(const Tensor& a, const Scalar& b) { return a.le(b); }
inline Tensor operator<=(const Scalar& a, const Tensor& b) { return b.ge(a); }
inline Tensor gt(const Tensor& a, const Tensor& b) { return a.gt(b); }
inline Tensor gt(const Tensor& a, const Scalar& b) { return a.gt(b); }
inline Tensor operator>(const Tensor& a, const Tensor& b) { return a.gt(b); }
inline Tensor operator>(const Tensor& a, const Scalar& b) { return a.gt(b); }
inline Tensor operator>(const Scalar& a, const Tensor& b) { return b.lt(a); }
inline Tensor ge(const Tensor& a, const Tensor& b) { return a.ge(b); }
inline Tensor ge(const Tensor& a, const Scalar& b) { return a.ge(b); }
inline Tensor operator>=(const Tensor& a, const Tensor& b) { return a.ge(b); }
inline Tensor operator>=(const Tensor& a, const Scalar& b) { return a.ge(b); }
inline Tensor operator>=(const Scalar& a, const Tensor& b) { return b.le(a); }
inline Tensor logical_and(const Tensor& a, const Tensor& b) { return a.logical_and(b); }
inline Tensor logical_or(const Tensor& a, const Tensor& b) { return a.logical_or(b); }
inline Tensor logical_not(const Tensor& x) { return x.logical_not(); }
/// These three take only bool tensors. Unlike libtorch's, they throw Error for integers.
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator~(const Tensor& x);
inline Tensor isfinite(const Tensor& x) { return x.isfinite(); }
inline Tensor isnan(const Tensor& x) { return x.isnan(); }
/// `a` where the bool tensor `condition` holds, and `b` elsewhere.
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, const Scalar& b);
Tensor where(const Tensor& condition, const Scalar& a, const Tensor& b);
Tensor where(const Tensor& condition, const Scalar& a, const Scalar& b);

// Reductions. An empty list of dimensions reduces all of them, except in `all` and `any`, where it
// reduces none.

/// Integers and booleans sum to int64.
inline Tensor sum(const Tensor& x, std::optional<ScalarType> type = {}) { return x.sum(type); }
inline Tensor sum(const Tensor& x, IntArrayRef dims, bool keepdim = false,
                  std::optional<ScalarType> type = {}) {
  return x.sum(dims, keepdim, type);
}
inline Tensor mean(const Tensor& x, std::optional<ScalarType> type = {}) { return x.mean(type); }
inline Tensor mean(const Tensor& x, IntArrayRef dims, bool keepdim = false,
                   std::optional<ScalarType> type = {}) {
  return x.mean(dims, keepdim, type);
}
/// The p-norm of the elements. Its gradient at zero is zero.
inline Tensor norm(const Tensor& x, const Scalar& p = 2) { return x.norm(p); }
inline Tensor norm(const Tensor& x, const Scalar& p, IntArrayRef dims, bool keepdim = false) {
  return x.norm(p, dims, keepdim);
}
/// The greatest element. Ties share the gradient equally.
inline Tensor max(const Tensor& x) { return x.max(); }
inline Tensor max(const Tensor& a, const Tensor& b) { return maximum(a, b); }
/// The maxima along `dim`, and their indices. On a tie the first wins, and gets the whole gradient.
inline std::tuple<Tensor, Tensor> max(const Tensor& x, std::int64_t dim, bool keepdim = false) {
  return x.max(dim, keepdim);
}
inline Tensor argmax(const Tensor& x, std::optional<std::int64_t> dim = {}, bool keepdim = false) {
  return x.argmax(dim, keepdim);
}
inline Tensor all(const Tensor& x) { return x.all(); }
inline Tensor all(const Tensor& x, std::int64_t dim, bool keepdim = false) {
  return x.all(dim, keepdim);
}
inline Tensor all(const Tensor& x, IntArrayRef dims, bool keepdim = false) {
  return x.all(dims, keepdim);
}
inline Tensor any(const Tensor& x, IntArrayRef dims, bool keepdim = false) {
  return x.any(dims, keepdim);
}
inline Tensor any(const Tensor& x) { return x.any(); }
inline Tensor any(const Tensor& x, std::int64_t dim, bool keepdim = false) {
  return x.any(dim, keepdim);
}

// Matrix products. The operands must have the same floating dtype. A leaf's gradient is usually
// added straight into its `grad()`: see autograd::set_accumulate_at_source. On CUDA,
// cuda::set_allow_tf32 lowers the precision of float32 products and their gradients.

Tensor mm(const Tensor& a, const Tensor& b);
/// Vectors, matrices, or batches of matrices whose leading dimensions broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);
/// x @ weight.t() + bias.
Tensor linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias = {});

// Indexing. Indices are int64 or int32, and one out of range is an error.

Tensor index_select(const Tensor& x, std::int64_t dim, const Tensor& index);
/// Looks up the rows of `weight` at `indices`. Row `padding_idx` gets no gradient. With `sparse`,
/// the gradient is a sparse tensor. `scale_grad_by_freq` divides each row's gradient by how often
/// it occurs in `indices`.
Tensor embedding(const Tensor& weight, const Tensor& indices, std::int64_t padding_idx = -1,
                 bool scale_grad_by_freq = false, bool sparse = false);

// Network layers.

inline Tensor softmax(const Tensor& x, std::int64_t dim, std::optional<ScalarType> type = {}) {
  return x.softmax(dim, type);
}
inline Tensor log_softmax(const Tensor& x, std::int64_t dim, std::optional<ScalarType> type = {}) {
  return x.log_softmax(dim, type);
}
/// Normalises over the trailing dimensions, whose sizes are `normalized_shape`. `cudnn_enable` is
/// ignored.
Tensor layer_norm(const Tensor& x, IntArrayRef normalized_shape,
                  const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  double eps = 1e-5, bool cudnn_enable = true);
/// x / sqrt(mean(x * x) + eps) * weight, over the trailing dimensions, whose sizes are
/// `normalized_shape`. `eps` defaults to float32's machine epsilon, or to float64's if `x` is
/// float64.
Tensor rms_norm(const Tensor& x, IntArrayRef normalized_shape,
                const std::optional<Tensor>& weight = {}, std::optional<double> eps = {});
/// Rotary position embedding (RoPE). `x` is [..., D], and `cos` and `sin` must broadcast to
/// [..., D / 2]. Elements i and i + D / 2 form a pair, which is rotated by angle i. The result has
/// the dtype of `x`, even if `cos` and `sin` are wider. Not in libtorch.
Tensor rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin);
/// If `train`, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& x, double p, bool train);
/// Like `dropout`, but zeroes whole channels (dimension 1).
Tensor feature_dropout(const Tensor& x, double p, bool train);
/// softmax(query @ key^T * scale + mask) @ value, over the last two dimensions. A bool mask is true
/// at the positions that may be attended to. Unlike in libtorch, a mask may be combined with
/// `is_causal`. A query whose keys are all masked gives zeros. With `enable_gqa`, `key` and `value`
/// may have fewer heads (dimension -3) than `query`, and each is shared by consecutive query heads.
///
/// Memory is linear in the sequence length, except in float64, with a mask that requires grad,
/// under `create_graph`, and if `query` and `key` must be broadcast to `value`'s batch or heads.
/// Half-precision operands are summed in float32, but the attention probabilities may be rounded to
/// their dtype. On CUDA, cuda::set_allow_tf32 applies.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& attn_mask = {},
                                    double dropout_p = 0.0, bool is_causal = false,
                                    std::optional<double> scale = {}, bool enable_gqa = false);

// Losses.

Tensor mse_loss(const Tensor& input, const Tensor& target,
                std::int64_t reduction = Reduction::Mean);
/// `input` holds log-probabilities, [N, C] or [C]. The mean is over the labels that are not
/// `ignore_index`, weighted by their classes' `weight`.
Tensor nll_loss(const Tensor& input, const Tensor& target, const std::optional<Tensor>& weight = {},
                std::int64_t reduction = Reduction::Mean, std::int64_t ignore_index = -100);
/// nll_loss(log_softmax(input)). `input` may also be [N, C, d1, ...]. A fraction `label_smoothing`
/// of each target is spread evenly over all classes.
Tensor cross_entropy_loss(const Tensor& input, const Tensor& target,
                          const std::optional<Tensor>& weight = {},
                          std::int64_t reduction = Reduction::Mean,
                          std::int64_t ignore_index = -100, double label_smoothing = 0);
/// cross_entropy_loss(linear(hidden, weight), target), fused so that at most 64 MiB of logits exist
/// at a time. `hidden` is [..., D], `weight` is [classes, D], and `target` holds one label for each
/// vector of `hidden`. The logits and the loss are float32, or float64 if the operands are. Not in
/// libtorch.
Tensor linear_cross_entropy(const Tensor& hidden, const Tensor& weight, const Tensor& target,
                            std::int64_t reduction = Reduction::Mean,
                            std::int64_t ignore_index = -100);

}  // namespace accrue
