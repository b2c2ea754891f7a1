#include "runtime/tensor/tensor_impl.h"

#include <algorithm>

#include "runtime/device/device_memory.h"
#include "runtime/tensor/captured_memory.h"

namespace accrue::detail {
namespace {

ACCRUE_ALWAYS_INLINE Tensor new_tensor(ScalarType dtype, Device device, IntArrayRef sizes,
                                       IntArrayRef strides) {
  auto* self = new TensorImpl;
  Tensor result(Ref<TensorBody>::adopt(self));
  self->dtype = dtype;
  self->device = device;
  copy_dims(self->sizes, sizes);
  copy_dims(self->strides, strides);
  return result;
}

/// With the geometry and device of `like`, and no memory yet.
ACCRUE_ALWAYS_INLINE Tensor new_like(const TensorImpl& like, ScalarType dtype) {
  Tensor result = new_tensor(dtype, like.device, like.sizes, like.strides);
  TensorImpl& self = impl(result);
  self.contiguous = like.contiguous;
  self.dense = like.dense;
  self.count = like.count;
  return result;
}

[[noreturn]] void fail_size(const char* op, const TensorImpl& self) {
  fail({op, ": the size in bytes of ", self.dtype, " ", self.sizes, " overflows 64 bits."});
}

ACCRUE_ALWAYS_INLINE void allocate_storage(const char* op, TensorImpl& self,
                                           std::int64_t elements) {
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(elements, elementSize(self.dtype), &bytes) || bytes > INT64_MAX / 2) {
    fail_size(op, self);
  }
  self.storage = Storage::allocate(op, bytes, self.device);
  self.data = self.storage->data();
}

std::unique_ptr<SparseRows> share_rows(const TensorImpl& source) {
  return source.sparse ? std::make_unique<SparseRows>(*source.sparse) : nullptr;
}

}  // namespace

void TensorBody::destroy(TensorBody* body) noexcept { delete static_cast<TensorImpl*>(body); }

void fail_operand(const char* op, const Tensor& tensor) {
  ACCRUE_CHECK(tensor.defined(), op, ": a tensor is undefined.");
  fail({op, ": ", Describe{tensor}, " is not supported. Call to_dense() first."});
}

TensorImpl& floating_impl(const char* op, const Tensor& tensor) {
  TensorImpl& self = strided_impl(op, tensor);
  ACCRUE_CHECK(isFloatingType(self.dtype), op, ": needs a floating type, not ", Describe{tensor},
               ". Convert it with to().");
  return self;
}

std::ostream& operator<<(std::ostream& out, Describe what) {
  if (!what.tensor.defined()) return out << "an undefined tensor";
  const TensorImpl& self = impl(what.tensor);
  const std::string_view label = what.tensor.label();
  if (!label.empty()) out << '"' << label << "\" (";
  out << (self.sparse ? "sparse " : "") << self.dtype << ' ' << self.sizes;
  if (!self.device.is_cpu()) out << " on " << self.device;
  return out << (label.empty() ? "" : ")");
}

Tensor allocate(const char* op, IntArrayRef sizes, ScalarType dtype, Device device) {
  const std::int64_t count = checked_count(op, sizes);
  Tensor result = new_tensor(dtype, device, sizes, contiguous_strides(sizes));
  impl(result).count = count;
  allocate_storage(op, impl(result), count);
  return result;
}

Tensor allocate_strided(const char* op, IntArrayRef sizes, IntArrayRef strides, ScalarType dtype,
                        Device device) {
  const std::size_t bytes = checked_extent(op, sizes, strides) * elementSize(dtype);
  return make_tensor(Storage::allocate(op, bytes, device), device, dtype, sizes, strides, 0);
}

Tensor allocate_like(const char* op, const TensorImpl& like, ScalarType dtype,
                     std::optional<Device> device) {
  const Device home = device.value_or(like.device);
  if (like.dense && home == like.device) return allocate_dense_like(op, like, dtype);
  return allocate_strided(op, like.sizes, dense_strides_like(like.sizes, like.strides), dtype,
                          home);
}

Tensor allocate_dense_like(const char* op, const TensorImpl& like, ScalarType dtype) {
  Tensor result = new_like(like, dtype);
  TensorImpl& self = impl(result);
  // A zero stride on a dimension of size 1 would pass for a broadcast.
  for (std::int64_t& stride : self.strides) stride = std::max<std::int64_t>(stride, 1);
  allocate_storage(op, self, like.count);
  return result;
}

Tensor make_tensor(Ref<Storage> storage, Device device, ScalarType dtype, IntArrayRef sizes,
                   IntArrayRef strides, std::int64_t offset) {
  Tensor result = new_tensor(dtype, device, sizes, strides);
  TensorImpl& self = impl(result);
  self.count = product(sizes);
  self.contiguous = is_row_major(sizes, strides);
  self.dense = self.contiguous || is_dense(sizes, strides);
  self.data = storage->data() + offset * static_cast<std::int64_t>(elementSize(dtype));
  self.storage = std::move(storage);
  return result;
}

Tensor alias(const TensorImpl& source, IntArrayRef sizes, IntArrayRef strides, std::int64_t shift) {
  // An empty view may start past the end of the memory, where no pointer may point.
  if (shift != 0 && product(sizes) == 0) shift = 0;
  Tensor result = make_tensor(source.storage, source.device, source.dtype, sizes, strides, 0);
  impl(result).data = source.data + shift * static_cast<std::int64_t>(elementSize(source.dtype));
  if (captured_memory) [[unlikely]]
    captured_memory->note_alias(source, impl(result));
  return result;
}

Tensor alias(const TensorImpl& source) {
  Tensor result = new_like(source, source.dtype);
  TensorImpl& self = impl(result);
  self.data = source.data;
  self.storage = source.storage;
  if (source.sparse) self.sparse = share_rows(source);
  if (captured_memory) [[unlikely]]
    captured_memory->note_alias(source, impl(result));
  return result;
}

void assign_data(TensorImpl& target, const TensorImpl& source) {
  target.dtype = source.dtype;
  target.device = source.device;
  target.data = source.data;
  target.storage = source.storage;
  target.contiguous = source.contiguous;
  target.dense = source.dense;
  target.count = source.count;
  target.sizes = source.sizes;
  target.strides = source.strides;
  target.sparse = share_rows(source);
  target.has_pending = false;
}

Tensor make_sparse(const char* op, IntArrayRef sizes, Tensor indices, Tensor values,
                   bool coalesced) {
  Tensor result = new_tensor(impl(values).dtype, impl(values).device, sizes, Shape(sizes.size()));
  TensorImpl& self = impl(result);
  self.count = checked_count(op, sizes);
  self.contiguous = self.dense = false;
  allocate_storage(op, self, 0);
  self.sparse = std::make_unique<SparseRows>(
      SparseRows{{}, std::move(indices), std::move(values), coalesced});
  return result;
}

std::size_t extent_bytes(const TensorImpl& tensor) {
  std::int64_t extent = tensor.count;
  if (!tensor.dense && extent > 0) {
    extent = 1;
    for (std::size_t d = 0; d < tensor.rank(); ++d) {
      extent += (tensor.sizes[d] - 1) * tensor.strides[d];
    }
  }
  return extent * elementSize(tensor.dtype);
}

bool may_overlap(const TensorImpl& a, const TensorImpl& b) {
  const auto first = reinterpret_cast<std::uintptr_t>(a.data);
  const auto second = reinterpret_cast<std::uintptr_t>(b.data);
  return a.count > 0 && b.count > 0 && a.device == b.device &&
         (first <= second ? second - first < extent_bytes(a) : first - second < extent_bytes(b));
}

Sharing sharing(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  if (self.use_count() != 1) return Sharing::Handle;
  if (self.sparse) {
    const Sharing indices = sharing(self.sparse->indices);
    return indices == Sharing::None ? sharing(self.sparse->values) : indices;
  }
  if (!self.storage->owned()) return Sharing::Foreign;
  // A base that only this view keeps alive shows its memory to nobody.
  const bool lone_base = self.base.use_count() == 1 && impl(self.base).storage == self.storage;
  if (self.storage.use_count() != (lone_base ? 2 : 1)) return Sharing::Storage;
  DeviceMemory* memory = self.storage->device_memory();
  if (!memory) return Sharing::None;
  const MemoryRange all{memory, self.storage->data(), self.storage->data() + self.storage->bytes()};
  const auto users = memory->platform("backward").unordered_users(current_stream(self.device), all);
  return users.empty() ? Sharing::None : Sharing::Stream;
}

}  // namespace accrue::detail
