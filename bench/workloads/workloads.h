// The jobs that accrue and libtorch do from the same source.
#pragma once

#include "bench/worker/layout.h"
#include "bench/worker/mlp.h"
#include "bench/workloads/library.h"

namespace worker {

using torch::Tensor;
using Tensors = std::vector<Tensor>;

inline Tensor tensor_of(std::vector<float> values, torch::IntArrayRef sizes) {
  return torch::from_blob(values.data(), sizes).clone();
}

inline Tensor tensor_of(std::vector<std::int64_t> values) {
  return torch::from_blob(values.data(), {std::ssize(values)}, torch::kInt64).clone();
}

inline std::vector<float> values_of(const Tensor& tensor) {
  require(tensor.defined(), "a gradient is missing");
  const Tensor plain = tensor.detach().to(torch::kCPU).to(torch::kFloat32).contiguous();
  return {plain.data_ptr<float>(), plain.data_ptr<float>() + plain.numel()};
}

inline torch::TensorOptions options_of(accrue::ScalarType type, const std::string& device) {
  const auto options = torch::device(torch::Device(device));
  if (type == accrue::kFloat16) return options.dtype(torch::kFloat16);
  if (type == accrue::kBFloat16) return options.dtype(torch::kBFloat16);
  return options.dtype(type == accrue::kFloat32 ? torch::kFloat32 : torch::kFloat64);
}

/// Forward and backward over "nodes" operations on 16 floats. "work" is add or mul; with "_leaf"
/// after it, each second operand needs a gradient too.
Job chain(const Arguments& arguments);

/// Runs backward on a micro-batch's mean loss, which is over that many samples.
using Backward = std::function<void(const Tensor& loss, double samples)>;
/// A step of an Mlp. `make_backward` gets the parameters; by default each loss is scaled by hand.
Job mlp_step(const Arguments& arguments,
             const std::function<Backward(const Tensors&)>& make_backward = {});

/// Clears a dense gradient, and sums into it 8 micro-batches of 128 tokens.
Job embedding_step(const Arguments& arguments);

/// A step of the "network" convnet, resnet18 or lstm, in micro-batches of "batch". `lay_out` may
/// copy each parameter, and the inputs, to other strides.
Job network_step(const Arguments& arguments, const std::function<Tensor(const Tensor&)>& lay_out);

/// Returns a scalar whose backward pass hands `x` the tensor that `source` then returns.
Tensor hand_over(const Tensor& x, std::function<Tensor()> source);

/// One gradient of "count" elements reaches a leaf. "work" is "adopt", "copy" or "in-place".
/// `route` may put the leaf's gradient on a longer way: it returns the root of the graph.
using Route = std::function<Tensor(const Tensor& leaf, const Tensor& gradient)>;
Job leaf_gradient(const Arguments& arguments, const Route& route = {});

/// Sums the gradients of linear layers, for a list of weights, over a micro-batch.
struct Products {
  explicit Products(const Arguments& arguments);

  /// An input is undefined where the parameter is no matrix: its seed is then its gradient.
  Tensors parameters, inputs, seeds;

  /// `step` adds to every parameter's gradient, which exists.
  Job job(const Step& step) const;
  Job through_backward() const;
};

/// Any of the above by its "family", or "add_" on the arena's operands.
Job make_common_job(const Arguments& arguments);

}  // namespace worker
