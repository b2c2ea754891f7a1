// Sharing tensors with other libraries through DLPack, without a copy.
//
// DLPack carries no stream. Before the receiver uses a CUDA tensor, its stream must wait for the
// giver's. Before the receiver lets go of one of accrue's, its work on it must be finished, or be
// covered by `record_stream`. Writes by the other library are invisible to autograd.
#pragma once

#include <accrue/tensor.h>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace accrue {

/// Shares a dense CPU or CUDA tensor's elements, but not its history. The memory lives at least
/// until the receiver calls the result's deleter, which it must do once.
DLManagedTensor* to_dlpack(const Tensor& tensor);

/// Takes over `source`, and calls its deleter once no tensor uses the memory. After an error,
/// `source` is still the caller's.
Tensor from_dlpack(DLManagedTensor* source);

/// The same for the structure of DLPack 1. They fail if accrue was built with an older dlpack.h.
DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor);
Tensor from_dlpack(DLManagedTensorVersioned* source);

}  // namespace accrue
