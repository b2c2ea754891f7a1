// What a Tensor points to, and the ways to make one. Nothing here records a graph.
#pragma once

#include <accrue/graph.h>
#include <accrue/tensor.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "runtime/core/check.h"
#include "runtime/core/pool.h"
#include "runtime/core/shape.h"
#include "runtime/tensor/storage.h"

namespace accrue::detail {

struct GradState;
struct TensorImpl;

/// Lets go of a dying tensor's gradient state. The graph layer defines it.
void release_grad_state(GradState* state) noexcept;

/// The elements of a row-sparse tensor. Neither part has history.
struct SparseRows : Pooled {
  Tensor indices;  ///< [n], int64.
  Tensor values;   ///< [n, the other sizes...].
  bool coalesced;
};

/// Why a view may not be changed in place while gradients are recorded.
enum class ViewKind : std::uint8_t {
  Plain,
  Split,   ///< One of several results of a single node.
  NoGrad,  ///< Made with grad mode off, so it does not follow its base.
  Custom,  ///< Returned by a user's Function, whose backward must not be bypassed.
  Values,  ///< The rows of a sparse tensor, whose history cannot follow a change.
  Parted,  ///< Its base has moved to other memory, so nothing ties it to that base's other views.
};

struct TensorImpl : TensorBody, Pooled {
  ~TensorImpl() {
    if (GradState* state = grad_state.load(std::memory_order_relaxed)) release_grad_state(state);
  }

  std::size_t rank() const { return sizes.size(); }
  /// In elements, from the start of the storage.
  std::int64_t offset() const {
    return (data - storage->data()) / static_cast<std::int64_t>(elementSize(dtype));
  }
  bool requires_grad() const { return wants_grad || grad_fn; }
  void catch_up() const {
    if (has_pending) [[unlikely]]
      storage->pending()->apply(*this);
  }

  ScalarType dtype = kFloat32;
  bool contiguous = true;
  bool dense = true;        ///< See is_dense.
  bool wants_grad = false;  ///< Set on leaves by requires_grad_.
  Device device = kCPU;
  std::uint32_t output_nr = 0;
  std::byte* data = nullptr;
  std::int64_t count = 0;
  Ref<Storage> storage;  ///< Of no bytes for a sparse tensor, where it only holds the version.
  Shape sizes;
  Shape strides;
  std::unique_ptr<SparseRows> sparse;

  autograd::NodePtr grad_fn;  ///< Stale in a view until `refresh_view`.
  std::atomic<GradState*> grad_state = nullptr;

  Tensor base;  ///< For a view. A base is never a view itself.
  /// In a base, how often its history was rewritten; in a view, the base's count that it follows.
  std::atomic<std::uint32_t> history = 0;
  /// In the same way, how often set_data replaced the elements.
  std::uint16_t data_changes = 0;
  ViewKind view_kind = ViewKind::Plain;  ///< May outlast `base`.
  bool has_pending = false;  ///< The storage's pending writes are meant for this tensor.
};

static_assert(sizeof(TensorImpl) <= 3 * pool::kGrain, "a graph's memory is mostly tensors");

/// Fills a shape that has just been constructed. Unrolled over the dimensions that are stored
/// inline, the copy needs no checks of capacity.
ACCRUE_ALWAYS_INLINE void copy_dims(Shape& empty, IntArrayRef dims) {
  constexpr std::size_t kInlineRank = 5;
  if (dims.size() > kInlineRank) [[unlikely]]
    return empty.append(dims.begin(), dims.end());
#pragma GCC unroll 5
  for (std::size_t d = 0; d < kInlineRank; ++d) {
    if (d == dims.size()) return;
    empty.emplace_back(dims[d]);
  }
}

/// The tensor must be defined.
inline TensorImpl& impl(const Tensor& tensor) { return static_cast<TensorImpl&>(*tensor.body()); }

[[noreturn]] void fail_operand(const char* op, const Tensor& tensor);

/// An argument of `op` that may be sparse.
inline TensorImpl& defined_impl(const char* op, const Tensor& tensor) {
  if (!tensor.defined()) fail_operand(op, tensor);
  impl(tensor).catch_up();
  return impl(tensor);
}

/// An argument of `op` that must be defined and not sparse.
inline TensorImpl& strided_impl(const char* op, const Tensor& tensor) {
  if (!tensor.defined() || impl(tensor).sparse) fail_operand(op, tensor);
  impl(tensor).catch_up();
  return impl(tensor);
}

/// The same, and of a floating type.
TensorImpl& floating_impl(const char* op, const Tensor& tensor);

/// Prints as `float32 [2, 3]`, with the label, sparsity and device where there is one.
struct Describe {
  const Tensor& tensor;
};
std::ostream& operator<<(std::ostream& out, Describe what);

/// An uninitialised row-major tensor.
Tensor allocate(const char* op, IntArrayRef sizes, ScalarType dtype, Device device);
Tensor allocate_strided(const char* op, IntArrayRef sizes, IntArrayRef strides, ScalarType dtype,
                        Device device);
/// An uninitialised tensor without gaps, with the sizes and order of dimensions of `like`, and by
/// default its device.
Tensor allocate_like(const char* op, const TensorImpl& like, ScalarType dtype,
                     std::optional<Device> device = {});
/// The same on its device, where `like` is known to be dense.
Tensor allocate_dense_like(const char* op, const TensorImpl& like, ScalarType dtype);

/// A tensor over `storage` with no history and no base. The geometry is known to be valid.
Tensor make_tensor(Ref<Storage> storage, Device device, ScalarType dtype, IntArrayRef sizes,
                   IntArrayRef strides, std::int64_t offset);
/// The same over the memory of `source`, from `shift` elements after its first.
Tensor alias(const TensorImpl& source, IntArrayRef sizes, IntArrayRef strides,
             std::int64_t shift = 0);
/// The same elements, strided or sparse.
Tensor alias(const TensorImpl& source);
/// Gives `target` the elements of `source`: memory, geometry, type and device.
void assign_data(TensorImpl& target, const TensorImpl& source);

Tensor make_sparse(const char* op, IntArrayRef sizes, Tensor indices, Tensor values,
                   bool coalesced);

/// From a strided tensor's first byte to the end of its last element.
std::size_t extent_bytes(const TensorImpl& tensor);

/// Whether the address ranges of two strided tensors intersect.
bool may_overlap(const TensorImpl& a, const TensorImpl& b);

/// Who else can see a tensor's memory.
enum class Sharing : std::uint8_t {
  None,     ///< Nobody: the holder of the one handle may overwrite it, or keep it.
  Handle,   ///< Whoever holds another handle to the tensor.
  Storage,  ///< Another tensor over the same storage.
  Foreign,  ///< Its owner: accrue did not allocate it.
  Stream,   ///< Work on a stream that the current one is not ordered after.
};
Sharing sharing(const Tensor& tensor);

}  // namespace accrue::detail
