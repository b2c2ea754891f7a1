// Batch, group and instance norm, which differ in the elements that share their statistics.
#include "runtime/ops/channel_norm.h"

#include <accrue/detail/intern.h>
#include <accrue/grad_mode.h>
#include <accrue/ops/normalization.h>

#include "kernels/families/channel_norm.h"
#include "runtime/graph/in_place.h"
#include "runtime/graph/recorder.h"
#include "runtime/graph/statistics_scope.h"
#include "runtime/ops/composites.h"
#include "runtime/ops/differentiate.h"
#include "runtime/ops/rows.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/invariance.h"

namespace accrue {

using namespace detail;

namespace {

/// How a tensor is handed to the kernels, which are slow on short runs. Statistics over all samples
/// allow a copy as [1, channels, samples * length] instead.
class RunLayout {
 public:
  RunLayout(const char* op, const TensorImpl& like, bool may_join_samples)
      : op_(op),
        like_(like),
        length_(product(IntArrayRef(like.sizes).slice(2))),
        joins_(may_join_samples && like.sizes[0] > 1 && length_ < kShortRun) {}

  Tensor arrange(const Tensor& x) const {
    Tensor plain = packed(op_, x, like_.dtype);
    if (!joins_) return plain;
    Tensor joined = allocate_arranged();
    copy(op_, in_plain_order(joined), plain);
    return joined;
  }

  Tensor allocate_arranged() const {
    if (!joins_) return allocate(op_, like_.sizes, like_.dtype, like_.device);
    return allocate(op_, {1, like_.sizes[1], like_.sizes[0] * length_}, like_.dtype, like_.device);
  }

  Tensor restore(const Tensor& arranged) const {
    return joins_ ? packed(op_, in_plain_order(arranged), like_.dtype) : arranged;
  }

 private:
  static constexpr std::int64_t kShortRun = 8;

  Tensor in_plain_order(const Tensor& joined) const {
    Shape strides = contiguous_strides(like_.sizes);
    strides[0] = length_;
    strides[1] = like_.sizes[0] * length_;
    return alias(impl(joined), like_.sizes, strides);
  }

  const char* op_;
  const TensorImpl& like_;
  std::int64_t length_;
  bool joins_;
};

/// A parameter or statistic as the kernels take it.
Tensor in_wide_type(const char* op, const Tensor& values) {
  return values.defined() ? packed(op, values, compute_type(values.dtype())) : values;
}

struct ChannelNorm {
  bool mixes_samples() const { return params.groups == 0 && !params.is_fixed; }

  const char* op;
  kernel::ChannelNormParams params;
  std::string_view name{};  ///< Of a batch norm, if a message may need it.
};

struct ChannelNormBackward {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    if (grads.keeps_order() && norm.mixes_samples()) fail_split_invariance("backward", norm.name);
    const Tensor x = grads.load(input);
    const Tensor gain = grads.load(weight);
    if (!grad_mode) return with_kernel(grad, x, gain, grads);

    // No gradient depends on the bias, so it is not saved.
    const Tensor bias = grads.needs(2) ? zeros({x.size(1)}, x.options()) : Tensor();
    const auto fixed = [&](const SavedTensor& statistic) {
      return norm.params.is_fixed ? widen(grads.load(statistic)) : Tensor();
    };
    differentiate(grad, grads, {x, gain, bias}, [&](TensorList in) {
      return composite::channel_norm(in[0], norm.params.groups, in[1], in[2], norm.params.epsilon,
                                     fixed(mean), fixed(variance));
    });
  }

  /// The parameters' gradients are left with a row for each sample, which the pass sums as it does
  /// any broadcast gradient. That also serves a split-invariant window.
  void with_kernel(const Tensor& grad, const Tensor& x, const Tensor& gain,
                   InputGrads& grads) const {
    const char* const op = norm.op;
    const TensorImpl& like = impl(grad);
    const bool is_spare = like.device.is_cpu() && !like.requires_grad() && !like.base.defined() &&
                          sharing(grad) == Sharing::None;
    const RunLayout layout(op, like, norm.params.groups == 0 && !grads.keeps_order());
    const Tensor incoming = layout.arrange(grad);
    Tensor dx;
    if (grads.needs(0)) {
      dx = is_spare || !incoming.is_same(grad) ? incoming : layout.allocate_arranged();
    }
    Tensor shares[2];
    if (!norm.params.is_fixed || grads.needs(1) || grads.needs(2)) {
      for (Tensor& each : shares) {
        each = allocate(op, incoming.sizes().slice(0, 2), compute_type(like.dtype), like.device);
      }
    }
    launch(op, Op::ChannelNormGrad, {operand(dx), operand(shares[0]), operand(shares[1])},
           {operand(incoming), operand(layout.arrange(x)), operand(in_wide_type(op, gain)),
            operand(in_wide_type(op, grads.load(mean))),
            operand(in_wide_type(op, grads.load(variance)))},
           norm.params);
    if (grads.needs(0)) grads[0] = layout.restore(dx);
    for (const std::size_t i : {1, 2}) {
      if (grads.needs(i)) grads[i] = std::move(shares[i - 1]);
    }
  }

  SavedTensor input, weight, mean, variance;
  ChannelNorm norm;
};

struct Normalized {
  Tensor result;
  Tensor mean, variance;  ///< For each set of elements, unless they were fixed.
};

Normalized normalize_channels(const ChannelNorm& norm, const Tensor& x, const Tensor& weight,
                              const Tensor& bias, const Tensor& fixed_mean = {},
                              const Tensor& fixed_variance = {}) {
  const char* const op = norm.op;
  const TensorImpl& self = impl(x);
  const std::int64_t groups = norm.params.groups;
  const auto statistic = [&] {
    const ScalarType wide = compute_type(self.dtype);
    return groups == 0 ? allocate(op, self.sizes[1], wide, self.device)
                       : allocate(op, {self.sizes[0], groups}, wide, self.device);
  };
  Normalized out;
  if (!norm.params.is_fixed) out = {{}, statistic(), statistic()};
  const RunLayout layout(op, self, groups == 0);
  const Tensor y = layout.allocate_arranged();
  launch(op, Op::ChannelNorm, {operand(y), operand(out.mean), operand(out.variance)},
         {operand(layout.arrange(x)), operand(in_wide_type(op, weight)),
          operand(in_wide_type(op, bias)), operand(in_wide_type(op, fixed_mean)),
          operand(in_wide_type(op, fixed_variance))},
         norm.params);
  out.result = layout.restore(y);
  if (Recorder rec{out.result, x, weight, bias}) {
    // Running statistics may be updated before backward.
    const auto save = [&](const Tensor& own, const Tensor& fixed) {
      return own.defined() ? rec.save_constant(own) : rec.snapshot_constant(op, fixed);
    };
    rec.attach(
        groups == 0 ? "NativeBatchNormBackward0" : "NativeGroupNormBackward0",
        ChannelNormBackward{rec.save(0), rec.save_if(weight.defined(), 1),
                            save(out.mean, fixed_mean), save(out.variance, fixed_variance), norm});
  }
  return out;
}

void check_per_channel(const char* op, const Tensor& x, const char* name, const Tensor& values) {
  if (!values.defined()) return;
  const TensorImpl& self = impl(x);
  const TensorImpl& given = strided_impl(op, values);
  ACCRUE_CHECK(given.rank() == 1 && given.sizes[0] == self.sizes[1], op, ": ", name, " is ",
               Describe{values}, ", but the input, ", Describe{x}, ", has ", self.sizes[1],
               " channels.");
  ACCRUE_CHECK((given.dtype == self.dtype || given.dtype == compute_type(self.dtype)) &&
                   given.device == self.device,
               op, ": ", name, " is ", Describe{values}, ", but the input is ", Describe{x},
               ". Convert one of them.");
}

void check_affine(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  ACCRUE_CHECK(floating_impl(op, x).rank() >= 2, op, ": the input is ", Describe{x},
               ", but must be [samples, channels, ...].");
  check_per_channel(op, x, "the weight", weight);
  check_per_channel(op, x, "the bias", bias);
}

void check_running(const char* op, const Tensor& x, const RunningStatistics& running,
                   bool are_read) {
  ACCRUE_CHECK(running.mean.defined() == running.variance.defined(), op,
               ": only one of running_mean and running_var is defined. Pass both or neither.");
  ACCRUE_CHECK(running.mean.defined() || !are_read, op,
               ": running_mean and running_var are undefined, but eval mode needs them.");
  if (!running.mean.defined()) return;
  for (const Tensor* each : {&running.mean, &running.variance}) {
    const char* name = each == &running.mean ? "running_mean" : "running_var";
    check_per_channel(op, x, name, *each);
    ACCRUE_CHECK(!grad_mode || !needs_grad(*each), op, ": ", name, ", ", Describe{*each},
                 ", requires grad, but gets no gradient. Detach it.");
    if (!are_read) writable_impl(op, *each, nullptr);
  }
}

/// Moves the running statistics towards those of a batch, whose variance is over `count` elements.
void update(const char* op, const RunningStatistics& running, const Tensor& mean,
            const Tensor& variance, std::int64_t count) {
  if (!running.mean.defined()) return;
  if (!StatisticsScope::allows_update(op, {running.mean, running.variance, running.batches}))
    return;
  const NoGradGuard no_grad;
  if (running.batches.defined()) running.batches.add_(1);
  if (count == 0) return;
  // The count stays on its device, so that nothing waits and a captured graph follows it.
  const Tensor share = running.momentum ? Tensor() : 1 / running.batches.to(mean.dtype());
  const auto blend = [&](const Tensor& target, const Tensor& value, double factor) {
    const Tensor wide = widen(target);
    if (running.momentum) {
      wide.mul_(1 - *running.momentum).add_(value, *running.momentum * factor);
    } else {
      wide.mul_(1 - share).add_(value * share, factor);
    }
    if (!wide.is_same(target)) target.copy_(wide);
  };
  blend(running.mean, mean, 1);
  blend(running.variance, variance, static_cast<double>(count) / static_cast<double>(count - 1));
}

/// With the layer's path, if a module has given the tensor a label such as "stem.bn.weight".
std::string_view name_batch_norm(const Tensor& part) {
  const std::string_view label = part.defined() ? part.label() : "";
  const std::size_t dot = label.rfind('.');
  if (dot == std::string_view::npos) return "batch norm";
  return intern(std::string("the batch norm \"").append(label.substr(0, dot)) + '"');
}

Tensor with_fixed_statistics(const char* op, const Tensor& x, const Tensor& weight,
                             const Tensor& bias, const RunningStatistics& running, double eps) {
  return normalize_channels({op, {.groups = 0, .epsilon = eps, .is_fixed = true}}, x, weight, bias,
                            running.mean, running.variance)
      .result;
}

Tensor or_undefined(const std::optional<Tensor>& tensor) { return tensor.value_or(Tensor()); }

}  // namespace

Tensor detail::batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                          const RunningStatistics& running, bool training, double eps) {
  constexpr const char* kOp = "batch_norm";
  check_affine(kOp, x, weight, bias);
  check_running(kOp, x, running, /*are_read=*/!training);
  if (!training) return with_fixed_statistics(kOp, x, weight, bias, running, eps);

  ChannelNorm norm{kOp, {.groups = 0, .epsilon = eps}, "batch norm"};
  if (Invariance::is_on() || StatisticsScope::is_any_open()) {
    norm.name = name_batch_norm(weight.defined() ? weight : running.mean);
    StatisticsScope::note_batch_norm(norm.name);
  }
  const Normalized out = normalize_channels(norm, x, weight, bias);
  update(kOp, running, out.mean, out.variance, x.numel() == 0 ? 0 : x.numel() / x.size(1));
  return out.result;
}

Tensor batch_norm(const Tensor& x, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, const std::optional<Tensor>& running_mean,
                  const std::optional<Tensor>& running_var, bool training, double momentum,
                  double eps, bool /*cudnn_enabled*/) {
  return detail::batch_norm(x, or_undefined(weight), or_undefined(bias),
                            {or_undefined(running_mean), or_undefined(running_var), {}, momentum},
                            training, eps);
}

Tensor group_norm(const Tensor& x, std::int64_t num_groups, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, double eps, bool /*cudnn_enabled*/) {
  constexpr const char* kOp = "group_norm";
  check_affine(kOp, x, or_undefined(weight), or_undefined(bias));
  ACCRUE_CHECK(num_groups > 0 && x.size(1) % num_groups == 0, kOp, ": the ", x.size(1),
               " channels of ", Describe{x}, " do not divide into ", num_groups, " groups.");
  return normalize_channels({kOp, {.groups = num_groups, .epsilon = eps}}, x, or_undefined(weight),
                            or_undefined(bias))
      .result;
}

Tensor instance_norm(const Tensor& x, const std::optional<Tensor>& weight,
                     const std::optional<Tensor>& bias, const std::optional<Tensor>& running_mean,
                     const std::optional<Tensor>& running_var, bool use_input_stats,
                     double momentum, double eps, bool /*cudnn_enabled*/) {
  constexpr const char* kOp = "instance_norm";
  const Tensor gain = or_undefined(weight);
  const Tensor shift = or_undefined(bias);
  const RunningStatistics running{
      or_undefined(running_mean), or_undefined(running_var), {}, momentum};
  check_affine(kOp, x, gain, shift);
  check_running(kOp, x, running, /*are_read=*/!use_input_stats);
  if (!use_input_stats) return with_fixed_statistics(kOp, x, gain, shift, running, eps);

  const std::int64_t groups = std::max<std::int64_t>(x.size(1), 1);
  const Normalized out =
      normalize_channels({kOp, {.groups = groups, .epsilon = eps}}, x, gain, shift);
  if (running.mean.defined() && x.numel() > 0) {
    update(kOp, running, out.mean.mean(0), out.variance.mean(0), x.numel() / out.mean.numel());
  }
  return out.result;
}

}  // namespace accrue
