// Attention on cuBLAS. A band of queries at a time gets its scores against all the keys that it
// sees, so memory is linear in the length. Backward computes each band's scores again.
//
// It serves the calls that tensor_cores/ does not take, and is the reference for those that it
// does.
#include <cfloat>
#include <numeric>

#include "kernels/cuda/dropout.cuh"
#include "kernels/cuda/matrix.h"
#include "kernels/cuda/rows.cuh"
#include "kernels/cuda/tensor_cores/tensor_cores.h"
#include "kernels/families/attention.h"
#include "kernels/families/gemm.h"

namespace accrue::detail::kernel::cuda {
namespace {

constexpr std::int64_t kBandScores = 8 << 20;

/// The heads of one call to cuBLAS: `count` of them, a fixed step apart in item or in head.
struct Heads {
  std::int64_t item, head;
  std::int64_t item_step, head_step;
  std::int64_t count;
};

struct Band {
  Heads heads;
  std::int64_t first_query, queries, keys;
};

/// Some rows of some heads of an operand of four dimensions.
Matrix rows_of(const Operand& x, const Heads& heads, std::int64_t row, std::int64_t rows) {
  const std::int64_t* step = x.strides;
  return {element(x, heads.item * step[0] + heads.head * step[1] + row * step[2]),
          x.dtype,
          {heads.count, rows, x.sizes[3]},
          {heads.item_step * step[0] + heads.head_step * step[1], step[2], step[3]}};
}

/// Makes the weights of a band from its scores, and in backward also the scores' gradients.
struct Weigh {
  ACCRUE_FN void operator()(const Row<float>& row) const {
    using Part = RowPart<float>;
    const std::int64_t member = row.number / band.queries;
    const std::int64_t item = band.heads.item + member * band.heads.item_step;
    const std::int64_t head = band.heads.head + member * band.heads.head_step;
    const std::int64_t query = band.first_query + row.number % band.queries;
    const std::int64_t mask_row =
        item * mask_strides[0] + head * mask_strides[1] + query * mask_strides[2];
    const auto scores_of = [&](Part part) {
      const auto [key, count, stride] = part.columns;
      const Pack<float> products = part.of(scores);
      const Pack<float> added =
          load<float>(mask, {mask_row + key * mask_strides[3], count, mask_strides[3]});
      const std::int64_t seen = params.causal ? query + 1 - key : count;
      return pack_of<float>([&](int i) {
        const float bias = !mask || mask.dtype != kBool ? added[i] : added[i] != 0 ? 0 : -INFINITY;
        return i < seen ? products[i] + bias : -INFINITY;
      });
    };
    const auto kept = [&](Part part) {
      const std::int64_t first = ((item * heads + head) * queries + query) * keys;
      const std::uint64_t bits =
          dropout.kept(part.columns.count, [&](int i) { return first + part.columns.first + i; });
      return pack_of<float>([&](int i) { return (bits >> i & 1) != 0 ? dropout.factor : 0; });
    };

    const std::int64_t slot = (item * heads + head) * 2 * queries + query;
    float peak = grads ? statistics.load<float>(slot) : row.greatest(-FLT_MAX, scores_of);
    const auto powers = [&](Part part) {
      return each([&](float score) { return exp(score - peak); }, scores_of(part));
    };
    const float sum = grads ? 0 : row.sum(powers);
    const float inverse = grads ? statistics.load<float>(slot + queries) : sum == 0 ? 0 : 1 / sum;
    if (!grads && row.leads()) {
      statistics.store(slot, peak);
      statistics.store(slot + queries, inverse);
    }

    const float mean = !grads ? 0 : row.sum([&](Part part) {
      return each([&](float power, float factor, float g) { return power * inverse * factor * g; },
                  powers(part), kept(part), part.of(grads));
    });
    row.for_each([&](Part part) {
      const Pack<float> p = each([&](float power) { return power * inverse; }, powers(part));
      const Pack<float> factors = kept(part);
      part.write(weights, each([](float a, float b) { return a * b; }, p, factors));
      if (!grads) return;
      const auto slope = [&](float a, float g, float factor) { return a * (g * factor - mean); };
      part.write(slopes, each(slope, p, part.of(grads), factors));
    });
  }

  Elements scores, weights;
  Elements grads{}, slopes{};  ///< Of the weights and of the scores. Null in forward.
  Elements statistics, mask;
  std::int64_t mask_strides[4] = {};
  std::int64_t heads, queries, keys;
  AttentionParams params;
  Dropout dropout;
  Band band;
};

class Bands {
 public:
  Bands(const Call& call, const Operand& statistics, bool is_backward, Context& context)
      : q(call.reads[0]), k(call.reads[1]), v(call.reads[2]), context_(context) {
    weigh.statistics = statistics;
    weigh.mask = call.reads[3];
    if (weigh.mask) std::copy_n(call.reads[3].strides, 4, weigh.mask_strides);
    weigh.heads = q.sizes[1];
    weigh.queries = q.sizes[2];
    weigh.keys = k.sizes[2];
    weigh.params = call.params.as<AttentionParams>();
    weigh.dropout = Dropout(weigh.params.dropout);

    const std::int64_t count = by_items() ? q.sizes[0] : k.sizes[1];
    band_queries_ = std::clamp<std::int64_t>(kBandScores / count / weigh.keys, 1, weigh.queries);
    const auto buffer = [&](ScalarType type) {
      return Elements(context.scratch(count * band_queries_ * weigh.keys * elementSize(type)),
                      type);
    };
    weigh.scores = buffer(kFloat32);
    weigh.weights = q.dtype == kFloat32 ? weigh.scores : buffer(q.dtype);
    if (!is_backward) return;
    weigh.grads = buffer(kFloat32);
    weigh.slopes = q.dtype == kFloat32 ? weigh.grads : buffer(q.dtype);
  }

  /// Calls visit() for each band, once it has its scores. A band's heads share no key head.
  template <class Visit>
  void for_each(const Visit& visit) {
    const std::int64_t batch = q.sizes[0];
    const std::int64_t key_heads = k.sizes[1];
    for (std::int64_t i = 0; i < (by_items() ? key_heads : batch) * group(); ++i) {
      const Heads heads = by_items() ? Heads{0, i, 1, 0, batch}
                                     : Heads{i / group(), i % group(), 0, group(), key_heads};
      for (std::int64_t first = 0; first < weigh.queries; first += band_queries_) {
        const std::int64_t end = std::min(first + band_queries_, weigh.queries);
        weigh.band = {heads, first, end - first,
                      weigh.params.causal ? std::min(end, weigh.keys) : weigh.keys};
        multiply(of_scores(weigh.scores), of_queries(q), of_keys(k).t(), {weigh.params.scale});
        visit();
      }
    }
  }

  Matrix of_queries(const Operand& x) const {
    return rows_of(x, weigh.band.heads, weigh.band.first_query, weigh.band.queries);
  }
  Matrix of_keys(const Operand& x) const {
    Heads heads = weigh.band.heads;
    heads.head /= group();
    heads.head_step /= group();
    return rows_of(x, heads, 0, weigh.band.keys);
  }
  Matrix of_scores(Elements memory) const {
    const Band& band = weigh.band;
    return {memory.data,
            memory.dtype,
            {band.heads.count, band.queries, band.keys},
            {band.queries * band.keys, band.keys, 1}};
  }

  void multiply(const Matrix& c, const Matrix& a, const Matrix& b, GemmParams params = {}) const {
    params.invariant = weigh.params.invariant;
    const Operand writes[] = {c.operand()};
    const Operand reads[] = {a.operand(), b.operand(), {}};
    run(Op::Gemm, {writes, reads, params}, context_);
  }

  void run_weigh() const {
    for_rows_in<float>(weigh, weigh.band.heads.count * weigh.band.queries, weigh.band.keys,
                       context_);
  }

  const Operand &q, &k, &v;
  Weigh weigh{};

 private:
  std::int64_t group() const { return q.sizes[1] / k.sizes[1]; }
  /// Whether a band spans the batch, or else the key heads of one item.
  bool by_items() const { return q.sizes[0] > k.sizes[1] && !weigh.params.invariant; }

  Context& context_;
  std::int64_t band_queries_;
};

void attention(const Call& call, Context& context) {
  if (tensor_cores::attention(call, context)) return;
  Bands bands(call, call.writes[1], false, context);
  bands.for_each([&] {
    bands.run_weigh();
    bands.multiply(bands.of_queries(call.writes[0]), bands.of_scores(bands.weigh.weights),
                   bands.of_keys(bands.v));
  });
}

void attention_grad(const Call& call, Context& context) {
  if (tensor_cores::attention_grad(call, context)) return;
  const auto copy = [&](const Operand& to, const Operand& from) {
    run(Op::Copy, {{&to, 1}, {&from, 1}}, context);
  };
  std::int64_t strides[2][4];
  const auto zeroed_sums = [&](int which) {
    Operand sums = call.writes[1 + which];
    if (!sums.present()) return sums;
    if (sums.dtype != kFloat32) {
      std::exclusive_scan(std::reverse_iterator(sums.sizes + 4), std::reverse_iterator(sums.sizes),
                          std::rbegin(strides[which]), std::int64_t{1}, std::multiplies());
      sums.data = context.scratch_of<float>(sums.count);
      sums.strides = strides[which];
      sums.dtype = kFloat32;
    }
    copy(sums, constant_operand(0));
    return sums;
  };
  const Operand& dq = call.writes[0];
  const Operand dk = zeroed_sums(0);
  const Operand dv = zeroed_sums(1);

  Bands bands(call, call.reads[5], true, context);
  const Weigh& weigh = bands.weigh;
  bands.for_each([&] {
    const Matrix grad = bands.of_queries(call.reads[6]);
    const Matrix slopes = bands.of_scores(weigh.slopes);
    bands.multiply(bands.of_scores(weigh.grads), grad, bands.of_keys(bands.v).t());
    bands.run_weigh();
    if (dq.present()) {
      bands.multiply(bands.of_queries(dq), slopes, bands.of_keys(bands.k), {weigh.params.scale});
    }
    if (dk.present()) {
      bands.multiply(bands.of_keys(dk), slopes.t(), bands.of_queries(bands.q),
                     {.alpha = weigh.params.scale, .accumulate = true});
    }
    if (dv.present()) {
      bands.multiply(bands.of_keys(dv), bands.of_scores(weigh.weights).t(), grad,
                     {.accumulate = true});
    }
  });
  if (dk.data != call.writes[1].data) copy(call.writes[1], dk);
  if (dv.data != call.writes[2].data) copy(call.writes[2], dv);
}

}  // namespace

void add_attention(Launchers& table) {
  table[Op::Attention] = attention;
  table[Op::AttentionGrad] = attention_grad;
}

}  // namespace accrue::detail::kernel::cuda
