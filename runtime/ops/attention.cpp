// Scaled dot-product attention: its checks, and its operands as the kernels take them.
#include "kernels/families/attention.h"

#include <cmath>

#include "runtime/graph/recorder.h"
#include "runtime/ops/composites.h"
#include "runtime/ops/differentiate.h"
#include "runtime/ops/internal.h"
#include "runtime/ops/rows.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/invariance.h"
#include "runtime/tensor/random.h"

namespace accrue {

using namespace detail;
using kernel::AttentionParams;

namespace {

constexpr const char* kAttention = "scaled_dot_product_attention";

std::int64_t heads_of(const Tensor& x) { return x.dim() > 2 ? x.size(-3) : 1; }

/// Checks the three operands against each other, and returns the sizes of the scores.
Shape score_sizes(const Tensor& query, const Tensor& key, const Tensor& value, bool grouped) {
  constexpr const char* kOp = kAttention;
  const std::size_t least = grouped ? 3 : 2;
  for (const Tensor* each : {&query, &key, &value}) {
    const TensorImpl& self = floating_impl(kOp, *each);
    ACCRUE_CHECK(
        self.rank() >= least && self.dtype == query.dtype() && self.device == query.device(), kOp,
        ": the query is ", Describe{query}, ", the key ", Describe{key}, " and the value ",
        Describe{value}, ". They need one type, one device and at least ", least, " dimensions.");
  }
  ACCRUE_CHECK(query.size(-1) == key.size(-1), kOp, ": the query ", query.sizes(), " and the key ",
               key.sizes(), " differ in their last size.");
  ACCRUE_CHECK(key.size(-2) == value.size(-2), kOp, ": the key ", key.sizes(), " and the value ",
               value.sizes(), " differ in their number of positions.");
  const std::int64_t heads = heads_of(query);
  const auto batch_of = [&](const Tensor& x) {
    Shape sizes = to_shape(x.sizes().slice(0, x.dim() - 2));
    if (!grouped || sizes.back() == heads) return sizes;
    ACCRUE_CHECK(sizes.back() > 0 && heads % sizes.back() == 0, kOp, ": the query ", query.sizes(),
                 " has ", heads, " heads, which cannot be divided among the ", sizes.back(),
                 " heads of ", x.sizes(), ".");
    sizes.back() = heads;
    return sizes;
  };
  Shape sizes = broadcast_sizes(kOp, batch_of(query), batch_of(key));
  broadcast_sizes(kOp, sizes, batch_of(value));
  sizes.push_back(query.size(-2));
  sizes.push_back(key.size(-2));
  return sizes;
}

void check_mask(const Tensor& mask, const Tensor& query, IntArrayRef scores) {
  const TensorImpl& self = strided_impl(kAttention, mask);
  ACCRUE_CHECK((self.dtype == kBool || self.dtype == kFloat32 || self.dtype == query.dtype()) &&
                   self.device == query.device(),
               kAttention, ": the mask is ", Describe{mask}, " and the query ", Describe{query},
               ". A mask is bool, float32 or of the query's type, and on its device.");
  ACCRUE_CHECK(broadcasts_to(self.sizes, scores), kAttention, ": the mask ", self.sizes,
               " does not broadcast to the scores, which are ", scores, ".");
}

/// A key or value with a copy of each head for each query head of its group.
Tensor ungrouped(const Tensor& x, std::int64_t heads) {
  const std::int64_t own = heads_of(x);
  if (own == 1 || own >= heads) return x;
  Shape sizes = to_shape(x.unsqueeze(-3).sizes());
  sizes[sizes.size() - 3] = heads / own;
  return x.unsqueeze(-3).expand(sizes).flatten(-4, -3);
}

/// The composite, for operands that are wide.
Tensor unfused(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
               const AttentionParams& params, IntArrayRef scores) {
  Tensor kept;
  if (params.dropout.probability > 0) {
    kept = allocate(kAttention, scores, query.dtype(), query.device());
    launch(kAttention, Op::DropoutMask, {operand(kept)}, {}, params.dropout);
  }
  const std::int64_t heads = scores.size() > 2 ? scores[scores.size() - 3] : 1;
  return composite::attention(query, ungrouped(key, heads), ungrouped(value, heads), mask,
                              params.causal, params.scale, kept);
}

bool has_plain_rows(const TensorImpl& x) {
  return (x.sizes[3] == 1 || x.strides[3] == 1) && (x.sizes[2] == 1 || x.strides[2] >= x.sizes[3]);
}

Tensor with_plain_rows(const Tensor& x) {
  return has_plain_rows(impl(x)) ? x : packed(kAttention, x, impl(x).dtype);
}

/// What both kernels read first.
struct AttentionInputs {
  AttentionInputs(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& given)
      : q(with_plain_rows(query)), k(with_plain_rows(key)), v(with_plain_rows(value)) {
    if (given.defined()) mask = given.expand(scores());
  }

  Shape scores() const { return {q.size(0), q.size(1), q.size(2), k.size(2)}; }

  Tensor q, k, v, mask;
};

/// If the three are neighbouring heads of one tensor, as a fused projection leaves them, gives
/// their gradients that layout too. Joining these again then copies nothing.
void allocate_side_by_side(TensorList given, InputGrads& grads) {
  const TensorImpl& first = impl(given[0]);
  Shape sizes = first.sizes;
  sizes[1] = 0;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const TensorImpl& each = impl(given[i]);
    if (!grads.needs(i) || each.storage != first.storage || !has_plain_rows(each) ||
        IntArrayRef(each.strides) != first.strides || each.sizes[0] != sizes[0] ||
        each.sizes[2] != sizes[2] || each.sizes[3] != sizes[3] ||
        each.offset() != first.offset() + sizes[1] * first.strides[1]) {
      return;
    }
    sizes[1] += each.sizes[1];
  }
  const Tensor whole = alias(first, sizes, first.strides);
  if (!impl(whole).dense) return;
  const Tensor all = allocate_strided(kAttention, sizes, first.strides, first.dtype, first.device);
  for (std::size_t i = 0; i < given.size(); ++i) {
    const TensorImpl& each = impl(given[i]);
    grads[i] = alias(impl(all), each.sizes, each.strides, each.offset() - first.offset());
  }
}

struct AttentionBackward {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    const std::vector given = {grads.load(query), grads.load(key), grads.load(value)};
    const AttentionInputs in(given[0], given[1], given[2], grads.load(mask));
    if (grad_mode) {
      return differentiate(grad, grads, given, [&](TensorList wide) {
        return unfused(wide[0], wide[1], wide[2], in.mask, params, in.scores());
      });
    }
    allocate_side_by_side(given, grads);
    // In its operand's layout, a gradient passes back through a transpose without a copy.
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (!grads.needs(i) || grads[i].defined()) continue;
      const TensorImpl& like = impl(given[i]);
      grads[i] = allocate_like(kAttention, like, like.dtype);
      if (!has_plain_rows(impl(grads[i]))) {
        grads[i] = allocate(kAttention, like.sizes, like.dtype, like.device);
      }
    }
    launch(
        kAttention, Op::AttentionGrad, {operand(grads[0]), operand(grads[1]), operand(grads[2])},
        {operand(in.q), operand(in.k), operand(in.v), operand(in.mask), operand(grads.load(output)),
         operand(grads.load(statistics)), operand(with_plain_rows(grad))},
        params);
  }

  SavedTensor query, key, value, mask, output, statistics;
  AttentionParams params;
};

/// For operands of four dimensions. Only the mask broadcasts.
Tensor fused(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
             const AttentionParams& params) {
  const AttentionInputs in(query, key, value, mask);
  const TensorImpl& self = impl(query);
  const auto [batch, heads, queries] = std::array{self.sizes[0], self.sizes[1], self.sizes[2]};
  Tensor out =
      allocate(kAttention, {batch, heads, queries, value.size(3)}, self.dtype, self.device);
  const Tensor statistics = allocate(kAttention, {batch, heads, 2, queries}, kFloat32, self.device);
  launch(kAttention, Op::Attention, {operand(out), operand(statistics)},
         {operand(in.q), operand(in.k), operand(in.v), operand(in.mask)}, params);
  if (Recorder rec{out, query, key, value}) {
    rec.attach("ScaledDotProductAttentionBackward0",
               AttentionBackward{
                   rec.snapshot(kAttention, 0), rec.snapshot(kAttention, 1),
                   rec.snapshot(kAttention, 2), rec.snapshot_constant(kAttention, mask),
                   rec.snapshot_constant(kAttention, out), rec.save_constant(statistics), params});
  }
  return out;
}

/// `x` as [product(outer), heads, rows, columns]. Its missing dimensions count as 1.
Tensor in_four_dims(Tensor x, IntArrayRef outer, std::int64_t heads) {
  while (x.dim() < 2) x = x.unsqueeze(0);
  const Shape four{product(outer), heads, x.size(-2), x.size(-1)};
  if (outer.size() == 1 && x.sizes() == four) return x;
  Shape sizes = to_shape(outer);
  sizes.append(four.begin() + 1, four.end());
  return x.expand(sizes).reshape(four);
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& attn_mask, double dropout_p,
                                    bool is_causal, std::optional<double> scale, bool enable_gqa) {
  const Shape scores = score_sizes(query, key, value, enable_gqa);
  ACCRUE_CHECK(dropout_p >= 0 && dropout_p <= 1, kAttention, ": the dropout probability is ",
               dropout_p, ". It must be in [0, 1].");
  Tensor mask = attn_mask.value_or(Tensor());
  if (mask.defined()) check_mask(mask, query, scores);

  const bool has_scores = checked_count(kAttention, scores) > 0;
  AttentionParams params{scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1)))),
                         is_causal};
  params.invariant = Invariance::is_on();
  if (dropout_p > 0 && has_scores)
    params.dropout = {draw_random(kAttention, query.device()), dropout_p};

  const std::size_t rank = scores.size();
  const std::int64_t heads = rank > 2 ? scores[rank - 3] : 1;
  const IntArrayRef outer = IntArrayRef(scores).slice(0, rank > 3 ? rank - 3 : 0);
  const bool value_widens_batch =
      impl(value).rank() > rank || heads_of(value) > heads ||
      (value.dim() > 3 && !broadcasts_to(value.sizes().slice(0, value.dim() - 3), outer));
  if (query.dtype() == kFloat64 || (grad_mode && needs_grad(mask)) || value_widens_batch ||
      !has_scores || query.numel() == 0 || value.numel() == 0) {
    return unfused(widen(query), widen(key), widen(value), mask, params, scores).to(query.dtype());
  }

  const bool share_groups = heads_of(key) == heads_of(value);
  const auto key_side = [&](const Tensor& x) {
    return share_groups ? in_four_dims(x, outer, heads_of(x))
                        : in_four_dims(ungrouped(x, heads), outer, heads);
  };
  if (mask.defined() && rank > 4) mask = in_four_dims(mask, outer, heads_of(mask));
  Tensor out =
      fused(in_four_dims(query, outer, heads), key_side(key), key_side(value), mask, params);
  if (rank == 4) return out;
  Shape sizes = scores;
  sizes.back() = value.size(-1);
  return with_sizes(out, sizes);
}

}  // namespace accrue
