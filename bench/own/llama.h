// The forward pass of a Llama-style model.
#pragma once

#include <span>

#include "bench/own/inputs.h"

namespace worker {

inline Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v) {
  return scaled_dot_product_attention(q, k, v, {}, 0, /*is_causal=*/true, {}, /*enable_gqa=*/true);
}

/// The cosines and sines of rotary embeddings.
inline Tensors rotation(std::int64_t tokens) {
  using accrue::arange;
  const Tensor angles =
      arange(tokens).unsqueeze(1) / accrue::pow(1e4, arange(0, kHeadSize, 2) / kHeadSize);
  return {angles.cos(), angles.sin()};
}

/// The first weight is the embedding, which is also the head. Any `adapters` are a pair for each
/// layer's queries, and then a pair for its values.
inline Tensor llama_loss(const Tensor& ids, const Tensor& cosines, const Tensor& sines,
                         std::span<const Tensor> weights, std::span<const Tensor> adapters,
                         std::int64_t reduction = accrue::Reduction::Mean) {
  using namespace accrue;
  const Tensor& table = weights[0];
  const std::int64_t rows = ids.size(0), tokens = ids.size(1) - 1;
  auto next = weights.begin() + 1;
  const auto normed = [&](const Tensor& x) { return rms_norm(x, {table.size(1)}, *next++, 1e-5); };
  const auto heads = [&](const Tensor& x, bool adapted) {
    Tensor y = linear(x, *next++);
    if (adapted && !adapters.empty()) {
      y = y + linear(linear(x, adapters[0]) * 2, adapters[1]);
      adapters = adapters.subspan(2);
    }
    return y.view({rows, tokens, -1, kHeadSize}).transpose(1, 2);
  };
  Tensor x = embedding(table, ids.narrow(1, 0, tokens));
  while (next + 1 != weights.end()) {
    Tensor y = normed(x);
    const Tensor query = rotary_embedding(heads(y, true), cosines, sines);
    const Tensor key = rotary_embedding(heads(y, false), cosines, sines);
    y = attend(query, key, heads(y, true));
    x = x + linear(y.transpose(1, 2).flatten(2), *next++);
    y = normed(x);
    const Tensor gate = linear(y, *next++);
    y = swiglu(gate, linear(y, *next++));
    x = x + linear(y, *next++);
  }
  return linear_cross_entropy(normed(x), table, ids.narrow(1, 1, tokens), reduction);
}

}  // namespace worker
