// The steps of a backward pass in which the stream designs differ.
#pragma once

#include "runtime/core/function_ref.h"
#include "runtime/graph/node.h"

namespace accrue::detail {

/// There is one for each autograd::StreamDesign. InputBuffer::add has its own half of both.
class StreamRules {
 public:
  /// Of the design that is set.
  static const StreamRules& current();

  /// What InputBuffer::add is told made a gradient. `producer` is null for a seed.
  virtual std::optional<Stream> made_on(const Node* producer, const Tensor& grad) const = 0;
  /// Runs a node's work with the current streams that it expects on devices other than its own.
  virtual void with_other_devices(FunctionRef<void()> work) const = 0;
  /// Makes a node's stream wait for its gradients.
  virtual void await_inputs(autograd::InputBuffer& inputs, Stream stream) const = 0;
  /// Returns the stream that will next use `grad`, which is ready on a node's stream.
  virtual Stream hand_over(const Tensor& grad, Stream node_stream) const = 0;

 protected:
  ~StreamRules() = default;
};

}  // namespace accrue::detail
