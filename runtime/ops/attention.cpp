// Scaled dot-product attention, composed of differentiable operations.
#include <cmath>

#include "runtime/ops/softmax.h"
#include "runtime/ops/wide.h"

namespace accrue {

using namespace detail;

namespace {

constexpr const char* kOp = "scaled_dot_product_attention";

IntArrayRef batch_sizes(const Tensor& x) { return x.sizes().slice(0, impl(x).rank() - 2); }

/// Checks the three operands against each other, and returns the sizes of the scores.
Shape score_sizes(const Tensor& query, const Tensor& key, const Tensor& value) {
  for (const Tensor* each : {&query, &key, &value}) {
    const TensorImpl& self = floating_impl(kOp, *each);
    ACCRUE_CHECK(self.rank() >= 2 && self.dtype == query.dtype() && self.device == query.device(),
                 kOp, ": the query is ", Describe{query}, ", the key ", Describe{key},
                 " and the value ", Describe{value},
                 ". They need one type, one device and at least 2 dimensions.");
  }
  ACCRUE_CHECK(query.size(-1) == key.size(-1), kOp, ": the query ", query.sizes(), " and the key ",
               key.sizes(), " differ in their last size.");
  ACCRUE_CHECK(key.size(-2) == value.size(-2), kOp, ": the key ", key.sizes(), " and the value ",
               value.sizes(), " differ in their number of positions.");
  Shape sizes = broadcast_sizes(kOp, batch_sizes(query), batch_sizes(key));
  broadcast_sizes(kOp, sizes, batch_sizes(value));
  sizes.push_back(query.size(-2));
  sizes.push_back(key.size(-2));
  return sizes;
}

void check_mask(const Tensor& mask, const Tensor& query, IntArrayRef scores) {
  const TensorImpl& self = strided_impl(kOp, mask);
  ACCRUE_CHECK((self.dtype == kBool || self.dtype == kFloat32 || self.dtype == query.dtype()) &&
                   self.device == query.device(),
               kOp, ": the mask is ", Describe{mask}, " and the query ", Describe{query},
               ". A mask is bool, float32 or of the query's type, and on its device.");
  ACCRUE_CHECK(broadcasts_to(self.sizes, scores), kOp, ": the mask ", self.sizes,
               " does not broadcast to the scores, which are ", scores, ".");
}

Tensor causal_mask(std::int64_t queries, std::int64_t keys, Device device) {
  return arange(keys, device) <= arange(queries, device).unsqueeze(1);
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& attn_mask, double dropout_p,
                                    bool is_causal, std::optional<double> scale, bool enable_gqa) {
  if (enable_gqa) {
    const auto repeat = [&](const Tensor& x) {
      const std::int64_t group = query.size(-3) / x.size(-3);
      return x.index_select(-3, (arange(query.size(-3), x.device()) / group).to(kInt64));
    };
    return scaled_dot_product_attention(query, repeat(key), repeat(value), attn_mask, dropout_p,
                                        is_causal, scale);
  }
  const Shape sizes = score_sizes(query, key, value);
  ACCRUE_CHECK(dropout_p >= 0 && dropout_p <= 1, kOp, ": the dropout probability is ", dropout_p,
               ". It must be in [0, 1].");
  Tensor mask = attn_mask.value_or(Tensor());
  if (mask.defined()) {
    ACCRUE_CHECK(!is_causal, kOp, ": is_causal is set and there is a mask, ", Describe{mask},
                 ". Pass one or the other.");
    check_mask(mask, query, sizes);
  }
  if (is_causal) mask = causal_mask(query.size(-2), key.size(-2), query.device());

  const double factor = scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
  Tensor scores = matmul(widen(query) * factor, widen(key).transpose(-2, -1));
  // An added mask costs nothing in backward, where selecting would take a pass over the scores.
  if (mask.defined()) scores = scores + (mask.dtype() == kBool ? where(mask, 0, -HUGE_VAL) : mask);
  const Tensor weights = dropout(safe_softmax(kOp, scores), dropout_p, true);
  return matmul(weights, widen(value)).to(query.dtype());
}

}  // namespace accrue
