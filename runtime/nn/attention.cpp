// MultiheadAttention.
#include <accrue/nn/attention.h>
#include <accrue/nn/init.h>

#include <cmath>

#include "runtime/tensor/tensor_impl.h"

namespace accrue::nn {
namespace {

using detail::Describe;

constexpr const char* kMultihead = "MultiheadAttention";

void check_sequences(const MultiheadAttentionOptions& options, const Tensor& query,
                     const Tensor& key, const Tensor& value) {
  const auto has_width = [](const Tensor& x, std::int64_t width) {
    return detail::floating_impl(kMultihead, x).rank() == 3 && x.size(2) == width;
  };
  ACCRUE_CHECK(has_width(query, options.embed_dim()) && has_width(key, options.kdim()) &&
                   has_width(value, options.vdim()) && key.size(0) == value.size(0) &&
                   key.size(1) == query.size(1) && value.size(1) == query.size(1),
               kMultihead, ": the query, key and value are ", Describe{query}, ", ", Describe{key},
               " and ", Describe{value}, ". They must be [queries, batch, ", options.embed_dim(),
               "], [keys, batch, ", options.kdim(), "] and [keys, batch, ", options.vdim(), "].");
}

/// What both masks add to the scores, or undefined.
Tensor score_offsets(const Tensor& query, const Tensor& key, const Tensor& padding,
                     const Tensor& mask) {
  const detail::Shape scores{query.size(0), key.size(0)};
  ACCRUE_CHECK(
      !mask.defined() || (mask.is_floating_point() && detail::broadcasts_to(mask.sizes(), scores)),
      kMultihead, ": attn_mask is ", Describe{mask}, ". It is added to the scores, so it ",
      "must be floating [", query.size(0), ", ", key.size(0),
      "], with -infinity at the keys to leave out.");
  Tensor added = mask.defined() ? mask.to(query.dtype()).expand(scores) : mask;
  if (!padding.defined()) return added;
  ACCRUE_CHECK(
      padding.dtype() == kBool && padding.sizes() == IntArrayRef({key.size(1), key.size(0)}),
      kMultihead, ": key_padding_mask is ", Describe{padding}, ". It must be bool [", key.size(1),
      ", ", key.size(0), "].");
  return where(padding.unsqueeze(1).unsqueeze(1), -HUGE_VAL,
               added.defined() ? added : query.new_zeros({}));
}

}  // namespace

MultiheadAttentionImpl::MultiheadAttentionImpl(const MultiheadAttentionOptions& settings)
    : Cloneable(kMultihead), options(settings) {
  MultiheadAttentionImpl::reset();
}

void MultiheadAttentionImpl::reset() {
  const std::int64_t width = options.embed_dim();
  ACCRUE_CHECK(width > 0 && options.num_heads() > 0 && width % options.num_heads() == 0, kMultihead,
               ": embed_dim, ", width, ", must be a positive multiple of num_heads, ",
               options.num_heads(), ".");
  ACCRUE_CHECK(options.kdim() > 0 && options.vdim() > 0, kMultihead, ": kdim and vdim are ",
               options.kdim(), " and ", options.vdim(), ", but must be positive.");
  ACCRUE_CHECK(options.dropout() >= 0 && options.dropout() <= 1, kMultihead, ": dropout is ",
               options.dropout(), ", but must be in [0, 1].");
  head_dim = width / options.num_heads();
  if (options.kdim() == width && options.vdim() == width) {
    in_proj_weight = register_parameter("in_proj_weight", empty({3 * width, width}));
  } else {
    q_proj_weight = register_parameter("q_proj_weight", empty({width, width}));
    k_proj_weight = register_parameter("k_proj_weight", empty({width, options.kdim()}));
    v_proj_weight = register_parameter("v_proj_weight", empty({width, options.vdim()}));
  }
  if (options.bias()) in_proj_bias = register_parameter("in_proj_bias", empty({3 * width}));
  out_proj = register_module("out_proj", Linear(LinearOptions(width, width).bias(options.bias())));
  if (options.add_bias_kv()) {
    bias_k = register_parameter("bias_k", empty({1, 1, width}));
    bias_v = register_parameter("bias_v", empty({1, 1, width}));
  }
  _reset_parameters();
}

void MultiheadAttentionImpl::_reset_parameters() {
  for (const Tensor& each : {in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight}) {
    if (each.defined()) init::xavier_uniform_(each);
  }
  for (const Tensor& each : {in_proj_bias, out_proj->bias}) {
    if (each.defined()) init::zeros_(each);
  }
  for (const Tensor& each : {bias_k, bias_v}) {
    if (each.defined()) init::xavier_normal_(each);
  }
}

std::vector<Tensor> MultiheadAttentionImpl::project(const Tensor& query, const Tensor& key,
                                                    const Tensor& value) const {
  if (in_proj_weight.defined() && query.is_same(key) && key.is_same(value)) {
    return linear(query, in_proj_weight, in_proj_bias).chunk(3, -1);
  }
  const std::vector<Tensor> weights =
      in_proj_weight.defined() ? in_proj_weight.chunk(3)
                               : std::vector{q_proj_weight, k_proj_weight, v_proj_weight};
  const std::vector<Tensor> biases =
      in_proj_bias.defined() ? in_proj_bias.chunk(3) : std::vector<Tensor>(3);
  return {linear(query, weights[0], biases[0]), linear(key, weights[1], biases[1]),
          linear(value, weights[2], biases[2])};
}

std::tuple<Tensor, Tensor> MultiheadAttentionImpl::forward(
    const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& key_padding_mask,
    bool need_weights, const Tensor& attn_mask, bool average_attn_weights) const {
  check_sequences(options, query, key, value);
  Tensor offsets = score_offsets(query, key, key_padding_mask, attn_mask);
  // Samples come first from here on, as a split-invariant window needs.
  const Tensor first = query.transpose(0, 1);
  const auto batch_first = [&](const Tensor& x) {
    return x.is_same(query) ? first : x.transpose(0, 1);
  };
  std::vector<Tensor> parts = project(first, batch_first(key), batch_first(value));
  const auto add_position = [&](const Tensor& to_keys, const Tensor& to_values) {
    parts[1] = cat({parts[1], to_keys.expand({query.size(1), 1, options.embed_dim()})}, 1);
    parts[2] = cat({parts[2], to_values.expand({query.size(1), 1, options.embed_dim()})}, 1);
    if (offsets.defined()) offsets = pad(offsets, {0, 1});
  };
  if (bias_k.defined()) add_position(bias_k, bias_v);
  if (options.add_zero_attn()) add_position(query.new_zeros({}), query.new_zeros({}));
  for (Tensor& each : parts)
    each = each.unflatten(2, {options.num_heads(), head_dim}).transpose(1, 2);

  const double p = is_training() ? options.dropout() : 0;
  Tensor heads;
  Tensor weights;
  if (need_weights) {
    const Tensor scores =
        matmul(parts[0] / std::sqrt(static_cast<double>(head_dim)), parts[1].mT());
    weights = dropout((offsets.defined() ? scores + offsets : scores).softmax(-1), p, true);
    heads = matmul(weights, parts[2]);
    if (average_attn_weights) weights = weights.mean(1);
  } else {
    heads = scaled_dot_product_attention(parts[0], parts[1], parts[2], offsets, p);
  }
  return {out_proj(heads.transpose(1, 2).flatten(2)).transpose(0, 1).contiguous(), weights};
}

}  // namespace accrue::nn
