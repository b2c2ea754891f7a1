// The modules of batch, group and instance norm, and the functions that take their options.
#include <accrue/nn/init.h>
#include <accrue/nn/normalization.h>
#include <accrue/ops.h>

#include "runtime/ops/channel_norm.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::nn {
namespace {

const char* spelled(bool value) { return value ? "true" : "false"; }

void check_several_values(const Tensor& x, bool training) {
  const detail::TensorImpl& self = detail::strided_impl("batch_norm", x);
  ACCRUE_CHECK(!training || self.rank() < 2 || self.count == 0 || self.count > self.sizes[1],
               "batch_norm: the input, ", detail::Describe{x},
               ", has one value for each channel, which has no variance. Use a larger batch, or "
               "eval mode.");
}

/// It is an error unless `x` has `most` dimensions or, if `may_lack_one`, one fewer.
void check_rank(const char* op, const Module& layer, const Tensor& x, std::size_t most,
                bool may_lack_one) {
  const std::size_t rank = detail::strided_impl(op, x).rank();
  ACCRUE_CHECK(rank == most || (may_lack_one && rank == most - 1), layer.name(), ": the input is ",
               detail::Describe{x}, ", but must have ",
               may_lack_one ? detail::concat({most - 1, " or "}) : "", most, " dimensions.");
}

/// Registers a weight and a bias, or without `affine` only their names.
void register_affine(Module& layer, std::int64_t channels, bool affine, Tensor& weight,
                     Tensor& bias) {
  ACCRUE_CHECK(channels >= 0, layer.name(), ": the number of channels is ", channels, ".");
  weight = layer.register_parameter("weight", affine ? ones({channels}) : Tensor(), affine);
  bias = layer.register_parameter("bias", affine ? zeros({channels}) : Tensor(), affine);
}

void reset_affine(const Tensor& weight, const Tensor& bias) {
  if (weight.defined()) init::ones_(weight);
  if (bias.defined()) init::zeros_(bias);
}

}  // namespace

Tensor functional::batch_norm(const Tensor& input, const Tensor& running_mean,
                              const Tensor& running_var, const BatchNormFuncOptions& options) {
  check_several_values(input, options.training());
  return detail::batch_norm(input, options.weight(), options.bias(),
                            {running_mean, running_var, {}, options.momentum()}, options.training(),
                            options.eps());
}

Tensor functional::instance_norm(const Tensor& input, const InstanceNormFuncOptions& options) {
  return accrue::instance_norm(input, options.weight(), options.bias(), options.running_mean(),
                               options.running_var(), options.use_input_stats(), options.momentum(),
                               options.eps(), true);
}

Tensor functional::group_norm(const Tensor& input, const GroupNormFuncOptions& options) {
  return accrue::group_norm(input, options.num_groups(), options.weight(), options.bias(),
                            options.eps());
}

GroupNormImpl::GroupNormImpl(const GroupNormOptions& settings)
    : Cloneable("GroupNorm"), options(settings) {
  GroupNormImpl::reset();
}

void GroupNormImpl::reset() {
  register_affine(*this, options.num_channels(), options.affine(), weight, bias);
}

void GroupNormImpl::reset_parameters() { reset_affine(weight, bias); }

Tensor GroupNormImpl::forward(const Tensor& input) const {
  return group_norm(input, options.num_groups(), weight, bias, options.eps());
}

void GroupNormImpl::pretty_print(std::ostream& out) const {
  out << "GroupNorm(" << options.num_groups() << ", " << options.num_channels()
      << ", eps=" << options.eps() << ", affine=" << spelled(options.affine()) << ')';
}

}  // namespace accrue::nn

namespace accrue::detail {

template <class Options>
NormImplBase<Options>::NormImplBase(std::string_view name, const Options& settings)
    : Module(name), options(settings) {
  register_tensors();
}

template <class Options>
void NormImplBase<Options>::register_tensors() {
  const std::int64_t channels = options.num_features();
  const bool tracks = options.track_running_stats();
  nn::register_affine(*this, channels, options.affine(), weight, bias);
  running_mean = register_buffer("running_mean", tracks ? zeros({channels}) : Tensor());
  running_var = register_buffer("running_var", tracks ? ones({channels}) : Tensor());
  num_batches_tracked =
      register_buffer("num_batches_tracked", tracks ? zeros({}, kInt64) : Tensor());
}

template <class Options>
void NormImplBase<Options>::reset_running_stats() {
  if (!options.track_running_stats()) return;
  nn::init::zeros_(running_mean);
  nn::init::ones_(running_var);
  nn::init::zeros_(num_batches_tracked);
}

template <class Options>
void NormImplBase<Options>::reset_parameters() {
  reset_running_stats();
  nn::reset_affine(weight, bias);
}

template <class Options>
void NormImplBase<Options>::pretty_print(std::ostream& out) const {
  const std::optional<double> momentum = options.momentum();
  out << name() << '(' << options.num_features() << ", eps=" << options.eps()
      << ", momentum=" << (momentum ? concat({*momentum}) : "None")
      << ", affine=" << nn::spelled(options.affine())
      << ", track_running_stats=" << nn::spelled(options.track_running_stats()) << ')';
}

template class NormImplBase<nn::BatchNormOptions>;
template class NormImplBase<nn::InstanceNormOptions>;

template <std::size_t D>
BatchNormImplBase<D>::BatchNormImplBase(const nn::BatchNormOptions& settings)
    : NormImplBase(concat({"BatchNorm", D, "d"}), settings) {}

template <std::size_t D>
Tensor BatchNormImplBase<D>::forward(const Tensor& input) const {
  const bool tracks = options.track_running_stats();
  const bool training = is_training() || !tracks;
  nn::check_rank("batch_norm", *this, input, D + 2, /*may_lack_one=*/D == 1);
  nn::check_several_values(input, training);
  RunningStatistics running{running_mean, running_var, tracks ? num_batches_tracked : Tensor(),
                            options.momentum()};
  // Without a count there is no cumulative average, and the statistics stay as they are.
  if (!running.momentum && !running.batches.defined()) running.momentum = 0;
  return detail::batch_norm(input, weight, bias, running, training, options.eps());
}

template class BatchNormImplBase<1>;
template class BatchNormImplBase<2>;
template class BatchNormImplBase<3>;

template <std::size_t D>
InstanceNormImpl<D>::InstanceNormImpl(const nn::InstanceNormOptions& settings)
    : NormImplBase(concat({"InstanceNorm", D, "d"}), settings) {}

template <std::size_t D>
Tensor InstanceNormImpl<D>::forward(const Tensor& input) const {
  nn::check_rank("instance_norm", *this, input, D + 2, /*may_lack_one=*/true);
  if (input.sizes().size() == D + 1) return forward(input.unsqueeze(0)).squeeze(0);
  return accrue::instance_norm(input, weight, bias, running_mean, running_var,
                               is_training() || !options.track_running_stats(), options.momentum(),
                               options.eps(), true);
}

template class InstanceNormImpl<1>;
template class InstanceNormImpl<2>;
template class InstanceNormImpl<3>;

}  // namespace accrue::detail
