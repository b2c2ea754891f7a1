// Losses that compare each element with its target.
#include <accrue/grad_mode.h>

#include "runtime/graph/recorder.h"
#include "runtime/ops/loss.h"
#include "runtime/ops/require.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/promotion.h"

namespace accrue {

using namespace detail;

namespace {

/// A loss's checked operands, in the type of its arithmetic.
struct ElementLoss {
  ElementLoss(const char* name, const Tensor& input, const Tensor& target, std::int64_t reduce)
      : op(name),
        reduction(reduce),
        type(result_type(floating_impl(op, input), strided_impl(op, target))),
        x(input.to(compute_type(type))),
        y(target.to(compute_type(type))) {
    check_reduction(op, reduction);
    broadcast_sizes(op, x.sizes(), y.sizes());
  }

  void check_same_sizes() const {
    ACCRUE_CHECK(x.sizes() == y.sizes(), op, ": the input has sizes ", x.sizes(),
                 " and the target ", y.sizes(), ". They must be the same.");
  }

  Tensor weighted(const Tensor& terms, const std::optional<Tensor>& weight) const {
    if (!weight || !weight->defined()) return terms;
    ACCRUE_CHECK(broadcasts_to(strided_impl(op, *weight).sizes, terms.sizes()), op, ": a weight, ",
                 Describe{*weight}, ", does not broadcast to the input's sizes ", x.sizes(), ".");
    return terms * weight->to(terms.dtype());
  }

  Tensor finish(const Tensor& terms) const { return reduce_loss(terms, reduction).to(type); }

  const char* op;
  std::int64_t reduction;
  ScalarType type;
  Tensor x;
  Tensor y;
};

Tensor smooth_distance(const Tensor& difference, double beta) {
  if (beta == 0) return difference.abs();
  // The square is of a limited value, so the branch that is not taken cannot overflow. NaN takes
  // it.
  const Tensor distance = difference.abs();
  const Tensor is_far = distance >= beta;
  return where(is_far, distance - beta / 2, where(is_far, 0, difference).square() / (2 * beta));
}

/// The terms of binary_cross_entropy. Their gradient stays finite, and does not vanish, at 0 and 1.
Tensor binary_entropy(const Tensor& x, const Tensor& y) {
  const Tensor p = x.detach();
  Tensor out =
      (-p).log1p().clamp_min(-100) * (y.detach() - 1) - p.log().clamp_min(-100) * y.detach();
  if (Recorder rec{out, x, y}) {
    rec.attach("BinaryCrossEntropyBackward0",
               [input = rec.save(0), target = rec.save(1)](const Tensor& grad, InputGrads& grads) {
                 const Tensor q = grads.load(input);
                 if (grads.needs(0))
                   grads[0] = grad * (q - grads.load(target)) / (q * (1 - q)).clamp_min(1e-12);
                 if (grads.needs(1)) grads[1] = grad * ((-q).log1p() - q.log());
               });
  }
  return out;
}

}  // namespace

Tensor l1_loss(const Tensor& input, const Tensor& target, std::int64_t reduction) {
  const ElementLoss loss("l1_loss", input, target, reduction);
  return loss.finish((loss.x - loss.y).abs());
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, std::int64_t reduction,
                      double beta) {
  ACCRUE_CHECK(beta >= 0, "smooth_l1_loss: beta is ", beta, ", but must not be negative.");
  const ElementLoss loss("smooth_l1_loss", input, target, reduction);
  return loss.finish(smooth_distance(loss.x - loss.y, beta));
}

Tensor huber_loss(const Tensor& input, const Tensor& target, std::int64_t reduction, double delta) {
  ACCRUE_CHECK(delta > 0, "huber_loss: delta is ", delta, ", but must be positive.");
  const ElementLoss loss("huber_loss", input, target, reduction);
  return loss.finish(smooth_distance(loss.x - loss.y, delta) * delta);
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const std::optional<Tensor>& weight, std::int64_t reduction) {
  const ElementLoss loss("binary_cross_entropy", input, target, reduction);
  // A trailing dimension of size 1 may be on one side only, as [N, 1] is against [N].
  ACCRUE_CHECK(loss.x.squeeze().sizes() == loss.y.squeeze().sizes(),
               "binary_cross_entropy: the input has sizes ", input.sizes(), " and the target ",
               target.sizes(), ". They must be the same.");
  require_all("binary_cross_entropy: an input is outside [0, 1]", (input >= 0) & (input <= 1),
              input);
  require_all("binary_cross_entropy: a target is outside [0, 1]", (target >= 0) & (target <= 1),
              target);
  return loss.finish(loss.weighted(binary_entropy(loss.x, loss.y.view_as(loss.x)), weight));
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const std::optional<Tensor>& weight,
                                        const std::optional<Tensor>& pos_weight,
                                        std::int64_t reduction) {
  const ElementLoss loss("binary_cross_entropy_with_logits", input, target, reduction);
  loss.check_same_sizes();
  const Tensor of_ones = loss.weighted(loss.y * log_sigmoid(loss.x), pos_weight);
  return loss.finish(loss.weighted((loss.y - 1) * log_sigmoid(-loss.x) - of_ones, weight));
}

Tensor kl_div(const Tensor& input, const Tensor& target, std::int64_t reduction, bool log_target) {
  floating_impl("kl_div", target);
  const ElementLoss loss("kl_div", input, target, reduction);
  if (log_target) return loss.finish(loss.y.exp() * (loss.y - loss.x));
  return loss.finish(loss.y * (where(loss.y == 0, 1, loss.y).log() - loss.x));
}

}  // namespace accrue
