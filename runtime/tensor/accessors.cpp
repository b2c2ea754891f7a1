// The methods of Tensor that look at it without running anything.
#include <accrue/tensor.h>

#include "runtime/tensor/captured_memory.h"
#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue {

using detail::defined_impl;
using detail::strided_impl;

namespace {

std::int64_t element_at(const char* op, IntArrayRef values, std::int64_t dim) {
  ACCRUE_CHECK(!values.empty(), op, ": dimension ", dim, " was asked of a tensor that has none.");
  return values[detail::wrap_dim(op, dim, values.size())];
}

}  // namespace

IntArrayRef Tensor::sizes() const { return defined_impl("sizes", *this).sizes; }
IntArrayRef Tensor::strides() const { return strided_impl("strides", *this).strides; }
std::int64_t Tensor::size(std::int64_t dim) const { return element_at("size", sizes(), dim); }
std::int64_t Tensor::stride(std::int64_t dim) const { return element_at("stride", strides(), dim); }
std::int64_t Tensor::storage_offset() const {
  return strided_impl("storage_offset", *this).offset();
}
std::int64_t Tensor::dim() const {
  return static_cast<std::int64_t>(defined_impl("dim", *this).rank());
}
std::int64_t Tensor::numel() const { return defined() ? detail::impl(*this).count : 0; }
ScalarType Tensor::scalar_type() const { return defined_impl("scalar_type", *this).dtype; }
Device Tensor::device() const { return defined_impl("device", *this).device; }
bool Tensor::is_contiguous() const { return defined_impl("is_contiguous", *this).contiguous; }
bool Tensor::is_sparse() const { return defined() && detail::impl(*this).sparse; }
bool Tensor::is_view() const { return defined() && detail::impl(*this).base.defined(); }

bool Tensor::is_alias_of(const Tensor& other) const {
  return defined_impl("is_alias_of", *this).storage == defined_impl("is_alias_of", other).storage;
}

std::int64_t Tensor::_version() const {
  return static_cast<std::int64_t>(defined_impl("_version", *this).storage->version());
}

void* Tensor::data_ptr() const {
  const detail::TensorImpl& self = strided_impl("data_ptr", *this);
  // The program's own kernels may be captured too.
  if (detail::captured_memory && !self.device.is_cpu()) detail::captured_memory->note(self, false);
  detail::expose(self);
  return self.data;
}

void Tensor::check_accessible(std::size_t rank) const {
  ACCRUE_CHECK(strided_impl("accessor", *this).rank() == rank && is_cpu(),
               "accessor: needs a CPU tensor of ", rank, " dimensions, not ",
               detail::Describe{*this}, ".");
}

void* Tensor::typed_data(ScalarType type) const {
  ACCRUE_CHECK(scalar_type() == type, "data_ptr: asked for ", type, " elements of ",
               detail::Describe{*this}, ".");
  return data_ptr();
}

}  // namespace accrue
