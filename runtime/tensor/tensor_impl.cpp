#include "runtime/tensor/tensor_impl.h"

#include <algorithm>

#include "runtime/device/device_memory.h"

namespace accrue::detail {
namespace {

Tensor new_tensor(ScalarType dtype, Device device) {
  auto* self = new TensorImpl;
  self->dtype = dtype;
  self->device = device;
  return Tensor(Ref<TensorBody>::adopt(self));
}

void allocate_storage(const char* op, TensorImpl& self, std::int64_t elements) {
  std::int64_t bytes = 0;
  ACCRUE_CHECK(
      !__builtin_mul_overflow(elements, elementSize(self.dtype), &bytes) && bytes <= INT64_MAX / 2,
      op, ": the size in bytes of ", self.dtype, " ", self.sizes, " overflows 64 bits.");
  self.storage = Storage::allocate(op, bytes, self.device);
  self.data = self.storage->data();
}

void copy_geometry(TensorImpl& target, const TensorImpl& source) {
  target.contiguous = source.contiguous;
  target.dense = source.dense;
  target.count = source.count;
  target.sizes = source.sizes;
  target.strides = source.strides;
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
  Tensor result = new_tensor(dtype, device);
  TensorImpl& self = impl(result);
  self.count = checked_count(op, sizes);
  self.sizes.append(sizes.begin(), sizes.end());
  self.strides = contiguous_strides(sizes);
  allocate_storage(op, self, self.count);
  return result;
}

Tensor allocate_strided(const char* op, IntArrayRef sizes, IntArrayRef strides, ScalarType dtype,
                        Device device) {
  const std::size_t bytes = checked_extent(op, sizes, strides) * elementSize(dtype);
  return make_tensor(Storage::allocate(op, bytes, device), device, dtype, sizes, strides, 0);
}

Tensor allocate_like(const char* op, const TensorImpl& like, ScalarType dtype) {
  if (!like.dense) {
    return allocate_strided(op, like.sizes, dense_strides_like(like.sizes, like.strides), dtype,
                            like.device);
  }
  Tensor result = new_tensor(dtype, like.device);
  TensorImpl& self = impl(result);
  copy_geometry(self, like);
  // A zero stride on a dimension of size 1 would pass for a broadcast.
  for (std::int64_t& stride : self.strides) stride = std::max<std::int64_t>(stride, 1);
  allocate_storage(op, self, like.count);
  return result;
}

Tensor make_tensor(Ref<Storage> storage, Device device, ScalarType dtype, IntArrayRef sizes,
                   IntArrayRef strides, std::int64_t offset) {
  Tensor result = new_tensor(dtype, device);
  TensorImpl& self = impl(result);
  self.count = product(sizes);
  self.sizes.append(sizes.begin(), sizes.end());
  self.strides.append(strides.begin(), strides.end());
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
  return result;
}

Tensor alias(const TensorImpl& source) {
  Tensor result = new_tensor(source.dtype, source.device);
  assign_data(impl(result), source);
  return result;
}

void assign_data(TensorImpl& target, const TensorImpl& source) {
  target.dtype = source.dtype;
  target.device = source.device;
  target.data = source.data;
  target.storage = source.storage;
  copy_geometry(target, source);
  target.sparse = source.sparse ? std::make_unique<SparseRows>(*source.sparse) : nullptr;
}

Tensor make_sparse(const char* op, IntArrayRef sizes, Tensor indices, Tensor values,
                   bool coalesced) {
  Tensor result = new_tensor(impl(values).dtype, impl(values).device);
  TensorImpl& self = impl(result);
  self.count = checked_count(op, sizes);
  self.sizes = to_shape(sizes);
  self.strides = Shape(sizes.size());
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
