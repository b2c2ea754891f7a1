// A linear layer and its cross-entropy as one operation, which never holds many logits.
//
// If all the logits fit in the limit, forward keeps them. Otherwise it takes them a tile at a time
// and keeps three numbers for each row, and backward computes each tile again. In half precision
// on a device, a kernel does that itself, and only the logits' gradient is ever stored.
//
// For a split-invariant window a tile has all the classes, so that tiles change no row's bits.
#include "kernels/families/head.h"
#include "runtime/accumulate/packed_weights.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/composites.h"
#include "runtime/ops/differentiate.h"
#include "runtime/ops/internal.h"
#include "runtime/ops/loss.h"
#include "runtime/tensor/matrix.h"

namespace accrue {

using namespace detail;

namespace {

constexpr const char* kHead = "linear_cross_entropy";
constexpr std::int64_t kLogitBytes = 64 << 20;

/// Some rows and classes of the logits.
struct LogitTile {
  std::int64_t row, rows;
  std::int64_t first_class, classes;
};

/// The operands, with `hidden` as a matrix, and the steps that both passes take on a tile.
class Head {
 public:
  Head(Tensor hidden_, Tensor weight_, Tensor labels_, Tensor statistics_, std::int64_t skip)
      : hidden(std::move(hidden_)),
        weight(std::move(weight_)),
        labels(std::move(labels_)),
        statistics(std::move(statistics_)),
        skip_(skip) {}

  LogitTile all() const { return {0, labels.size(0), 0, weight.size(0)}; }

  bool is_fused() const {
    return !weight.device().is_cpu() && wide() != weight.dtype() && all().rows > 0 &&
           all().classes > 0;
  }

  /// Whether the logits and their gradient fit in the limit together.
  bool fits() const { return all().classes == 0 || all().rows <= fitting_rows(); }

  /// Calls visit(tile) for the tiles of some classes, and then for those of the next.
  template <class Visit>
  void for_each_tile(const Visit& visit) const {
    const LogitTile whole = all(), size = tile_size();
    for (std::int64_t first = 0; first < whole.classes; first += size.classes) {
      for (std::int64_t row = 0; row < whole.rows; row += size.rows) {
        visit(LogitTile{row, std::min(size.rows, whole.rows - row), first,
                        std::min(size.classes, whole.classes - first)});
      }
    }
  }

  void pick_fused(const Tensor& result) const {
    // The kernel needs 8 bytes for every 128 logits.
    const std::int64_t most = kLogitBytes / 8 / kernel::ceil_div(all().classes, 128) / 128 * 128;
    const std::int64_t rows = std::clamp<std::int64_t>(most, 128, tile_size().rows);
    for (LogitTile tile = all(); tile.row < all().rows; tile.row += rows) {
      tile.rows = std::min(rows, all().rows - tile.row);
      launch(kHead, Op::Head, {operand(rows_of(result, tile)), operand(rows_of(statistics, tile))},
             {operand(rows_of(hidden, tile)), operand(weight), operand(rows_of(labels, tile))},
             params(tile));
    }
  }

  ScalarType wide() const { return compute_type(weight.dtype()); }
  Tensor allocate_matrix(std::int64_t rows, std::int64_t columns, ScalarType type) const {
    return allocate(kHead, {rows, columns}, type, weight.device());
  }
  static Tensor rows_of(const Tensor& x, const LogitTile& tile) {
    return row_range(x, tile.row, tile.rows);
  }
  static Tensor classes_of(const Tensor& x, const LogitTile& tile) {
    return row_range(x, tile.first_class, tile.classes);
  }

  Tensor logits(const LogitTile& tile) const {
    Tensor out = allocate_matrix(tile.rows, tile.classes, wide());
    gemm(kHead, out, {rows_of(hidden, tile), false}, {classes_of(weight, tile), true});
    return out;
  }

  void pick(const LogitTile& tile, const Tensor& logits, const Tensor& result) const {
    launch(kHead, Op::PickLogSoftmax,
           {operand(rows_of(result, tile)), operand(rows_of(statistics, tile))},
           {operand(logits), operand(rows_of(labels, tile))}, params(tile));
  }

  /// The gradient of the logits, in the operands' type. It may reuse them unless `preserves`.
  Tensor logit_grads(const LogitTile& tile, const Tensor& grad, const Tensor& kept = {},
                     bool preserves = false) const {
    if (is_fused()) {
      // With padded rows, a vocabulary of any size gets cuBLAS's aligned kernels.
      const std::int64_t pitch = kernel::ceil_div(tile.classes, 64) * 64;
      Tensor out = alias(impl(allocate_matrix(tile.rows, pitch, weight.dtype())),
                         {tile.rows, tile.classes}, {pitch, 1});
      launch(kHead, Op::HeadGrad, {operand(out)},
             {operand(rows_of(hidden, tile)), operand(classes_of(weight, tile)),
              operand(rows_of(labels, tile)), operand(rows_of(statistics, tile)),
              operand(rows_of(grad, tile))},
             params(tile));
      return out;
    }
    const Tensor in = kept.defined() ? kept : logits(tile);
    Tensor out = preserves || wide() != weight.dtype()
                     ? allocate_matrix(tile.rows, tile.classes, weight.dtype())
                     : in;
    launch(kHead, Op::PickLogSoftmaxGrad, {operand(out)},
           {operand(in), operand(rows_of(labels, tile)), operand(rows_of(statistics, tile)),
            operand(rows_of(grad, tile))},
           params(tile));
    return out;
  }

  /// Writes either gradient, or both. That of `hidden` is wide, and the other is added if `add`.
  void sweep(const Tensor& grad, const Tensor& hidden_grad, const Tensor& weight_grad,
             bool add) const {
    Tensor stage;  // Sums the tiles of some classes for a narrow gradient, which then rounds once.
    for_each_tile([&](const LogitTile& tile) {
      const Tensor slopes = logit_grads(tile, grad);
      if (hidden_grad.defined()) {
        gemm(kHead, rows_of(hidden_grad, tile), {slopes, false}, {classes_of(weight, tile), false},
             {}, {.accumulate = tile.first_class > 0, .uneven = true});
      }
      if (!weight_grad.defined()) return;
      const Tensor part = classes_of(weight_grad, tile);
      const bool is_staged = part.dtype() != wide() && tile.rows < all().rows;
      if (is_staged && tile.row == 0) {
        stage = allocate_like(kHead, impl(part), wide());
        if (add) copy(kHead, stage, part);
      }
      gemm(kHead, is_staged ? stage : part, {slopes, true}, {rows_of(hidden, tile), false}, {},
           {.accumulate = add || tile.row > 0});
      if (is_staged && tile.row + tile.rows == all().rows) copy(kHead, part, stage);
    });
  }

  const Tensor hidden, weight, labels, statistics;

 private:
  std::int64_t fitting_rows() const {
    const auto bytes = static_cast<std::int64_t>(elementSize(wide()) + elementSize(weight.dtype()));
    return kLogitBytes / bytes / all().classes;
  }

  /// A CPU wants a tile in its cache. A device wants few launches, and few passes over the
  /// operands.
  LogitTile tile_size() const {
    const auto even_rows = [&](std::int64_t most, std::int64_t unit) {
      return kernel::ceil_div(all().rows, unit * kernel::ceil_div(all().rows, most)) * unit;
    };
    if (is_invariant_) {
      const std::int64_t unit = weight.device().is_cuda() ? 512 : 64;
      return {0, std::max(fitting_rows() / unit * unit, unit), 0, all().classes};
    }
    if (weight.device().is_cpu()) {
      constexpr std::int64_t kClasses = 2016;  // Rows of 2,048 would share a set of the cache.
      return {0, even_rows(1024 * kClasses / std::min(all().classes, kClasses), 32), 0, kClasses};
    }
    // The rest of the limit is for a kernel's own use.
    const auto logits =
        kLogitBytes / 8 * 7 / static_cast<std::int64_t>(elementSize(weight.dtype()));
    const std::int64_t rows = even_rows(8192, 128);
    return {0, rows, 0, logits / rows / 128 * 128};
  }

  kernel::LabelParams params(const LogitTile& tile) const {
    return {.classes = all().classes,
            .skip = skip_,
            .first_class = tile.first_class,
            .invariant = is_invariant_};
  }

  std::int64_t skip_;
  bool is_invariant_ = Invariance::is_on();
};

struct HeadBackward {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    const Head head(grads.load(hidden), grads.load(weight), grads.load(labels),
                    grads.load(statistics), skip);
    if (grad_mode) {
      return differentiate(grad, grads, {head.hidden, head.weight}, [&](TensorList in) {
        return composite::pick_log_softmax(linear(in[0], in[1]), head.labels, skip);
      });
    }

    const auto type_of = [&](std::size_t i) {
      return grads.wants_wider(i, head.weight.dtype()) ? head.wide() : head.weight.dtype();
    };
    const auto give_weight = [&](Contribution::Form form) {
      const Contribution contribution(kHead, std::move(form), /*of_loss=*/true);
      if (grads.add_at_source(1, contribution)) return;
      grads.note_mixed(1);
      const bool add = grads[1].defined();
      if (!add) grads[1] = allocate_like(kHead, impl(head.weight), type_of(1));
      contribution.write(grads[1], add);
    };
    const Tensor kept = grads.load(logits);
    // A split-invariant window may be short of memory. Another pass would compute the same again.
    const bool preserves = kept.defined() && !grads.keeps_order();
    if (kept.defined() && !preserves) logits = {};
    const bool in_whole_rows = kept.defined() || grads.keeps_order();
    if (grads.needs(0)) {
      grads[0] = head.allocate_matrix(head.all().rows, head.weight.size(1),
                                      in_whole_rows ? type_of(0) : head.wide());
    }
    const auto take_rows = [&](const LogitTile& tile) {
      const Tensor slopes = head.logit_grads(tile, grad, kept, preserves);
      if (grads.needs(0)) {
        gemm(kHead, Head::rows_of(grads[0], tile), {slopes, false},
             {best_layout(tile.rows, {head.weight, false}), false}, {}, {.uneven = true});
      }
      if (!grads.needs(1)) return;
      give_weight(Contribution::Product{slopes, true, Head::rows_of(head.hidden, tile), false});
    };
    if (in_whole_rows)
      return kept.defined() ? take_rows(head.all()) : head.for_each_tile(take_rows);
    const auto sweep = [&](const Tensor& target, bool add) {
      head.sweep(grad, grads[0], target, add);
    };
    grads.needs(1) ? give_weight(Contribution::InPieces{head.hidden, sweep}) : sweep({}, false);
  }

  SavedTensor hidden, weight, labels, statistics;
  mutable SavedTensor logits;
  std::int64_t skip;
};

/// The log-probability of each row's label.
Tensor label_log_probabilities(const Tensor& hidden, const Tensor& weight, const Tensor& labels,
                               std::int64_t skip) {
  const ScalarType wide = compute_type(weight.dtype());
  const Head head(hidden, weight, labels,
                  allocate(kHead, {labels.size(0), 3}, wide, weight.device()), skip);
  Tensor out = allocate(kHead, labels.sizes(), wide, weight.device());
  Tensor kept;
  if (head.is_fused()) {
    head.pick_fused(out);
  } else if (head.fits()) {
    kept = head.logits(head.all());
    head.pick(head.all(), kept, out);
  } else {
    head.for_each_tile([&](const LogitTile& tile) { head.pick(tile, head.logits(tile), out); });
  }
  if (Recorder rec{out, hidden, weight}) {
    rec.attach("LinearCrossEntropyBackward0",
               HeadBackward{rec.save(0), rec.save(1), rec.save_constant(labels),
                            rec.save_constant(head.statistics), rec.save_constant(kept), skip});
  }
  return out;
}

}  // namespace

Tensor linear_cross_entropy(const Tensor& hidden, const Tensor& weight, const Tensor& target,
                            std::int64_t reduction, std::int64_t ignore_index) {
  const TensorImpl& input = floating_impl(kHead, hidden);
  const TensorImpl& matrix = floating_impl(kHead, weight);
  const TensorImpl& given = strided_impl(kHead, target);
  check_reduction(kHead, reduction);
  ACCRUE_CHECK(input.rank() > 0 && matrix.rank() == 2 && input.sizes.back() == matrix.sizes[1] &&
                   input.dtype == matrix.dtype,
               kHead, ": the input is ", Describe{hidden}, " and the weight ", Describe{weight},
               ". They must be [..., features] and [classes, features], of one type.");
  ACCRUE_CHECK(given.dtype == kInt64 || given.dtype == kUInt8, kHead, ": the labels are ",
               Describe{target}, ". Convert them to int64.");
  ACCRUE_CHECK(hidden.sizes().slice(0, input.rank() - 1) == target.sizes(), kHead,
               ": the input is ", input.sizes, " and the labels are ", given.sizes,
               ". Labels have the input's sizes without the last.");

  const Tensor labels = target.to(kInt64).reshape({given.count});
  const Tensor rows = input.rank() == 2 ? hidden : hidden.reshape({given.count, matrix.sizes[1]});
  // Subtracting from zero, unlike negating, leaves an ignored label's loss at +0.
  const Tensor losses = 0 - label_log_probabilities(rows, weight, labels, ignore_index);
  if (reduction == Reduction::None) return with_sizes(losses, given.sizes);
  if (reduction == Reduction::Sum) return losses.sum();
  return losses.sum() / (labels != ignore_index).sum();
}

}  // namespace accrue
