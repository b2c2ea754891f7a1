// The multi-head attention module.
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
  /// `add_bias_kv` appends a learned position to the keys and values, and `add_zero_attn` one of
  /// zeros.
  ACCRUE_SETTING(bool, add_bias_kv, false);
  ACCRUE_SETTING(bool, add_zero_attn, false);
  /// The number of features in the key and in the value.
  ACCRUE_SETTING(std::int64_t, kdim);
  ACCRUE_SETTING(std::int64_t, vdim);
};

class MultiheadAttentionImpl : public Cloneable<MultiheadAttentionImpl> {
 public:
  MultiheadAttentionImpl(std::int64_t embed_dim, std::int64_t num_heads)
      : MultiheadAttentionImpl(MultiheadAttentionOptions(embed_dim, num_heads)) {}
  explicit MultiheadAttentionImpl(const MultiheadAttentionOptions& settings);

  /// `query`, `key` and `value` are [length, batch, features]. `key_padding_mask` is a bool tensor
  /// [batch, keys] that is true at the keys to ignore. `attn_mask` is a floating tensor
  /// [queries, keys] that is added to the scores.
  ///
  /// Returns the output and the attention weights, which are [batch, queries, keys] if averaged
  /// over the heads. If `need_weights` is false, the weights are undefined, and memory is linear in
  /// the length.
  std::tuple<Tensor, Tensor> forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                     const Tensor& key_padding_mask = {}, bool need_weights = true,
                                     const Tensor& attn_mask = {},
                                     bool average_attn_weights = true) const;
  void reset() override;
  void _reset_parameters();

  MultiheadAttentionOptions options;
  /// The query, key and value projections, concatenated along dimension 0. If `kdim` or `vdim`
  /// differs from `embed_dim`, the next three tensors hold them instead.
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
