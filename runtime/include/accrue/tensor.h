// The tensor handle. Operations that are also free functions are described in ops.h.
#pragma once

#include <accrue/accessor.h>
#include <accrue/detail/ref.h>
#include <accrue/error.h>
#include <accrue/generator.h>
#include <accrue/options.h>
#include <accrue/stream.h>
#include <accrue/values.h>

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace accrue {

class Tensor;
using TensorList = ArrayRef<Tensor>;

namespace indexing {
class TensorIndex;
}

namespace autograd {
class Node;
/// A shared pointer to a node. Like `std::shared_ptr`, it has `get`, `reset`, `use_count`, `->` and
/// `*`.
using NodePtr = detail::Ref<Node>;
}  // namespace autograd

namespace detail {
struct TensorBody : Counted {
  static void destroy(TensorBody* body) noexcept;
};
struct TensorImpl;
inline TensorImpl& impl(const Tensor& tensor);
}  // namespace detail

/// A shared handle to an n-dimensional array and its gradient history. Copying the handle copies no
/// data, and `const` applies to the handle, not to the elements.
class Tensor {
 public:
  /// An undefined tensor.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;

  /// Assigning to a variable rebinds the handle.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  /// Assigning to a temporary, as in `t[0] = 1`, writes the elements.
  Tensor& operator=(const Tensor& source) && {
    copy_(source);
    return *this;
  }
  Tensor& operator=(const Scalar& value) && {
    fill_(value);
    return *this;
  }

  // Properties.
  bool defined() const noexcept { return static_cast<bool>(body_); }
  void reset() noexcept { body_.reset(); }
  bool is_same(const Tensor& other) const noexcept { return body_ == other.body_; }
  std::size_t use_count() const noexcept { return body_.use_count(); }
  /// An opaque address that identifies the tensor, for use as a map key. All copies of this handle
  /// return the same one.
  void* unsafeGetTensorImpl() const noexcept { return body_.get(); }
  IntArrayRef sizes() const;
  IntArrayRef strides() const;
  std::int64_t size(std::int64_t dim) const;
  std::int64_t stride(std::int64_t dim) const;
  std::int64_t storage_offset() const;
  std::int64_t dim() const;
  std::int64_t ndimension() const { return dim(); }
  std::int64_t numel() const;
  ScalarType scalar_type() const;
  ScalarType dtype() const { return scalar_type(); }
  std::int64_t element_size() const { return static_cast<std::int64_t>(elementSize(dtype())); }
  std::size_t nbytes() const { return static_cast<std::size_t>(numel() * element_size()); }
  bool is_floating_point() const { return isFloatingType(scalar_type()); }
  bool is_signed() const { return dtype() != kBool && dtype() != kUInt8; }
  Device device() const;
  /// The device's index, or -1 on the CPU.
  int get_device() const { return device().index(); }
  Layout layout() const { return is_sparse() ? kSparse : kStrided; }
  bool is_cpu() const { return device().is_cpu(); }
  bool is_cuda() const { return device().is_cuda(); }
  TensorOptions options() const { return TensorOptions(scalar_type()).device(device()); }
  bool is_contiguous() const;
  bool is_sparse() const;
  bool is_view() const;
  /// Whether both use the same block of memory, though perhaps different parts of it.
  bool is_alias_of(const Tensor& other) const;
  bool equal(const Tensor& other) const;
  bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                bool equal_nan = false) const;

  /// The value of a tensor that has one element. The host waits for the current stream.
  Scalar item() const;
  template <class T>
  T item() const {
    return item().to<T>();
  }
  /// The first element's address. Autograd does not notice writes through it.
  void* data_ptr() const;
  template <class T>
  T* data_ptr() const {
    return static_cast<T*>(typed_data(scalar_type_of<T>()));
  }
  template <class T>
  T* data() const {
    return data_ptr<T>();
  }
  template <class T = void>
  T* mutable_data_ptr() const {
    if constexpr (std::is_void_v<T>) {
      return data_ptr();
    } else {
      return data_ptr<T>();
    }
  }
  template <class T = void>
  const T* const_data_ptr() const {
    return mutable_data_ptr<T>();
  }
  /// Indexed access to the elements. Throws Error unless the tensor is on the CPU, and has `N`
  /// dimensions and elements of type `T`.
  template <class T, std::size_t N>
  TensorAccessor<T, N> accessor() const& {
    check_accessible(N);
    return {data_ptr<T>(), sizes().data(), strides().data()};
  }
  template <class T, std::size_t N>
  TensorAccessor<T, N> accessor() && = delete;

  /// The tensor's name in error messages, race reports and traces. A module labels its parameters
  /// and buffers with their dotted paths. Not in libtorch.
  std::string_view label() const;
  const Tensor& set_label(std::string_view label) const;

  // Copies and conversions. `contiguous` and `to` return the tensor itself if nothing would change,
  // and `clone` always copies. `non_blocking` is ignored.
  Tensor clone() const;
  Tensor clone(std::optional<MemoryFormat> format) const {
    return to(options(), false, true, format);
  }
  Tensor contiguous() const;
  Tensor contiguous(MemoryFormat format) const;
  /// A tensor that shares this one's memory, but has no autograd history.
  Tensor detach() const;
  /// The same as `detach`. Unlike in libtorch, autograd notices in-place changes through the
  /// result.
  Tensor data() const { return detach(); }
  Tensor tensor_data() const { return detach(); }
  Tensor to(TensorOptions options, bool non_blocking = false, bool copy = false) const;
  Tensor to(ScalarType type, bool non_blocking = false, bool copy = false) const {
    return to(TensorOptions(type), non_blocking, copy);
  }
  Tensor to(Device where, ScalarType type, bool non_blocking = false, bool copy = false) const {
    return to(TensorOptions(type).device(where), non_blocking, copy);
  }
  Tensor to(TensorOptions options, bool non_blocking, bool copy,
            std::optional<MemoryFormat> format) const;
  Tensor to(Device where, ScalarType type, bool non_blocking, bool copy,
            std::optional<MemoryFormat> format) const {
    return to(TensorOptions(type).device(where), non_blocking, copy, format);
  }
  Tensor to(const Tensor& like) const { return to(like.options()); }
  Tensor toType(ScalarType type) const { return to(type); }
  Tensor type_as(const Tensor& like) const { return to(like); }
  Tensor cpu() const { return to(kCPU); }
  Tensor cuda() const { return is_cuda() ? *this : to(kCUDA); }
  /// New tensors with this one's dtype and device, unless `options` sets them.
  Tensor new_empty(IntArrayRef sizes, TensorOptions options = {}) const;
  Tensor new_zeros(IntArrayRef sizes, TensorOptions options = {}) const;
  Tensor new_ones(IntArrayRef sizes, TensorOptions options = {}) const;
  Tensor new_full(IntArrayRef sizes, const Scalar& value, TensorOptions options = {}) const;
  /// Call this when `stream` uses a tensor that was allocated on another stream. Once the tensor is
  /// freed, its memory is not reused until `stream` has finished the work that was queued by then.
  void record_stream(Stream stream) const;

  // Sparse tensors. They are sparse only in the first dimension: a list of row indices, which may
  // repeat, and a row of values for each.
  Tensor to_dense() const;
  /// Sorts the row indices, and sums the rows that have the same one. Waits for the current stream.
  Tensor coalesce() const;
  bool is_coalesced() const;
  std::int64_t _nnz() const;
  /// The row indices, of shape [1, _nnz()], and their rows of values. Neither has autograd history.
  Tensor _indices() const;
  Tensor _values() const;
  /// The same two tensors, but the sparse tensor must be coalesced, and `values` is differentiable.
  Tensor indices() const;
  Tensor values() const;

  // Views. They share memory with this tensor; `reshape` and `flatten` copy if they must.
  Tensor view(IntArrayRef sizes) const;
  Tensor view_as(const Tensor& other) const { return view(other.sizes()); }
  Tensor reshape(IntArrayRef sizes) const;
  Tensor reshape_as(const Tensor& other) const { return reshape(other.sizes()); }
  Tensor flatten(std::int64_t start_dim = 0, std::int64_t end_dim = -1) const;
  Tensor transpose(std::int64_t dim0, std::int64_t dim1) const;
  Tensor t() const;
  Tensor permute(IntArrayRef dims) const;
  Tensor expand(IntArrayRef sizes) const;
  Tensor expand_as(const Tensor& other) const { return expand(other.sizes()); }
  Tensor slice(std::int64_t dim = 0, std::optional<std::int64_t> start = {},
               std::optional<std::int64_t> end = {}, std::int64_t step = 1) const;
  Tensor narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const;
  Tensor select(std::int64_t dim, std::int64_t index) const;
  Tensor operator[](std::int64_t index) const { return select(0, index); }
  /// `index` is a 0-dimensional integer tensor. Reading it waits for the current stream.
  Tensor operator[](const Tensor& index) const;
  Tensor squeeze() const;
  Tensor squeeze(IntArrayRef dims) const;
  Tensor squeeze(std::int64_t dim) const;
  Tensor unsqueeze(std::int64_t dim) const;
  std::vector<Tensor> split(std::int64_t size, std::int64_t dim = 0) const;
  std::vector<Tensor> split(IntArrayRef sizes, std::int64_t dim = 0) const;
  std::vector<Tensor> split(std::initializer_list<std::int64_t> sizes, std::int64_t dim = 0) const {
    return split(IntArrayRef(sizes), dim);
  }
  std::vector<Tensor> chunk(std::int64_t chunks, std::int64_t dim = 0) const;

  // Rearranging: see ops/shape.h.
  std::vector<Tensor> unbind(std::int64_t dim = 0) const;
  std::vector<Tensor> split_with_sizes(IntArrayRef sizes, std::int64_t dim = 0) const;
  Tensor unflatten(std::int64_t dim, IntArrayRef sizes) const;
  Tensor movedim(std::int64_t source, std::int64_t destination) const;
  Tensor swapaxes(std::int64_t dim0, std::int64_t dim1) const;
  Tensor broadcast_to(IntArrayRef sizes) const;
  Tensor diagonal(std::int64_t offset = 0, std::int64_t dim1 = 0, std::int64_t dim2 = 1) const;
  Tensor flip(IntArrayRef dims) const;
  Tensor rot90(std::int64_t k = 1, IntArrayRef dims = {0, 1}) const;
  Tensor roll(IntArrayRef shifts, IntArrayRef dims = {}) const;
  Tensor tile(IntArrayRef counts) const;
  Tensor tril(std::int64_t diagonal = 0) const;
  Tensor triu(std::int64_t diagonal = 0) const;
  Tensor diag(std::int64_t diagonal = 0) const;
  /// Like `tile`, but needs a count for every dimension.
  Tensor repeat(IntArrayRef counts) const;
  /// A view with the last two dimensions swapped.
  Tensor mT() const { return transpose(-2, -1); }

  // Maths.
  Tensor add(const Tensor& other, const Scalar& alpha = 1) const;
  Tensor add(const Scalar& other, const Scalar& alpha = 1) const;
  Tensor sub(const Tensor& other, const Scalar& alpha = 1) const;
  Tensor sub(const Scalar& other, const Scalar& alpha = 1) const;
  Tensor mul(const Tensor& other) const;
  Tensor mul(const Scalar& other) const;
  Tensor div(const Tensor& other) const;
  Tensor div(const Scalar& other) const;
  Tensor pow(const Tensor& exponent) const;
  Tensor pow(const Scalar& exponent) const;
  Tensor neg() const;
  Tensor operator-() const { return neg(); }
  Tensor abs() const;
  Tensor sign() const;
  Tensor exp() const;
  Tensor log() const;
  Tensor sqrt() const;
  Tensor sin() const;
  Tensor cos() const;
  Tensor erf() const;
  Tensor tanh() const;
  Tensor sigmoid() const;
  Tensor relu() const;
  Tensor reciprocal() const;
  Tensor rsqrt() const;
  Tensor log1p() const;
  Tensor expm1() const;
  Tensor log2() const;
  Tensor log10() const;
  Tensor tan() const;
  Tensor asin() const;
  Tensor acos() const;
  Tensor atan() const;
  Tensor sinh() const;
  Tensor cosh() const;
  Tensor atanh() const;
  Tensor atan2(const Tensor& other) const;
  Tensor floor() const;
  Tensor ceil() const;
  Tensor trunc() const;
  Tensor round() const;
  Tensor div(const Tensor& other, std::optional<std::string_view> rounding_mode) const;
  Tensor div(const Scalar& other, std::optional<std::string_view> rounding_mode) const;
  Tensor floor_divide(const Tensor& other) const;
  Tensor floor_divide(const Scalar& other) const;
  Tensor fmod(const Tensor& other) const;
  Tensor fmod(const Scalar& other) const;
  Tensor remainder(const Tensor& other) const;
  Tensor remainder(const Scalar& other) const;
  Tensor clamp(const std::optional<Scalar>& min, const std::optional<Scalar>& max = {}) const;
  Tensor clamp(const std::optional<Tensor>& min = {}, const std::optional<Tensor>& max = {}) const;
  Tensor clip(const std::optional<Scalar>& min, const std::optional<Scalar>& max = {}) const;
  Tensor clamp_min(const Scalar& min) const;
  Tensor clamp_min(const Tensor& min) const;
  Tensor clamp_max(const Scalar& max) const;
  Tensor clamp_max(const Tensor& max) const;
  Tensor masked_fill(const Tensor& mask, const Scalar& value) const;
  Tensor masked_fill(const Tensor& mask, const Tensor& value) const;
  Tensor nan_to_num(std::optional<double> nan = {}, std::optional<double> posinf = {},
                    std::optional<double> neginf = {}) const;
  Tensor square() const;
  Tensor lerp(const Tensor& end, const Scalar& weight) const;
  Tensor lerp(const Tensor& end, const Tensor& weight) const;
  Tensor addcmul(const Tensor& a, const Tensor& b, const Scalar& value = 1) const;
  Tensor addcdiv(const Tensor& a, const Tensor& b, const Scalar& value = 1) const;
  Tensor isinf() const;
  Tensor logical_xor(const Tensor& other) const;
  Tensor isclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                 bool equal_nan = false) const;
  Tensor eq(const Tensor& other) const;
  Tensor eq(const Scalar& other) const;
  Tensor ne(const Tensor& other) const;
  Tensor ne(const Scalar& other) const;
  Tensor lt(const Tensor& other) const;
  Tensor lt(const Scalar& other) const;
  Tensor le(const Tensor& other) const;
  Tensor le(const Scalar& other) const;
  Tensor gt(const Tensor& other) const;
  Tensor gt(const Scalar& other) const;
  Tensor ge(const Tensor& other) const;
  Tensor ge(const Scalar& other) const;
  Tensor logical_and(const Tensor& other) const;
  Tensor logical_or(const Tensor& other) const;
  Tensor logical_not() const { return eq(0); }
  Tensor isfinite() const;
  Tensor isnan() const;
  Tensor where(const Tensor& condition, const Tensor& other) const;
  Tensor where(const Tensor& condition, const Scalar& other) const;
  Tensor matmul(const Tensor& other) const;  ///< On CUDA, see cuda::set_allow_tf32.
  Tensor mm(const Tensor& other) const;      ///< On CUDA, see cuda::set_allow_tf32.
  Tensor bmm(const Tensor& other) const;
  Tensor dot(const Tensor& other) const;
  Tensor outer(const Tensor& other) const;
  Tensor mv(const Tensor& vector) const;
  Tensor addmm(const Tensor& a, const Tensor& b, const Scalar& beta = 1,
               const Scalar& alpha = 1) const;
  Tensor baddbmm(const Tensor& a, const Tensor& b, const Scalar& beta = 1,
                 const Scalar& alpha = 1) const;
  Tensor trace() const;  ///< The sum of a matrix's diagonal.
  Tensor index_select(std::int64_t dim, const Tensor& index) const;
  Tensor bernoulli(const std::optional<Generator>& generator = {}) const;
  Tensor softmax(std::int64_t dim, std::optional<ScalarType> type = {}) const;
  Tensor log_softmax(std::int64_t dim, std::optional<ScalarType> type = {}) const;

  // Indexing, scans and sorting. ops/indexing.h describes those that are free functions too.
  /// Python's `x[...]`. Integers, slices, None and Ellipsis give a view. If any index is a tensor
  /// or a bool, the result is a copy. Indexing by a mask or by a 0-dimensional tensor waits for the
  /// current stream.
  Tensor index(std::initializer_list<indexing::TensorIndex> indices) const;
  Tensor index(ArrayRef<indexing::TensorIndex> indices) const;
  Tensor index(ArrayRef<std::optional<Tensor>> indices) const;
  /// Python's `x[...] = values`.
  Tensor& index_put_(std::initializer_list<indexing::TensorIndex> indices,
                     const Tensor& values) const;
  Tensor& index_put_(std::initializer_list<indexing::TensorIndex> indices,
                     const Scalar& value) const;
  Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& values) const;
  Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Scalar& value) const;
  Tensor& index_put_(ArrayRef<std::optional<Tensor>> indices, const Tensor& values,
                     bool accumulate = false) const;
  Tensor index_put(ArrayRef<std::optional<Tensor>> indices, const Tensor& values,
                   bool accumulate = false) const;
  Tensor gather(std::int64_t dim, const Tensor& index, bool sparse_grad = false) const;
  Tensor take_along_dim(const Tensor& indices, std::optional<std::int64_t> dim = {}) const;
  Tensor take(const Tensor& index) const;
  Tensor scatter(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor& scatter_(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor scatter(std::int64_t dim, const Tensor& index, const Scalar& value) const;
  Tensor& scatter_(std::int64_t dim, const Tensor& index, const Scalar& value) const;
  Tensor scatter_add(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor& scatter_add_(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor index_add(std::int64_t dim, const Tensor& index, const Tensor& source,
                   const Scalar& alpha = 1) const;
  Tensor& index_add_(std::int64_t dim, const Tensor& index, const Tensor& source,
                     const Scalar& alpha = 1) const;
  Tensor index_copy(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor& index_copy_(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor index_fill(std::int64_t dim, const Tensor& index, const Scalar& value) const;
  Tensor& index_fill_(std::int64_t dim, const Tensor& index, const Scalar& value) const;
  Tensor index_fill(std::int64_t dim, const Tensor& index, const Tensor& value) const;
  Tensor& index_fill_(std::int64_t dim, const Tensor& index, const Tensor& value) const;
  Tensor masked_select(const Tensor& mask) const;
  Tensor nonzero() const;
  Tensor bincount(const std::optional<Tensor>& weights = {}, std::int64_t minlength = 0) const;
  Tensor repeat_interleave(const Tensor& repeats, std::optional<std::int64_t> dim = {},
                           std::optional<std::int64_t> output_size = {}) const;
  Tensor repeat_interleave(std::int64_t repeats, std::optional<std::int64_t> dim = {},
                           std::optional<std::int64_t> output_size = {}) const;
  Tensor cumsum(std::int64_t dim, std::optional<ScalarType> type = {}) const;
  Tensor cumprod(std::int64_t dim, std::optional<ScalarType> type = {}) const;
  std::tuple<Tensor, Tensor> sort(std::int64_t dim = -1, bool descending = false) const;
  std::tuple<Tensor, Tensor> sort(std::optional<bool> stable, std::int64_t dim = -1,
                                  bool descending = false) const;
  Tensor argsort(std::int64_t dim = -1, bool descending = false) const;
  Tensor argsort(bool stable, std::int64_t dim = -1, bool descending = false) const;
  std::tuple<Tensor, Tensor> topk(std::int64_t k, std::int64_t dim = -1, bool largest = true,
                                  bool sorted = true) const;
  Tensor median() const;
  std::tuple<Tensor, Tensor> median(std::int64_t dim, bool keepdim = false) const;
  Tensor multinomial(std::int64_t num_samples, bool replacement = false,
                     const std::optional<Generator>& generator = {}) const;

  // Reductions.
  Tensor sum(std::optional<ScalarType> type = {}) const;
  Tensor sum(IntArrayRef dims, bool keepdim = false, std::optional<ScalarType> type = {}) const;
  Tensor sum_to_size(IntArrayRef sizes) const;
  Tensor mean(std::optional<ScalarType> type = {}) const;
  Tensor mean(IntArrayRef dims, bool keepdim = false, std::optional<ScalarType> type = {}) const;
  Tensor norm(const Scalar& p = 2) const;
  Tensor norm(const Scalar& p, IntArrayRef dims, bool keepdim = false) const;
  Tensor max() const;
  Tensor max(const Tensor& other) const;
  std::tuple<Tensor, Tensor> max(std::int64_t dim, bool keepdim = false) const;
  Tensor argmax(std::optional<std::int64_t> dim = {}, bool keepdim = false) const;
  Tensor min() const;
  std::tuple<Tensor, Tensor> min(std::int64_t dim, bool keepdim = false) const;
  Tensor argmin(std::optional<std::int64_t> dim = {}, bool keepdim = false) const;
  Tensor min(const Tensor& other) const;
  Tensor amax(IntArrayRef dims = {}, bool keepdim = false) const;
  Tensor amin(IntArrayRef dims = {}, bool keepdim = false) const;
  Tensor prod(std::optional<ScalarType> type = {}) const;
  Tensor prod(std::int64_t dim, bool keepdim = false, std::optional<ScalarType> type = {}) const;
  Tensor logsumexp(IntArrayRef dims, bool keepdim = false) const;
  Tensor count_nonzero(IntArrayRef dims = {}) const;
  Tensor var(bool unbiased) const;
  Tensor var(int dim) const;
  Tensor var(OptionalIntArrayRef dims, bool unbiased, bool keepdim = false) const;
  Tensor var(OptionalIntArrayRef dims = {}, const std::optional<Scalar>& correction = {},
             bool keepdim = false) const;
  Tensor std(bool unbiased) const;
  Tensor std(int dim) const;
  Tensor std(OptionalIntArrayRef dims, bool unbiased, bool keepdim = false) const;
  Tensor std(OptionalIntArrayRef dims = {}, const std::optional<Scalar>& correction = {},
             bool keepdim = false) const;
  Tensor all() const;
  Tensor all(std::int64_t dim, bool keepdim = false) const;
  Tensor all(IntArrayRef dims, bool keepdim = false) const;
  Tensor any() const;
  Tensor any(IntArrayRef dims, bool keepdim = false) const;
  Tensor any(std::int64_t dim, bool keepdim = false) const;

  // In-place operations. They update the autograd history of the tensor, of its base and of the
  // base's other views. With grad mode on, it is an error to change a leaf that requires grad, a
  // view of one, or a result of `split`, `chunk` or `unbind` that requires grad. It is always an
  // error to write to a tensor whose elements share memory, as after `expand`.
  Tensor& add_(const Tensor& other, const Scalar& alpha = 1) const;
  Tensor& add_(const Scalar& other, const Scalar& alpha = 1) const;
  Tensor& sub_(const Tensor& other, const Scalar& alpha = 1) const;
  Tensor& sub_(const Scalar& other, const Scalar& alpha = 1) const;
  Tensor& mul_(const Tensor& other) const;
  Tensor& mul_(const Scalar& other) const;
  Tensor& div_(const Tensor& other) const;
  Tensor& div_(const Scalar& other) const;
  Tensor& relu_() const;
  Tensor& neg_() const;
  Tensor& abs_() const;
  Tensor& sign_() const;
  Tensor& exp_() const;
  Tensor& log_() const;
  Tensor& sqrt_() const;
  Tensor& sin_() const;
  Tensor& cos_() const;
  Tensor& tanh_() const;
  Tensor& sigmoid_() const;
  Tensor& square_() const;
  Tensor& reciprocal_() const;
  Tensor& rsqrt_() const;
  Tensor& log1p_() const;
  Tensor& floor_() const;
  Tensor& ceil_() const;
  Tensor& round_() const;
  Tensor& pow_(const Tensor& exponent) const;
  Tensor& pow_(const Scalar& exponent) const;
  Tensor& clamp_(const std::optional<Scalar>& min, const std::optional<Scalar>& max = {}) const;
  Tensor& clamp_(const std::optional<Tensor>& min = {},
                 const std::optional<Tensor>& max = {}) const;
  Tensor& clamp_min_(const Scalar& min) const;
  Tensor& clamp_max_(const Scalar& max) const;
  Tensor& masked_fill_(const Tensor& mask, const Scalar& value) const;
  Tensor& masked_fill_(const Tensor& mask, const Tensor& value) const;
  Tensor& lerp_(const Tensor& end, const Scalar& weight) const;
  Tensor& addcmul_(const Tensor& a, const Tensor& b, const Scalar& value = 1) const;
  Tensor& addcdiv_(const Tensor& a, const Tensor& b, const Scalar& value = 1) const;
  Tensor& eq_(const Tensor& other) const;
  Tensor& eq_(const Scalar& other) const;
  Tensor& tril_(std::int64_t diagonal = 0) const;
  Tensor& triu_(std::int64_t diagonal = 0) const;
  /// These change the shape and strides, which every copy of the handle sees, and move no data.
  Tensor& squeeze_() const;
  Tensor& squeeze_(std::int64_t dim) const;
  Tensor& unsqueeze_(std::int64_t dim) const;
  Tensor& transpose_(std::int64_t dim0, std::int64_t dim1) const;
  Tensor& t_() const;
  /// These fill the tensor with random numbers. `random_` gives integers in [from, to).
  Tensor& uniform_(double from = 0, double to = 1,
                   const std::optional<Generator>& generator = {}) const;
  Tensor& normal_(double mean = 0, double deviation = 1,
                  const std::optional<Generator>& generator = {}) const;
  Tensor& bernoulli_(double p = 0.5, const std::optional<Generator>& generator = {}) const;
  Tensor& random_(std::int64_t from, std::int64_t to,
                  const std::optional<Generator>& generator = {}) const;
  Tensor& zero_() const;
  Tensor& fill_(const Scalar& value) const;
  Tensor& fill_(const Tensor& value) const;
  Tensor& copy_(const Tensor& source, bool non_blocking = false) const;
  Tensor& operator+=(const Tensor& other) const { return add_(other); }
  Tensor& operator+=(const Scalar& other) const { return add_(other); }
  Tensor& operator-=(const Tensor& other) const { return sub_(other); }
  Tensor& operator-=(const Scalar& other) const { return sub_(other); }
  Tensor& operator*=(const Tensor& other) const { return mul_(other); }
  Tensor& operator*=(const Scalar& other) const { return mul_(other); }
  Tensor& operator/=(const Tensor& other) const { return div_(other); }
  Tensor& operator/=(const Scalar& other) const { return div_(other); }
  /// How many times the tensor's memory has been changed in place.
  std::int64_t _version() const;
  /// Makes this leaf, and so every copy of its handle, use the memory, shape, dtype and device of
  /// `source`. The leaf keeps its hooks and `grad()`. Throws Error if the tensor is not a leaf.
  void set_data(const Tensor& source) const;

  // Gradients.
  bool requires_grad() const;
  const Tensor& requires_grad_(bool on = true) const;
  const Tensor& set_requires_grad(bool on) const { return requires_grad_(on); }
  /// Removes the tensor's autograd history, and turns `requires_grad` off. It must not be a view.
  Tensor& detach_() const;
  /// Whether the tensor has no `grad_fn`.
  bool is_leaf() const;
  /// The node that made this tensor, which is null for a leaf, and which of its results this is.
  const autograd::NodePtr& grad_fn() const;
  std::uint32_t output_nr() const;
  /// The accumulated gradient, which is undefined until a backward pass reaches the tensor. For a
  /// non-leaf it stays undefined, and reading it warns, unless `retain_grad` was called.
  const Tensor& grad() const;
  Tensor& mutable_grad() const;
  /// See autograd::backward.
  void backward(const Tensor& gradient = {}, std::optional<bool> retain_graph = {},
                bool create_graph = false, std::optional<TensorList> inputs = {}) const;
  /// Makes backward passes fill in the `grad()` of this non-leaf tensor.
  void retain_grad() const;
  bool retains_grad() const;

  /// The dtype in which a leaf's gradients are summed and stored, which by default is the leaf's
  /// own. For example, set float32 on a bfloat16 weight. Setting it converts an existing `grad()`.
  /// Do not set it during a backward pass.
  ScalarType grad_dtype() const;
  const Tensor& set_grad_dtype(ScalarType type) const;
  /// Gives a leaf fixed memory for its gradient. Whenever a gradient arrives and `grad()` is
  /// undefined, `grad()` uses `buffer` instead of a new allocation. The buffer must have the leaf's
  /// shape and device, and its dtype becomes `grad_dtype()`. An existing `grad()` is copied into
  /// it. Pass an undefined tensor to remove the buffer. Not in libtorch.
  const Tensor& set_grad_buffer(const Tensor& buffer) const;

  /// Calls `hook(gradient)` in each backward pass, with the sum of this tensor's gradients in that
  /// pass. The hook may return a replacement, and must not modify its argument. Returns a key for
  /// `remove_hook`.
  template <class Hook>
  unsigned register_hook(Hook hook) const {
    if constexpr (std::is_void_v<std::invoke_result_t<Hook&, Tensor>>) {
      return add_hook([call = std::move(hook)](const Tensor& gradient) mutable {
        call(Tensor(gradient));
        return Tensor();
      });
    } else {
      return add_hook([call = std::move(hook)](const Tensor& gradient) mutable -> Tensor {
        return call(Tensor(gradient));
      });
    }
  }
  /// Calls `hook(leaf)` once in each backward pass that reaches this leaf, after the pass has
  /// finished adding to `grad()`. It runs even if the pass's gradient is undefined. Returns a key
  /// for `remove_hook`.
  unsigned register_post_accumulate_grad_hook(std::function<void(const Tensor&)> hook) const;
  void remove_hook(unsigned key) const;

  /// @private
  explicit Tensor(detail::Ref<detail::TensorBody> body) noexcept : body_(std::move(body)) {}

 private:
  friend detail::TensorImpl& detail::impl(const Tensor& tensor);

  detail::TensorBody* body() const noexcept { return body_.get(); }
  void* typed_data(ScalarType type) const;
  void check_accessible(std::size_t rank) const;
  unsigned add_hook(std::function<Tensor(const Tensor&)> hook) const;

  detail::Ref<detail::TensorBody> body_;
};

/// Prints the elements, abbreviated if there are many, and then the dtype and shape.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

namespace detail {
/// Prints the node's address, as a shared pointer does.
std::ostream& operator<<(std::ostream& out, const autograd::NodePtr& node);
}  // namespace detail

}  // namespace accrue
