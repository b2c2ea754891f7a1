// Keeping a tensor's memory safe when it passes between streams. On the CPU these do nothing.
#pragma once

#include "runtime/device/activity.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// Tensor::record_stream, if `stream` is on the tensor's device.
void keep_on(const Tensor& tensor, Stream stream, Purpose purpose);

/// The same, but only for memory that was allocated for another stream.
void keep_if_away(const Tensor& tensor, Stream stream, Purpose purpose);

/// Notes that code which the library cannot see may use the tensor on `stream`, from now on.
void note_use(const Tensor& tensor, Stream stream);

/// Makes the current stream wait for every other use of the tensor that it does not yet follow, and
/// keeps the tensor on it: what a write needs, when the writer does not know the tensor's past.
void claim(const Tensor& tensor);

/// Tells the back end what to call the tensor's memory in its reports.
void label_memory(const Tensor& tensor, std::string_view label);

}  // namespace accrue::detail
