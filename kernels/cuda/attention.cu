// Attention on cuBLAS. A band of queries at a time gets its scores against all the keys that it
// sees, so memory is linear in the length. Backward computes each band's scores again.
#include <cfloat>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/matrix.h"
#include "kernels/cuda/rows.cuh"
#include "kernels/families/attention.h"
#include "kernels/families/gemm.h"
#include "kernels/functors/generators.h"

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
  template <int kBlock>
  ACCRUE_FN void operator()(const Row<float, kBlock>& row) const {
    const std::int64_t member = row.number / band.queries;
    const std::int64_t item = band.heads.item + member * band.heads.item_step;
    const std::int64_t head = band.heads.head + member * band.heads.head_step;
    const std::int64_t query = band.first_query + row.number % band.queries;
    const std::int64_t mask_row =
        item * mask_strides[0] + head * mask_strides[1] + query * mask_strides[2];
    const auto score = [&](std::int64_t at, std::int64_t key) {
      if (params.causal && key > query) return -INFINITY;
      const float product = scores.load<float>(at);
      if (!mask) return product;
      const float added = mask.load<float>(mask_row + key * mask_strides[3]);
      return product + (mask.dtype != kBool ? added : added != 0 ? 0 : -INFINITY);
    };
    const auto kept = [&](std::int64_t key) {
      if (params.dropout.probability == 0) return 1.0F;
      const std::int64_t position = ((item * heads + head) * queries + query) * keys + key;
      const random::Block bits = generators::block_at(params.dropout.ticket, position / 4);
      // An index that is not a constant would put the block in local memory.
      const std::uint64_t pair = (position & 2) != 0 ? bits.pair(1) : bits.pair(0);
      const auto word = static_cast<std::uint32_t>(pair >> (position & 1) * 32);
      return random::happens({{word}}, 0, params.dropout.probability) ? 0 : kept_factor;
    };

    const std::int64_t slot = (item * heads + head) * 2 * queries + query;
    float peak, inverse;
    if (grads) {
      peak = statistics.load<float>(slot);
      inverse = statistics.load<float>(slot + queries);
    } else {
      peak = row.fold(-FLT_MAX, score, [](float a, float b) { return fmax(a, b); });
      const float sum =
          row.sum([&](std::int64_t at, std::int64_t key) { return exp(score(at, key) - peak); });
      inverse = sum == 0 ? 0 : 1 / sum;
      if (threadIdx.x == 0) {
        statistics.store(slot, peak);
        statistics.store(slot + queries, inverse);
      }
    }

    const auto probability = [&](std::int64_t at, std::int64_t key) {
      return exp(score(at, key) - peak) * inverse;
    };
    const float mean = !grads ? 0 : row.sum([&](std::int64_t at, std::int64_t key) {
      return probability(at, key) * kept(key) * grads.load<float>(at);
    });
    row.for_each([&](std::int64_t at, std::int64_t key) {
      const float each = probability(at, key);
      const float factor = kept(key);
      weights.store(at, each * factor);
      if (grads) slopes.store(at, each * (grads.load<float>(at) * factor - mean));
    });
  }

  Elements scores, weights;
  Elements grads{}, slopes{};  ///< Of the weights and of the scores. Null in forward.
  Elements statistics, mask;
  std::int64_t mask_strides[4] = {};
  std::int64_t heads, queries, keys;
  AttentionParams params;
  float kept_factor;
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
    weigh.kept_factor =
        static_cast<float>(generators::DropoutMask(weigh.params.dropout).choices[0]);

    const std::int64_t count = std::max(q.sizes[0], k.sizes[1]);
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
    for (std::int64_t i = 0; i < std::min(batch, key_heads) * group(); ++i) {
      const Heads heads = batch > key_heads
                              ? Heads{0, i, 1, 0, batch}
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

  void multiply(const Matrix& c, const Matrix& a, const Matrix& b,
                const GemmParams& params = {}) const {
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

  Context& context_;
  std::int64_t band_queries_;
};

void attention(const Call& call, Context& context) {
  Bands bands(call, call.writes[1], false, context);
  bands.for_each([&] {
    bands.run_weigh();
    bands.multiply(bands.of_queries(call.writes[0]), bands.of_scores(bands.weigh.weights),
                   bands.of_keys(bands.v));
  });
}

void attention_grad(const Call& call, Context& context) {
  const auto copy = [&](const Operand& to, const Operand& from) {
    run(Op::Copy, {{&to, 1}, {&from, 1}}, context);
  };
  // An output has no gaps, so a float32 copy of it can have its strides.
  const auto zeroed_sums = [&](Operand sums) {
    if (!sums.present()) return sums;
    if (sums.dtype != kFloat32) sums.data = context.scratch_of<float>(sums.count);
    sums.dtype = kFloat32;
    copy(sums, constant_operand(0));
    return sums;
  };
  const Operand& dq = call.writes[0];
  const Operand dk = zeroed_sums(call.writes[1]);
  const Operand dv = zeroed_sums(call.writes[2]);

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
