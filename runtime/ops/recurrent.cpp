// A step is one product with the old h, and one kernel. Everything else is done for all steps at
// once: the input's product, and in backward one product for each weight.
//
// Half-precision operands are widened first, so that the state is not rounded at every step.
#include "runtime/ops/recurrent.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/walk.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/differentiate.h"
#include "runtime/ops/internal.h"
#include "runtime/ops/rows.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/matrix.h"

namespace accrue::detail {
namespace {

/// The node's edges.
enum Edges : std::uint8_t {
  kInput,
  kFirstH,
  kFirstC,
  kInputWeight,
  kHiddenWeight,
  kInputBias,
  kHiddenBias,
  kProjection,
  kEdges
};

/// Some rows of a matrix, which may be undefined. Unlike an alias, it writes no reference count
/// that threads would fight over. It must outlive its operand.
class RowBlock {
 public:
  RowBlock(const Tensor& matrix, std::int64_t first, std::int64_t count) : whole_(operand(matrix)) {
    if (!matrix.defined()) return;
    sizes_ = {count, whole_.sizes[1]};
    whole_.count = count * sizes_[1];
    whole_.data = kernel::element(whole_, first * whole_.strides[0]);
  }

  operator Operand() const {
    Operand result = whole_;
    result.sizes = sizes_.data();
    return result;
  }

 private:
  Operand whole_;
  std::array<std::int64_t, 2> sizes_{};
};

/// One step of some samples.
struct Step {
  /// Its rows of a matrix with a row for each row of the input.
  RowBlock of(const Tensor& all) const { return {all, first_row, count}; }
  /// Those of one with a row for each sample.
  RowBlock active(const Tensor& samples) const { return {samples, first_sample, count}; }

  void copy(const RowBlock& to, const RowBlock& from) const {
    launch(op, Op::Copy, {to}, {from}, {}, type);
  }
  void multiply(const RowBlock& out, const RowBlock& a, const Tensor& b, const Tensor& bias = {},
                bool accumulate = false) const {
    launch(op, Op::Gemm, {out}, {a, operand(b), operand(bias)},
           kernel::GemmParams{.accumulate = accumulate, .invariant = is_invariant});
  }

  const char* op;
  ScalarType type;
  bool is_invariant;
  std::int64_t first_row, first_sample, count;
  bool is_last;
};

/// Calls `visit` for each step. `weight` is the factor of a step's product.
///
/// A step with a weight that fits a core's cache is too short for threads to meet after it. Each
/// then takes some samples through all the steps, with products whose bits do not depend on the
/// cut.
void for_each_step(const Recurrence& how, const Tensor& weight, bool reverse,
                   FunctionRef<void(const Step&)> visit) {
  constexpr std::int64_t kMostWeights = 1 << 18;
  constexpr std::int64_t kLeastWork = 1 << 20;
  constexpr std::int64_t kLeastSamples = 4;
  const Shape& sizes = how.batch_sizes;
  const std::int64_t rows = std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0});
  const bool by_samples = weight.is_cpu() && weight.dtype() == kFloat32 &&
                          sizes[0] >= 2 * kLeastSamples && weight.numel() <= kMostWeights &&
                          rows * weight.numel() >= kLeastWork;
  const auto run = [&](std::int64_t begin, std::int64_t end) {
    std::int64_t done = 0;
    for (std::size_t t = 0; t < sizes.size(); ++t) {
      const std::int64_t batch = sizes[reverse ? sizes.size() - 1 - t : t];
      const std::int64_t first = reverse ? rows - done - batch : done;
      done += batch;
      if (batch <= begin) continue;
      visit({how.op, weight.dtype(), by_samples || Invariance::is_on(), first + begin, begin,
             std::min(batch, end) - begin, done == rows});
    }
  };
  by_samples ? share_among_threads(sizes[0], kLeastSamples, run) : run(0, sizes[0]);
}

/// Makes the matrices of one layer, in the type of its arithmetic and without history.
struct Workspace {
  Tensor matrix(std::int64_t rows, std::int64_t columns, bool is_needed = true) const {
    return is_needed ? allocate(op, {rows, columns}, type, device) : Tensor();
  }
  Tensor wide(const Tensor& x) const {
    return !x.defined() || impl(x).dtype == type ? x : duplicate(op, x, type);
  }
  /// A row-major copy.
  Tensor copy_of(const Tensor& x) const {
    if (!x.defined()) return x;
    Tensor result = matrix(x.size(0), x.size(1));
    copy(op, result, x);
    return result;
  }
  /// The right factor of every step's product. If the steps are many, they repay a copy whose rows
  /// do not compete for the same cache sets.
  Tensor step_factor(const Tensor& weight, std::size_t steps) const {
    constexpr std::size_t kFewSteps = 4;
    constexpr std::int64_t kPadding = 16;
    if (steps < kFewSteps || !device.is_cpu()) return wide(weight);
    Tensor result =
        allocate_strided(op, weight.sizes(), {weight.size(1) + kPadding, 1}, type, device);
    copy(op, result, weight);
    return result;
  }

  const char* op;
  ScalarType type;
  Device device;
};

struct RecurrentBackward {
  /// `given` has the gradients of the output, the last h and any last c.
  void operator()(std::span<Tensor> given, InputGrads& grads) const {
    ACCRUE_CHECK(
        !grads.keeps_order(), "backward: the gradients of ", how.op,
        " cannot be split-invariant, because it sums over steps and samples together. Call ",
        how.op, "Cell in a loop instead.");
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (!given[i].defined()) given[i] = zero_gradient(state(grads.node()).inputs[i]);
    }
    grad_mode ? by_composite(given, grads) : by_kernels(given, grads);
  }

  void by_composite(std::span<Tensor> given, InputGrads& grads) const {
    const auto joined = [](std::span<const Tensor> parts) {
      std::vector<Tensor> flat;
      for (const Tensor& each : parts) {
        if (each.defined()) flat.push_back(widen(each).flatten());
      }
      return cat(flat);
    };
    std::array<Tensor, kEdges> loaded;
    for (std::size_t i = 0; i < kEdges; ++i) loaded[i] = grads.load(operands[i]);
    differentiate(joined(given), grads, loaded, [&](TensorList in) {
      const RecurrentResult result = composite::recurrent_layer(
          how, in[kInput], {in[kFirstH], in[kFirstC]},
          {in[kInputWeight], in[kHiddenWeight], in[kInputBias], in[kHiddenBias], in[kProjection]});
      return joined(std::array{result.output, result.last.h, result.last.c});
    });
  }

  void by_kernels(std::span<Tensor> given, InputGrads& grads) const {
    const char* const op = how.op;
    const Tensor cells = grads.load(saved);
    const Tensor old_h = grads.load(h_before);
    const Tensor old_state = how.kind == CellKind::Gru ? old_h : grads.load(c_before);
    const Workspace room{op, cells.dtype(), cells.device()};
    const Tensor weight =
        room.step_factor(grads.load(operands[kHiddenWeight]), how.batch_sizes.size());
    const Tensor projection = room.wide(grads.load(operands[kProjection]));
    const std::int64_t rows = cells.size(0);
    const bool is_gru = how.kind == CellKind::Gru;
    const bool projects = projection.defined();

    const Tensor h = room.copy_of(given[1]);
    const Tensor c = given.size() > 2 ? room.copy_of(given[2]) : Tensor();
    const Tensor of_input = room.matrix(rows, weight.size(0));
    const Tensor of_hidden = is_gru ? room.matrix(rows, weight.size(0)) : of_input;
    const Tensor of_projected = room.matrix(rows, h.size(1), projects);
    const Tensor of_cell = projects ? room.matrix(h.size(0), c.size(1)) : h;
    const bool needs_first_h = grads.needs(kFirstH);
    for_each_step(how, weight, !how.reverse, [&](const Step& step) {
      const RowBlock now = step.active(h);
      launch(op, Op::Add, {now}, {now, step.of(given[0]), kernel::constant_operand(1)}, {},
             room.type);
      if (projects) {
        step.copy(step.of(of_projected), now);
        step.multiply(step.active(of_cell), now, projection);
      }
      const RowBlock gates = step.of(of_hidden);
      launch(op, Op::CellGrad,
             {step.of(of_input), is_gru ? gates : Operand(), is_gru ? now : step.active(c)},
             {step.active(of_cell), step.of(cells), step.of(old_state)},
             kernel::CellParams{how.kind});
      if (!step.is_last || needs_first_h) step.multiply(now, gates, weight, {}, is_gru);
    });

    if (grads.needs(kFirstH)) grads[kFirstH] = h;
    if (grads.needs(kFirstC)) grads[kFirstC] = c;
    const auto product = [&](Edges edge, const Factor& a, const Tensor& b) {
      if (grads.add_at_source(edge, {op, Contribution::Product{a.tensor, a.flipped, b, false}}))
        return;
      grads[edge] = room.matrix(a.rows(), b.size(1));
      gemm(op, grads[edge], a, {b, false});
    };
    const auto operand_at = [&](Edges edge) { return room.wide(grads.load(operands[edge])); };
    if (grads.needs(kInput)) product(kInput, {of_input, false}, operand_at(kInputWeight));
    if (grads.needs(kInputWeight)) product(kInputWeight, {of_input, true}, operand_at(kInput));
    if (grads.needs(kHiddenWeight)) product(kHiddenWeight, {of_hidden, true}, old_h);
    if (grads.needs(kProjection))
      product(kProjection, {of_projected, true}, grads.load(unprojected));
    if (grads.needs(kInputBias)) grads[kInputBias] = of_input.sum(0);
    if (grads.needs(kHiddenBias)) {
      grads[kHiddenBias] =
          grads[kInputBias].defined() && !is_gru ? grads[kInputBias] : of_hidden.sum(0);
    }
  }

  Recurrence how;
  std::array<SavedTensor, kEdges> operands;
  /// Each has a row for each row of the input.
  SavedTensor saved, h_before, c_before, unprojected;
};

}  // namespace

RecurrentResult recurrent_layer(const Recurrence& how, const Tensor& input,
                                const RecurrentState& first, const RecurrentWeights& weights) {
  const char* const op = how.op;
  const ScalarType type = input.dtype();
  const Workspace room{op, compute_type(type), input.device()};
  const std::int64_t rows = input.size(0);
  const std::int64_t gates = weights.hidden.size(0);
  const std::int64_t width = gates / gate_count(how.kind);
  const bool projects = weights.projection.defined();

  const std::array<Tensor, kEdges> operands = {input,
                                               first.h,
                                               first.c,
                                               weights.input,
                                               weights.hidden,
                                               weights.input_bias,
                                               weights.hidden_bias,
                                               weights.projection};
  const Tensor output = allocate(op, {rows, first.h.size(1)}, type, room.device);
  Recorder rec(output, TensorList(operands));
  const bool records = static_cast<bool>(rec);

  const Tensor saved = room.matrix(rows, saved_count(how.kind) * width);
  gemm(op, alias(impl(saved), {rows, gates}, saved.strides()), {room.wide(input), false},
       {room.wide(weights.input), true}, room.wide(weights.input_bias));

  const Tensor weight = room.step_factor(transposed_alias(weights.hidden), how.batch_sizes.size());
  const Tensor bias = room.wide(weights.hidden_bias);
  const Tensor projection =
      projects ? room.step_factor(transposed_alias(weights.projection), how.batch_sizes.size())
               : Tensor();
  const Tensor h = room.copy_of(first.h);
  const Tensor c = room.copy_of(first.c);
  const Tensor of_hidden = room.matrix(h.size(0), gates);
  const Tensor h_before = room.matrix(rows, h.size(1), records);
  const Tensor c_before = room.matrix(rows, width, records && c.defined());
  const Tensor unprojected = room.matrix(rows, width, projects);
  for_each_step(how, weight, how.reverse, [&](const Step& step) {
    const RowBlock now = step.active(h);
    const RowBlock cell = step.active(c);
    if (h_before.defined()) step.copy(step.of(h_before), now);
    if (c_before.defined()) step.copy(step.of(c_before), cell);
    step.multiply(step.active(of_hidden), now, weight, bias);
    const RowBlock next = projects ? step.of(unprojected) : now;
    launch(op, Op::Cell, {next, step.of(saved), cell},
           {step.active(of_hidden), how.kind == CellKind::Gru ? now : cell},
           kernel::CellParams{how.kind});
    if (projects) step.multiply(now, next, projection);
    step.copy(step.of(output), now);
  });

  const std::array results = {output, packed(op, h, type), packed(op, c, type)};
  if (records) {
    RecurrentBackward backward{how,
                               {},
                               rec.save_constant(saved),
                               rec.save_constant(h_before),
                               rec.save_constant(c_before),
                               rec.save_constant(unprojected)};
    for (std::uint32_t i = 0; i < kEdges; ++i)
      backward.operands[i] = rec.save_if(operands[i].defined(), i);
    rec.attach_all({results.data(), c.defined() ? 3U : 2U}, how.node_name, std::move(backward));
  }
  return {output, {results[1], results[2]}};
}

RecurrentState composite::recurrent_cell(CellKind kind, const Tensor& of_input,
                                         const Tensor& of_hidden, const RecurrentState& old) {
  if (kind == CellKind::Gru) {
    const std::vector<Tensor> x = of_input.chunk(3, -1);
    const std::vector<Tensor> h = of_hidden.chunk(3, -1);
    const Tensor fresh = (x[2] + (x[0] + h[0]).sigmoid() * h[2]).tanh();
    return {fresh + (x[1] + h[1]).sigmoid() * (old.h - fresh), {}};
  }
  const Tensor sum = of_input + of_hidden;
  if (kind != CellKind::Lstm) return {kind == CellKind::Tanh ? sum.tanh() : sum.relu(), {}};
  const std::vector<Tensor> gates = sum.chunk(4, -1);
  const Tensor c = gates[1].sigmoid() * old.c + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * c.tanh(), c};
}

RecurrentResult composite::recurrent_layer(const Recurrence& how, const Tensor& input,
                                           RecurrentState state, const RecurrentWeights& weights) {
  // Each step's product gives way to its output.
  std::vector<Tensor> steps =
      linear(input, weights.input, weights.input_bias).split(IntArrayRef(how.batch_sizes));
  for (std::size_t done = 0; done < steps.size(); ++done) {
    Tensor& step = steps[how.reverse ? steps.size() - 1 - done : done];
    const std::int64_t count = step.size(0);
    const auto active = [&](const Tensor& all) {
      return all.defined() ? all.slice(0, 0, count) : all;
    };
    const auto updated = [&](const Tensor& all, const Tensor& part) {
      return all.defined() ? cat({part, all.slice(0, count)}) : all;
    };
    const RecurrentState old{active(state.h), active(state.c)};
    const RecurrentState next =
        recurrent_cell(how.kind, step, linear(old.h, weights.hidden, weights.hidden_bias), old);
    step = weights.projection.defined() ? linear(next.h, weights.projection) : next.h;
    state = {updated(state.h, step), updated(state.c, next.c)};
  }
  return {cat(steps), std::move(state)};
}

}  // namespace accrue::detail
