// compat::add, compat::peek and compat::take for PyTorch's own InputBuffer, in PyTorch 2.1 and
// later. It also names the related types that differ between releases. Needs C++17.
#pragma once

#include <accrue/compat/add.h>
#include <accrue/compat/detail/torch_streams.h>
#include <accrue/compat/version.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/input_buffer.h>
#include <torch/version.h>

/// Whether you are compiling against this PyTorch release or a later one. It works in `#if`.
#define ACCRUE_TORCH_AT_LEAST(major, minor, patch)                                             \
  ACCRUE_DETAIL_AT_LEAST(TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR, TORCH_VERSION_PATCH, major, \
                         minor, patch)

namespace accrue::compat {

/// The PyTorch release that you are compiling against.
inline constexpr Version kTorchVersion = {TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR,
                                          TORCH_VERSION_PATCH};

/// PyTorch's owning pointer to a Node: std::shared_ptr up to 2.12, and c10::intrusive_ptr from
/// 2.13.
using NodePtr = decltype(torch::autograd::Edge::function);

/// PyTorch's optional c10::Stream: c10's own optional in 2.1, and std::optional from 2.3.
using OptionalStream = detail::OptionalStream;

/// Constructs a node of your own class `T`, in the kind of pointer that this release's NodePtr is.
template <class T, class... Args>
auto make_node(Args&&... args) {
  if constexpr (std::is_same_v<NodePtr, std::shared_ptr<torch::autograd::Node>>) {
    // deleteNode, which ADL finds, frees a long chain of nodes without recursion.
    return std::shared_ptr<T>(new T(std::forward<Args>(args)...),
                              [](T* node) { deleteNode(node); });
  } else {
    return c10::make_intrusive<T>(std::forward<Args>(args)...);
  }
}

}  // namespace accrue::compat
