// Telling whether a tensor still holds what it held earlier.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// A tensor's elements at one moment. Two revisions are equal only if they are the same view of the
/// same memory, and nothing changed that in place in between. A revision keeps no memory alive, and
/// never equals that of a later tensor at the same address.
///
/// A change through any view of the same storage counts. A write through `data_ptr` does not.
class Revision {
 public:
  /// Empty for an undefined tensor.
  static Revision of(const Tensor& tensor) {
    Revision result;
    if (!tensor.defined()) return result;
    const TensorImpl& self = impl(tensor);
    const TensorImpl& elements = self.sparse ? impl(self.sparse->values) : self;
    result.storage_ = elements.storage->id();
    result.first_ = elements.data;
    result.layout_ = static_cast<std::uint64_t>(elements.dtype);
    for (std::size_t d = 0; d < elements.rank(); ++d) {
      result.layout_ = (result.layout_ * kMix + elements.sizes[d]) * kMix + elements.strides[d];
    }
    result.version_ = self.storage->version();
    if (self.sparse) {
      // Versions only rise, so their sum changes whenever one of them does.
      result.version_ += elements.storage->version();
      result.version_ += impl(self.sparse->indices).storage->version();
    }
    return result;
  }

  /// The same whatever is written in place: it tells only the memory and the view of it.
  Revision place() const {
    Revision result = *this;
    result.version_ = 0;
    return result;
  }

  friend bool operator==(const Revision&, const Revision&) = default;

 private:
  static constexpr std::uint64_t kMix = 0x9E3779B97F4A7C15;

  std::uint64_t storage_ = 0;
  std::uint64_t version_ = 0;
  const std::byte* first_ = nullptr;  ///< Tells apart the slices of one storage.
  std::uint64_t layout_ = 0;          ///< A hash of the type, sizes and strides.
};

}  // namespace accrue::detail
