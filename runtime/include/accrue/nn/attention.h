// Attention with its own projections.
#pragma once

#include <accrue/nn/layers.h>

#include <cstdint>
#include <tuple>

namespace accrue::nn {

struct MultiheadAttentionOptions {
  MultiheadAttentionOptions(std::int64_t width, std::int64_t heads)
      : embed_dim_(width), num_heads_(heads), kdim_(width), vdim_(width) {}

  ACCRUE_SETTING(std::int64_t, embed_dim);
  ACCRUE_SETTING(std::int64_t, num_heads);
  ACCRUE_SETTING(double, dropout, 0);
  ACCRUE_SETTING(bool, bias, true);
  /// Whether the keys and values get one more position, which is learned, and one of zeros.
  ACCRUE_SETTING(bool, add_bias_kv, false);
  ACCRUE_SETTING(bool, add_zero_attn, false);
  /// The widths of the key and the value.
  ACCRUE_SETTING(std::int64_t, kdim);
  ACCRUE_SETTING(std::int64_t, vdim);
};

class MultiheadAttentionImpl : public Cloneable<MultiheadAttentionImpl> {
 public:
  MultiheadAttentionImpl(std::int64_t embed_dim, std::int64_t num_heads)
      : MultiheadAttentionImpl(MultiheadAttentionOptions(embed_dim, num_heads)) {}
  explicit MultiheadAttentionImpl(const MultiheadAttentionOptions& settings);

  /// The operands are [length, batch, width]. `key_padding_mask`, which is bool [batch, keys], is
  /// true at the keys to leave out. `attn_mask`, which is floating [queries, keys], is added to the
  /// scores. Returns the result and the probabilities, [batch, queries, keys] if averaged over the
  /// heads. Without `need_weights` those are undefined, and memory is linear in the length.
  std::tuple<Tensor, Tensor> forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                     const Tensor& key_padding_mask = {}, bool need_weights = true,
                                     const Tensor& attn_mask = {},
                                     bool average_attn_weights = true) const;
  void reset() override;
  void _reset_parameters();

  MultiheadAttentionOptions options;
  /// The three projections, one above the other. If the widths differ, they are apart instead.
  Tensor in_proj_weight;
  Tensor q_proj_weight;
  Tensor k_proj_weight;
  Tensor v_proj_weight;
  Tensor in_proj_bias;
  Tensor bias_k;
  Tensor bias_v;
  Linear out_proj{nullptr};
  std::int64_t head_dim = 0;

 private:
  std::vector<Tensor> project(const Tensor& query, const Tensor& key, const Tensor& value) const;
};
ACCRUE_LAYER(MultiheadAttention);

}  // namespace accrue::nn
