// Softmax, normalisation, cross-entropy and rotary embedding, with their gradients.
#include <cfloat>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/index.cuh"
#include "kernels/cuda/rows.cuh"
#include "kernels/families/rows.h"

namespace accrue::detail::kernel::cuda {
namespace {

struct Softmax {
  template <class T, int kBlock>
  ACCRUE_FN void operator()(const Row<T, kBlock>& row) const {
    const auto x = [&](std::int64_t at, std::int64_t /*i*/ = 0) { return in.load<T>(at); };
    T peak = row.fold(-INFINITY, x, [](T a, T b) { return fmax(a, b); });
    if (zero_if_masked && peak == -INFINITY) peak = 0;
    const T sum = row.sum([&](std::int64_t at, std::int64_t /*i*/) { return exp(x(at) - peak); });
    const T normalizer = is_log ? log(sum) : sum == 0 ? 0 : 1 / sum;
    row.for_each([&](std::int64_t at, std::int64_t /*i*/) {
      out.store(at, is_log ? x(at) - peak - normalizer : exp(x(at) - peak) * normalizer);
    });
  }

  Elements out, in;
  bool is_log, zero_if_masked;
};

struct SoftmaxGrad {
  template <class T, int kBlock>
  ACCRUE_FN void operator()(const Row<T, kBlock>& row) const {
    const T total = row.sum([&](std::int64_t at, std::int64_t /*i*/) {
      return grad.load<T>(at) * (is_log ? 1 : result.load<T>(at));
    });
    row.for_each([&](std::int64_t at, std::int64_t /*i*/) {
      const T g = grad.load<T>(at);
      const T y = result.load<T>(at);
      out.store(at, is_log ? fma(exp(y), -total, g) : y * (g - total));
    });
  }

  Elements out, grad, result;
  bool is_log;
};

struct LayerNorm {
  template <class T, int kBlock>
  ACCRUE_FN void operator()(const Row<T, kBlock>& row) const {
    const auto value_at = [&](std::int64_t at, std::int64_t /*i*/) { return x.load<T>(at); };
    const T mean = means ? row.mean(value_at) : 0;
    // A second pass, since the mean of squares less the squared mean cancels.
    const T variance = row.mean([&](std::int64_t at, std::int64_t /*i*/) {
      const T centred = x.load<T>(at) - mean;
      return centred * centred;
    });
    const T scale = 1 / sqrt(variance + static_cast<T>(epsilon));
    if (threadIdx.x == 0) {
      if (means) means.store(row.number, mean);
      scales.store(row.number, scale);
    }
    row.for_each([&](std::int64_t at, std::int64_t i) {
      const T value = (x.load<T>(at) - mean) * scale * (weight ? weight.load<T>(i) : 1);
      out.store(at, bias ? value + bias.load<T>(i) : value);
    });
  }

  Elements out, means, scales, x, weight, bias;
  double epsilon;
};

struct SavedNorm {
  template <class T>
  ACCRUE_FN T normalized(std::int64_t row, std::int64_t at) const {
    return (x.load<T>(at) - (means ? means.load<T>(row) : 0)) * scales.load<T>(row);
  }

  Elements grad, x, means, scales;
};

struct NormInputGrad : SavedNorm {
  template <class T, int kBlock>
  ACCRUE_FN void operator()(const Row<T, kBlock>& row) const {
    const auto incoming = [&](std::int64_t at, std::int64_t i) {
      return grad.load<T>(at) * (weight ? weight.load<T>(i) : 1);
    };
    const T shift = means ? row.mean(incoming) : 0;
    const T slope = row.mean([&](std::int64_t at, std::int64_t i) {
      return incoming(at, i) * normalized<T>(row.number, at);
    });
    row.for_each([&](std::int64_t at, std::int64_t i) {
      const T centred = fma(normalized<T>(row.number, at), -slope, incoming(at, i) - shift);
      out.store(at, centred * scales.load<T>(row.number));
    });
  }

  Elements weight, out;
};

/// A Reducer down the columns.
template <class T>
struct NormParameterGrads : SavedNorm {
  struct Partial {
    T weight, bias;
  };

  ACCRUE_FN Partial identity() const { return {0, 0}; }
  ACCRUE_FN std::int64_t row(std::int64_t column) const { return column; }
  ACCRUE_FN Partial operator()(Partial a, Partial b) const {
    return {a.weight + b.weight, a.bias + b.bias};
  }

  ACCRUE_FN Partial term(std::int64_t column, std::int64_t i) const {
    const T g = grad.load<T>(i * length + column);
    return {g * normalized<T>(i, i * length + column), g};
  }

  ACCRUE_FN void finish(std::int64_t column, Partial sums) const {
    if (weight_grad) weight_grad.store(column, sums.weight);
    if (bias_grad) bias_grad.store(column, sums.bias);
  }

  Elements weight_grad, bias_grad;
  std::int64_t length;
};

struct PickLogSoftmax {
  template <class T, int kBlock>
  ACCRUE_FN void operator()(const Row<T, kBlock>& row) const {
    auto& saved = static_cast<LabelStatistics<T>*>(statistics.data)[row.number];
    LabelStatistics<T> now{sizeof(T) == 4 ? -FLT_MAX : static_cast<T>(-DBL_MAX), 0, 0};
    if (first_class > 0) now = saved;
    const auto x = [&](std::int64_t at, std::int64_t /*i*/ = 0) { return logits.load<T>(at); };
    const T peak = row.fold(now.peak, x, [](T a, T b) { return fmax(a, b); });
    const T sum = row.sum([&](std::int64_t at, std::int64_t /*i*/) { return exp(x(at) - peak); });
    if (threadIdx.x != 0) return;
    now.sum = now.sum * exp(now.peak - peak) + sum;
    now.peak = peak;
    const std::int64_t label = labels[row.number];
    const std::int64_t place = label - first_class;
    if (place >= 0 && place < row.length) now.picked = x(row.number * row.length + place);
    saved = now;
    out.store(row.number, label == labels.limit ? 0 : now.picked - peak - log(now.sum));
  }

  Elements out, statistics, logits;
  Index labels;
  std::int64_t first_class;
};

struct PickLogSoftmaxGrad {
  template <class T, int kBlock>
  ACCRUE_FN void operator()(const Row<T, kBlock>& row) const {
    const auto saved = static_cast<const LabelStatistics<T>*>(statistics.data)[row.number];
    const std::int64_t label = labels[row.number];
    const T grad = grads.load<T>(row.number * grad_stride);
    const T factor = -grad / saved.sum;
    row.for_each([&](std::int64_t at, std::int64_t i) {
      const T share = exp(logits.load<T>(at) - saved.peak) * factor;
      out.store(at, label == labels.limit ? 0 : label == first_class + i ? share + grad : share);
    });
  }

  Elements out, logits, statistics, grads;
  Index labels;
  std::int64_t first_class, grad_stride;
};

template <class T>
__global__ void rotary_kernel(Elements out, Elements x, Elements cos, Elements sin,
                              const __grid_constant__ Layout<4> rows, std::int64_t half, T sign) {
  for_each_index(rows.count * half, [&](std::int64_t position) {
    const Offsets<4> at = rows.offsets(position / half);
    const std::int64_t i = position % half;
    const T a = x.load<T>(at.of[1] + i);
    const T b = x.load<T>(at.of[1] + half + i);
    const T c = cos.load<T>(at.of[2] + i);
    const T s = sin.load<T>(at.of[3] + i) * sign;
    out.store(at.of[0] + i, fma(a, c, -(b * s)));
    out.store(at.of[0] + half + i, fma(b, c, a * s));
  });
}

std::int64_t row_length(const Operand& x) { return x.rank == 0 ? 1 : x.sizes[x.rank - 1]; }
std::int64_t row_count(const Operand& x) {
  return x.count / std::max<std::int64_t>(row_length(x), 1);
}

/// Runs `body` on `rows` rows of the length and wide type of `x`.
template <class Body>
void for_rows(const Body& body, const Operand& x, std::int64_t rows, Context& context) {
  with_wide_type(x.dtype, [&]<class T>(T) { for_rows_in<T>(body, rows, row_length(x), context); });
}

template <bool kLog>
void softmax(const Call& call, Context& context) {
  const Operand& x = call.reads[0];
  const bool zero_if_masked = kLog ? false : call.params.as<SoftmaxParams>().zero_if_masked;
  for_rows(Softmax{call.writes[0], x, kLog, zero_if_masked}, x, row_count(x), context);
}

template <bool kLog>
void softmax_grad(const Call& call, Context& context) {
  const Operand& grad = call.reads[0];
  for_rows(SoftmaxGrad{call.writes[0], grad, call.reads[1], kLog}, grad, row_count(grad), context);
}

void layer_norm(const Call& call, Context& context) {
  const std::span<const Operand> out = call.writes;
  const std::span<const Operand> in = call.reads;
  const double epsilon = call.params.as<LayerNormParams>().epsilon;
  for_rows(LayerNorm{out[0], out[1], out[2], in[0], in[1], in[2], epsilon}, in[0], out[2].count,
           context);
}

void layer_norm_grad(const Call& call, Context& context) {
  const std::span<const Operand> out = call.writes;
  const std::span<const Operand> in = call.reads;
  const std::int64_t rows = row_count(in[0]);
  const std::int64_t length = row_length(in[0]);
  const SavedNorm saved{in[0], in[1], in[2], in[3]};
  if (out[0].present()) for_rows(NormInputGrad{saved, in[4], out[0]}, in[0], rows, context);
  if (!out[1].present() && !out[2].present()) return;
  with_wide_type(in[0].dtype, [&]<class T>(T) {
    reduce(NormParameterGrads<T>{saved, out[1], out[2], length}, length, rows, false, context);
  });
}

void pick_log_softmax(const Call& call, Context& context) {
  const auto params = call.params.as<LabelParams>();
  const Index labels(call.reads[1], params.classes, params.skip, context);
  for_rows(
      PickLogSoftmax{call.writes[0], call.writes[1], call.reads[0], labels, params.first_class},
      call.reads[0], labels.count, context);
}

void pick_log_softmax_grad(const Call& call, Context& context) {
  const std::span<const Operand> in = call.reads;
  const auto params = call.params.as<LabelParams>();
  const Index labels(in[1], params.classes, params.skip, context);
  for_rows(PickLogSoftmaxGrad{call.writes[0], in[0], in[2], in[3], labels, params.first_class,
                              in[3].strides[0]},
           in[0], labels.count, context);
}

void rotary(const Call& call, Context& context) {
  const Operand& out = call.writes[0];
  const std::span<const Operand> in = call.reads;
  const Layout<4> rows(walk_of_rows({out, in[0], in[1], in[2]}));
  with_wide_type(out.dtype, [&]<class T>(T) {
    start(context, grid_for(out.count / 2, context), rotary_kernel<T>, out, in[0], in[1], in[2],
          rows, row_length(out) / 2, T(call.params.as<RotaryParams>().inverse ? -1 : 1));
  });
}

}  // namespace

void add_rows(Launchers& table) {
  table[Op::Softmax] = softmax<false>;
  table[Op::LogSoftmax] = softmax<true>;
  table[Op::SoftmaxGrad] = softmax_grad<false>;
  table[Op::LogSoftmaxGrad] = softmax_grad<true>;
  table[Op::LayerNorm] = layer_norm;
  table[Op::LayerNormGrad] = layer_norm_grad;
  table[Op::PickLogSoftmax] = pick_log_softmax;
  table[Op::PickLogSoftmaxGrad] = pick_log_softmax_grad;
  table[Op::Rotary] = rotary;
}

}  // namespace accrue::detail::kernel::cuda
