// Losses over class labels: negative log-likelihood and cross-entropy.
#include <algorithm>

#include "kernels/families/indexing.h"
#include "kernels/families/rows.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/internal.h"
#include "runtime/ops/loss.h"
#include "runtime/ops/reduced_dims.h"
#include "runtime/ops/rows.h"
#include "runtime/ops/softmax.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/pointwise.h"

namespace accrue {

using namespace detail;

namespace {

struct Settings {
  const char* op;
  bool from_logits;
  std::int64_t reduction;
  std::int64_t ignore_index;
  double smoothing = 0;
};

struct ClassLossBackward {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    const char* op = settings.op;
    const Tensor index = grads.load(labels);
    const Tensor each = of_log_probabilities(grad, index, grads);
    const Tensor x = grads.load(logits);
    if (settings.from_logits && !grad_mode) {
      const ScalarType type = grads.wants_wider(0, x.dtype()) ? each.dtype() : x.dtype();
      grads[0] = allocate(op, x.sizes(), type, x.device());
      return launch(op, Op::PickLogSoftmaxGrad, {operand(grads[0])},
                    {operand(packed(op, x, x.dtype())), operand(index),
                     operand(grads.load(statistics)), operand(each)},
                    kernel::LabelParams{.classes = classes, .skip = settings.ignore_index});
    }
    grads[0] = place(op, each, index, classes, settings.ignore_index);
    if (settings.from_logits) {
      grads[0] = log_softmax_gradient(op, grads[0], widen(x).log_softmax(1), 1);
    }
  }

  /// The gradient of each label's log-probability.
  Tensor of_log_probabilities(const Tensor& grad, const Tensor& index, InputGrads& grads) const {
    Tensor each = settings.reduction == Reduction::Mean ? grad / grads.load(minus_total) : -grad;
    if (const Tensor weight = grads.load(weights); weight.defined()) each = widen(each) * weight;
    if (impl(each).dtype != picked_type) each = each.to(picked_type);
    return impl(each).rank() == 0 ? ReducedDims(settings.op, impl(index).sizes).spread(each) : each;
  }

  SavedTensor labels, weights, minus_total, logits, statistics;
  Settings settings;
  std::int64_t classes;
  ScalarType picked_type;  ///< Of the log-probabilities.
};

/// The loss of an [N, C] input and N labels.
Tensor loss_of_rows(const Settings& settings, const Tensor& input, const Tensor& labels,
                    const Tensor& weight) {
  const char* op = settings.op;
  const TensorImpl& self = impl(input);
  const ScalarType wide = compute_type(self.dtype);

  const auto look_up = [&](const Tensor& table) {
    Tensor found = allocate(op, self.sizes[0], impl(table).dtype, self.device);
    launch(op, Op::Pick, {operand(found)}, {operand(table), operand(labels)},
           kernel::IndexParams{.skip = settings.ignore_index});
    return found;
  };
  Tensor terms;
  Tensor statistics;
  if (settings.from_logits) {
    terms = allocate(op, self.sizes[0], wide, self.device);
    statistics = allocate(op, {self.sizes[0], 3}, wide, self.device);
    launch(op, Op::PickLogSoftmax, {operand(terms), operand(statistics)},
           {operand(packed(op, input, self.dtype)), operand(labels)},
           kernel::LabelParams{.classes = self.sizes[1], .skip = settings.ignore_index});
  } else {
    terms = look_up(input);
  }
  const ScalarType picked_type = impl(terms).dtype;
  Tensor weights;
  if (weight.defined()) {
    weights = look_up(alias(impl(weight), self.sizes, {0, impl(weight).strides[0]}));
    terms = map(op, Op::Mul, wide, wide, impl(terms), impl(weights));
  }

  const ReducedDims over(op, self.sizes[0]);
  if (settings.reduction != Reduction::None) terms = over.sum(op, impl(terms), wide);
  Tensor out;
  Tensor minus_total;
  if (settings.reduction == Reduction::Mean) {
    const Tensor counted = weights.defined() ? weights
                                             : map(op, Op::NotEqual, wide, kInt64, impl(labels),
                                                   Scalar(settings.ignore_index));
    minus_total = over.sum(op, impl(counted), wide, -1);
    out = map(op, Op::Div, self.dtype, wide, impl(terms), impl(minus_total));
  } else {
    // Subtracting from zero, unlike negating, leaves an ignored label's loss at +0.
    out = map(op, Op::Add, self.dtype, wide, Scalar(0.0), impl(terms), Scalar(-1.0));
  }

  if (Recorder rec{out, input}) {
    rec.attach(
        "NllLossBackward0",
        ClassLossBackward{rec.save_constant(labels), rec.save_constant(weights),
                          rec.save_constant(minus_total),
                          settings.from_logits ? rec.snapshot(op, 0) : SavedTensor(),
                          rec.save_constant(statistics), settings, self.sizes[1], picked_type});
  }
  return out;
}

std::size_t class_dim(const TensorImpl& input) { return input.rank() == 1 ? 0 : 1; }

void check_operands(const Settings& settings, const Tensor& input, const Tensor& target,
                    const Tensor& weight) {
  const char* op = settings.op;
  const TensorImpl& self = floating_impl(op, input);
  strided_impl(op, target);
  check_reduction(op, settings.reduction);
  ACCRUE_CHECK(self.rank() >= 1, op, ": the input is ", Describe{input},
               ", which has no dimension of classes.");
  if (!weight.defined()) return;
  const std::int64_t classes = self.sizes[class_dim(self)];
  const TensorImpl& given = strided_impl(op, weight);
  ACCRUE_CHECK(IntArrayRef(classes) == given.sizes && given.dtype == self.dtype, op,
               ": the weight is ", Describe{weight}, ", but the input is ", Describe{input},
               ", which takes ", classes, " weights of its own type.");
}

/// Whether there is one label for each list of class scores.
bool labels_fit(const TensorImpl& input, const TensorImpl& labels) {
  if (input.rank() == 1) return labels.rank() <= 1 && labels.count == 1;
  return labels.rank() + 1 == input.rank() && labels.sizes[0] == input.sizes[0] &&
         std::equal(labels.sizes.begin() + 1, labels.sizes.end(), input.sizes.begin() + 2);
}

Tensor loss_of_labels(const Settings& settings, const Tensor& input, const Tensor& target,
                      const Tensor& weight) {
  const char* op = settings.op;
  const TensorImpl& self = impl(input);
  const TensorImpl& labels = impl(target);
  if (labels.dtype == kUInt8) return loss_of_labels(settings, input, target.to(kInt64), weight);
  ACCRUE_CHECK(labels.dtype == kInt64, op, ": the labels are ", Describe{target},
               ". Convert them to int64.");
  ACCRUE_CHECK(labels_fit(self, labels), op, ": the input is ", self.sizes, " and the labels are ",
               labels.sizes, ". The classes are dimension ", class_dim(self),
               " of the input, and the labels must have its other sizes.",
               self.rank() > 2 ? " If the classes come last, flatten the other dimensions." : "");
  ACCRUE_CHECK(!grad_mode || !needs_grad(weight), op, ": the weight, ", Describe{weight},
               ", requires grad, but class weights have no gradient. Detach it.");
  if (self.rank() == 2) return loss_of_rows(settings, input, target, weight);

  Shape order;
  for (std::size_t dim = 0; dim < self.rank(); ++dim) {
    if (dim != class_dim(self)) order.push_back(static_cast<std::int64_t>(dim));
  }
  order.push_back(static_cast<std::int64_t>(class_dim(self)));
  const Tensor rows = input.permute(order).reshape({labels.count, self.sizes[class_dim(self)]});
  Tensor loss = loss_of_rows(settings, rows, target.reshape({labels.count}), weight);
  if (settings.reduction != Reduction::None) return loss;
  return with_sizes(loss, self.rank() == 1 ? IntArrayRef() : IntArrayRef(labels.sizes));
}

/// Each class's log-probability, times its weight.
Tensor weighted_log_softmax(const Tensor& input, const Tensor& weight) {
  const TensorImpl& self = impl(input);
  Tensor terms = widen(input).log_softmax(static_cast<std::int64_t>(class_dim(self)));
  if (!weight.defined()) return terms;
  Shape along(self.rank(), 1);
  along[class_dim(self)] = weight.numel();
  return terms * weight.view(along);
}

/// Cross-entropy against a probability for each class.
Tensor loss_of_probabilities(const Settings& settings, const Tensor& input, const Tensor& target,
                             const Tensor& weight) {
  ACCRUE_CHECK(settings.ignore_index < 0, settings.op, ": ignore_index is ", settings.ignore_index,
               ", but the target, ", Describe{target}, ", holds probabilities and no labels.");
  const auto dim = static_cast<std::int64_t>(class_dim(impl(input)));
  const double share = settings.smoothing;
  const Tensor wanted =
      share == 0 ? target
                 : widen(target) * (1 - share) + share / static_cast<double>(input.size(dim));
  const Tensor loss = -(weighted_log_softmax(input, weight) * wanted).sum(dim);
  return reduce_loss(loss, settings.reduction).to(promote_types(input.dtype(), target.dtype()));
}

Tensor loss_of_smoothed_labels(const Settings& settings, const Tensor& input, const Tensor& target,
                               const Tensor& weight) {
  const Tensor logits = widen(input);
  const Tensor weights = weight.defined() ? widen(weight) : weight;
  const auto each_label = [&](bool from_logits, const Tensor& scores) {
    return loss_of_labels({settings.op, from_logits, Reduction::None, settings.ignore_index},
                          scores, target, weights);
  };
  const Tensor sharp = each_label(true, logits);
  const Tensor even = -weighted_log_softmax(logits, weights)
                           .mean(static_cast<std::int64_t>(class_dim(impl(input))));
  const Tensor ignored = (target == settings.ignore_index).reshape(even.sizes());
  Tensor loss = (sharp * (1 - settings.smoothing)).add(where(ignored, 0, even), settings.smoothing);
  if (settings.reduction != Reduction::None) loss = loss.sum();
  if (settings.reduction == Reduction::Mean) {
    // Where every log-probability is -1, a label's loss is its weight.
    loss = loss / each_label(false, logits.new_full({}, -1).expand(logits.sizes())).sum();
  }
  return loss.to(input.dtype());
}

Tensor class_loss(const Settings& settings, const Tensor& input, const Tensor& target,
                  const Tensor& weight) {
  check_operands(settings, input, target, weight);
  const bool probabilities =
      settings.from_logits && isFloatingType(impl(target).dtype) && input.sizes() == target.sizes();
  if (probabilities) return loss_of_probabilities(settings, input, target, weight);
  return settings.smoothing > 0 ? loss_of_smoothed_labels(settings, input, target, weight)
                                : loss_of_labels(settings, input, target, weight);
}

}  // namespace

Tensor nll_loss(const Tensor& input, const Tensor& target, const std::optional<Tensor>& weight,
                std::int64_t reduction, std::int64_t ignore_index) {
  ACCRUE_CHECK(strided_impl("nll_loss", input).rank() <= 2, "nll_loss: the input is ",
               Describe{input}, ". For more than [batch, classes], use nn::functional::nll_loss.");
  return nll_loss_nd(input, target, weight.value_or(Tensor()), reduction, ignore_index);
}

Tensor detail::nll_loss_nd(const Tensor& input, const Tensor& target, const Tensor& weight,
                           std::int64_t reduction, std::int64_t ignore_index) {
  return class_loss({"nll_loss", false, reduction, ignore_index}, input, target, weight);
}

Tensor cross_entropy_loss(const Tensor& input, const Tensor& target,
                          const std::optional<Tensor>& weight, std::int64_t reduction,
                          std::int64_t ignore_index, double label_smoothing) {
  ACCRUE_CHECK(label_smoothing >= 0 && label_smoothing <= 1, "cross_entropy: label_smoothing is ",
               label_smoothing, ". It must be in [0, 1].");
  return class_loss({"cross_entropy", true, reduction, ignore_index, label_smoothing}, input,
                    target, weight.value_or(Tensor()));
}

}  // namespace accrue
