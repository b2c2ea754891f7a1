// Softmax and layer normalisation, with their gradients. A block takes one row at a time.
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/families/rows.h"

namespace accrue::detail::kernel::cuda {
namespace {

template <class T, int kBlock>
class Row {
 public:
  using BlockReduce = cub::BlockReduce<T, kBlock>;
  struct Shared {
    typename BlockReduce::TempStorage storage;
    T result;
  };

  ACCRUE_FN Row(Shared& shared, std::int64_t row, std::int64_t size)
      : number(row), length(size), shared_(shared) {}

  /// Calls visit(position in the tensor, position in the row).
  template <class Visit>
  ACCRUE_FN void for_each(const Visit& visit) const {
#pragma unroll 1
    for (std::int64_t i = threadIdx.x; i < length; i += kBlock) visit(number * length + i, i);
  }

  /// Every thread gets the result.
  template <class Term, class Join>
  ACCRUE_FN T fold(T total, const Term& term, const Join& join) const {
    for_each([&](std::int64_t at, std::int64_t i) { total = join(total, term(at, i)); });
    total = BlockReduce(shared_.storage).Reduce(total, join);
    if (threadIdx.x == 0) shared_.result = total;
    __syncthreads();
    total = shared_.result;
    __syncthreads();
    return total;
  }

  template <class Term>
  ACCRUE_FN T sum(const Term& term) const {
    return fold(0, term, [](T a, T b) { return a + b; });
  }

  template <class Term>
  ACCRUE_FN T mean(const Term& term) const {
    return sum(term) / static_cast<T>(length);
  }

  const std::int64_t number;
  const std::int64_t length;

 private:
  Shared& shared_;
};

// Without a number of blocks, ptxas may spill registers to fit one more.
template <class T, int kBlock, class Body>
__global__ void __launch_bounds__(kBlock, 4)
    rows_kernel(const __grid_constant__ Body body, std::int64_t rows, std::int64_t length) {
  __shared__ typename Row<T, kBlock>::Shared shared;
  for (std::int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    body(Row<T, kBlock>(shared, row, length));
  }
}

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
    const T mean = row.mean([&](std::int64_t at, std::int64_t /*i*/) { return x.load<T>(at); });
    // A second pass, since the mean of squares less the squared mean cancels.
    const T variance = row.mean([&](std::int64_t at, std::int64_t /*i*/) {
      const T centred = x.load<T>(at) - mean;
      return centred * centred;
    });
    const T scale = 1 / sqrt(variance + static_cast<T>(epsilon));
    if (threadIdx.x == 0) {
      means.store(row.number, mean);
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
    return (x.load<T>(at) - means.load<T>(row)) * scales.load<T>(row);
  }

  Elements grad, x, means, scales;
};

struct NormInputGrad : SavedNorm {
  template <class T, int kBlock>
  ACCRUE_FN void operator()(const Row<T, kBlock>& row) const {
    const auto incoming = [&](std::int64_t at, std::int64_t i) {
      return grad.load<T>(at) * (weight ? weight.load<T>(i) : 1);
    };
    const T shift = row.mean(incoming);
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

std::int64_t row_length(const Operand& x) { return x.rank == 0 ? 1 : x.sizes[x.rank - 1]; }
std::int64_t row_count(const Operand& x) {
  return x.count / std::max<std::int64_t>(row_length(x), 1);
}

/// Runs `body` on `rows` rows of the length and wide type of `x`.
template <class Body>
void for_rows(const Body& body, const Operand& x, std::int64_t rows, Context& context) {
  const std::int64_t length = row_length(x);
  const std::int64_t blocks = looping_blocks(rows, context);
  with_wide_type(x.dtype, [&]<class T>(T) {
    if (length <= 8 * kWarp) {
      start(context, {blocks, kWarp}, rows_kernel<T, kWarp, Body>, body, rows, length);
    } else {
      start(context, {blocks, kThreads}, rows_kernel<T, kThreads, Body>, body, rows, length);
    }
  });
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
  for_rows(LayerNorm{out[0], out[1], out[2], in[0], in[1], in[2], epsilon}, in[0], out[1].count,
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

}  // namespace

void add_rows(Launchers& table) {
  table[Op::Softmax] = softmax<false>;
  table[Op::LogSoftmax] = softmax<true>;
  table[Op::SoftmaxGrad] = softmax_grad<false>;
  table[Op::LogSoftmaxGrad] = softmax_grad<true>;
  table[Op::LayerNorm] = layer_norm;
  table[Op::LayerNormGrad] = layer_norm_grad;
}

}  // namespace accrue::detail::kernel::cuda
