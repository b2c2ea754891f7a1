// Softmax, normalisation, cross-entropy and rotary embedding, with their gradients.
#include <cfloat>

#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/index.cuh"
#include "kernels/cuda/rows.cuh"
#include "kernels/families/rows.h"

namespace accrue::detail::kernel::cuda {
namespace {

struct Softmax {
  template <class T>
  ACCRUE_FN void operator()(const Row<T>& row) const {
    T peak = row.greatest(-INFINITY, [&](RowPart<T> part) { return part.of(in); });
    if (zero_if_masked && peak == -INFINITY) peak = 0;
    const T sum = row.sum(
        [&](RowPart<T> part) { return each([&](T x) { return exp(x - peak); }, part.of(in)); });
    const T normalizer = is_log ? log(sum) : sum == 0 ? 0 : 1 / sum;
    const auto result = [&](T x) {
      return is_log ? x - peak - normalizer : exp(x - peak) * normalizer;
    };
    row.for_each([&](RowPart<T> part) { part.write(out, each(result, part.of(in))); });
  }

  Elements out, in;
  bool is_log, zero_if_masked;
};

struct SoftmaxGrad {
  template <class T>
  ACCRUE_FN void operator()(const Row<T>& row) const {
    const T total = row.sum([&](RowPart<T> part) {
      const Pack<T> g = part.of(grad);
      return is_log ? g : each([](T a, T b) { return a * b; }, g, part.of(result));
    });
    const auto slope = [&](T g, T y) { return is_log ? fma(exp(y), -total, g) : y * (g - total); };
    row.for_each(
        [&](RowPart<T> part) { part.write(out, each(slope, part.of(grad), part.of(result))); });
  }

  Elements out, grad, result;
  bool is_log;
};

struct LayerNorm {
  template <class T>
  ACCRUE_FN void operator()(const Row<T>& row) const {
    const T mean = means ? row.mean([&](RowPart<T> part) { return part.of(x); }) : 0;
    // A second pass, since the mean of squares less the squared mean cancels.
    const T variance = row.mean([&](RowPart<T> part) {
      return each([&](T value) { return (value - mean) * (value - mean); }, part.of(x));
    });
    const T scale = 1 / sqrt(variance + static_cast<T>(epsilon));
    if (row.leads()) {
      if (means) means.store(row.number, mean);
      scales.store(row.number, scale);
    }
    const auto result = [&](T value, T w, T b) { return (value - mean) * scale * w + b; };
    row.for_each([&](RowPart<T> part) {
      part.write(out, each(result, part.of(x), load<T>(weight, part.columns, 1),
                           load<T>(bias, part.columns, -0.0)));
    });
  }

  Elements out, means, scales, x, weight, bias;
  double epsilon;
};

struct SavedNorm {
  /// The function that normalises the row's elements.
  template <class T>
  ACCRUE_FN auto normalizer(std::int64_t row) const {
    return [mean = means ? means.load<T>(row) : 0, scale = scales.load<T>(row)](T value) {
      return (value - mean) * scale;
    };
  }

  Elements grad, x, means, scales;
};

struct NormInputGrad : SavedNorm {
  template <class T>
  ACCRUE_FN void operator()(const Row<T>& row) const {
    const auto normalize = normalizer<T>(row.number);
    const auto incoming = [&](RowPart<T> part) {
      return each([](T g, T w) { return g * w; }, part.of(grad), load<T>(weight, part.columns, 1));
    };
    const T shift = means ? row.mean(incoming) : 0;
    const T slope = row.mean([&](RowPart<T> part) {
      return each([&](T g, T value) { return g * normalize(value); }, incoming(part), part.of(x));
    });
    const T scale = scales.load<T>(row.number);
    const auto result = [&](T g, T value) {
      return fma(normalize(value), -slope, g - shift) * scale;
    };
    row.for_each(
        [&](RowPart<T> part) { part.write(out, each(result, incoming(part), part.of(x))); });
  }

  Elements weight, out;
};

template <class T>
struct NormParameterGrads : SavedNorm {
  static constexpr int kSums = 2;

  ACCRUE_FN void add(std::int64_t row, Run columns, Pack<T> (&sums)[kSums]) const {
    const Run run{row * length + columns.first, columns.count};
    const Load<T> grads(grad, run), values(x, run);
    const auto normalize = normalizer<T>(row);
    const Pack<T> g = grads.take();
    sums[0] = each([&](T sum, T a, T value) { return sum + a * normalize(value); }, sums[0], g,
                   values.take());
    sums[1] = each([](T sum, T a) { return sum + a; }, sums[1], g);
  }

  ACCRUE_FN void finish(Run columns, const Pack<T> (&sums)[kSums]) const {
    if (weight_grad) store(weight_grad, columns, sums[0]);
    if (bias_grad) store(bias_grad, columns, sums[1]);
  }

  Elements weight_grad, bias_grad;
  std::int64_t length;
};

struct PickLogSoftmax {
  template <class T>
  ACCRUE_FN void operator()(const Row<T>& row) const {
    auto& saved = static_cast<LabelStatistics<T>*>(statistics.data)[row.number];
    LabelStatistics<T> now{sizeof(T) == 4 ? -FLT_MAX : static_cast<T>(-DBL_MAX), 0, 0};
    if (first_class > 0) now = saved;
    const T peak = row.greatest(now.peak, [&](RowPart<T> part) { return part.of(logits); });
    const T sum = row.sum(
        [&](RowPart<T> part) { return each([&](T x) { return exp(x - peak); }, part.of(logits)); });
    if (!row.leads()) return;
    now.sum = now.sum * exp(now.peak - peak) + sum;
    now.peak = peak;
    const std::int64_t label = labels[row.number];
    if (const std::int64_t place = label - first_class; place >= 0 && place < row.length) {
      now.picked = logits.load<T>(row.number * row.length + place);
    }
    saved = now;
    out.store(row.number, label == labels.limit ? 0 : now.picked - peak - log(now.sum));
  }

  Elements out, statistics, logits;
  Index labels;
  std::int64_t first_class;
};

struct PickLogSoftmaxGrad {
  template <class T>
  ACCRUE_FN void operator()(const Row<T>& row) const {
    const auto saved = static_cast<const LabelStatistics<T>*>(statistics.data)[row.number];
    const std::int64_t label = labels[row.number];
    const T grad = grads.load<T>(row.number * grad_stride);
    const T factor = -grad / saved.sum;
    row.for_each([&](RowPart<T> part) {
      const Pack<T> x = part.of(logits);
      const std::int64_t place = label - first_class - part.columns.first;
      part.write(out, pack_of<T>([&](int i) {
                   const T share = exp(x[i] - saved.peak) * factor;
                   return label == labels.limit ? 0 : place == i ? share + grad : share;
                 }));
    });
  }

  Elements out, logits, statistics, grads;
  Index labels;
  std::int64_t first_class, grad_stride;
};

/// The layout's lines are the first halves of the rows.
template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    rotary_kernel(Elements out, Elements x, Elements cos, Elements sin,
                  const __grid_constant__ PackLayout<T, 4> layout, T sign) {
  const auto second_half = [&](Run run) { return Run{run.first + layout.length, run.count}; };
  for_each_index(layout.packs(), [&](std::int64_t pack) {
    const Runs<4> runs = layout.runs(pack);
    const Load<T> loads[] = {
        {x, runs[1]}, {x, second_half(runs[1])}, {cos, runs[2]}, {sin, runs[3]}};
    const Pack<T> a = loads[0].take(), b = loads[1].take(), c = loads[2].take();
    const Pack<T> s = each([&](T value) { return value * sign; }, loads[3].take());
    store(out, runs[0], pack_of<T>([&](int i) { return fma(a[i], c[i], -(b[i] * s[i])); }));
    store(out, second_half(runs[0]),
          pack_of<T>([&](int i) { return fma(b[i], c[i], a[i] * s[i]); }));
  });
}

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
    sum_columns<T>(NormParameterGrads<T>{saved, out[1], out[2], length}, rows, length, context);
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
  const Walk rows = walk_of_rows({out, in[0], in[1], in[2]});
  with_wide_type(out.dtype, [&]<class T>(T) {
    const PackLayout<T, 4> layout(rows, {row_length(out) / 2, {1, 1, 1, 1}});
    start(context, grid_for(layout.packs(), context), rotary_kernel<T>, out, in[0], in[1], in[2],
          layout, T(call.params.as<RotaryParams>().inverse ? -1 : 1));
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
