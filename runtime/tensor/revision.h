// Telling whether a tensor still holds what it held earlier.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// A tensor's elements at one moment. Two revisions are equal only if they are of the same memory,
/// and nothing changed it in place or replaced it with `set_data` in between. A revision keeps no
/// memory alive, and never equals that of a later tensor at the same address.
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
    result.data_changes_ = self.data_changes;
    result.version_ = self.storage->version();
    if (self.sparse) {
      // Versions only rise, so their sum changes whenever one of them does.
      result.version_ += elements.storage->version();
      result.version_ += impl(self.sparse->indices).storage->version();
    }
    return result;
  }

  friend bool operator==(const Revision&, const Revision&) = default;

 private:
  std::uint64_t storage_ = 0;
  std::uint64_t version_ = 0;
  const std::byte* first_ = nullptr;  ///< Tells apart the slices of one storage.
  std::uint16_t data_changes_ = 0;
};

}  // namespace accrue::detail
