// Sharing tensors with other libraries through DLPack, without a copy.
//
// DLPack carries no stream, so you must order the two libraries' work. Before the receiver uses a
// CUDA tensor, make its stream wait for the sender's. Before the receiver frees a tensor that came
// from accrue, let its work on that tensor finish, or call `record_stream` with its stream.
// Autograd does not notice writes by the other library.
#pragma once

#include <accrue/tensor.h>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace accrue {

/// Exports a dense CPU or CUDA tensor's memory, without its autograd history. The receiver must
/// call the result's deleter exactly once, and the memory stays valid at least until then.
DLManagedTensor* to_dlpack(const Tensor& tensor);

/// Imports a tensor and takes ownership of `source`, whose deleter is called once no tensor uses
/// the memory. If this throws, you still own `source`.
Tensor from_dlpack(DLManagedTensor* source);

/// The same two functions for DLPack 1's versioned structure. They throw Error if accrue was built
/// with an older dlpack.h.
DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor);
Tensor from_dlpack(DLManagedTensorVersioned* source);

}  // namespace accrue
