// Attention whose scores never leave the registers, after Dao's FlashAttention-2.
//
// A block owns some rows of one head, and streams the other side past them a tile at a time.
// Forward owns queries, and keeps a running softmax. Backward is two kernels that each compute the
// scores again: one owns queries and gives their gradient, and the other owns keys and gives those
// of keys and values. That is 7 products where a single kernel needs 5, but no two blocks add to
// one sum, so there are no atomics and the bits repeat.
#include <cfloat>

#include "kernels/cuda/dropout.cuh"
#include "kernels/cuda/tensor_cores/tiles.cuh"
#include "kernels/families/attention.h"

namespace accrue::detail::kernel::cuda {
namespace tensor_cores {
namespace {

/// What a kernel is built for. Masks and dropout take registers, so most calls get a plain kernel
/// without them.
template <class Element, int depth, bool plain>
struct Variant {
  using Half = Element;
  static constexpr bool kPlain = plain;
  static constexpr int kDepth = depth;            ///< Heads are padded to this size.
  static constexpr int kStreamed = 4096 / depth;  ///< The rows in a streamed tile.
  static constexpr int kForwardRows = plain ? 128 : 64;
  /// How many blocks of a backward kernel are to share a multiprocessor's registers.
  static constexpr int kBackwardBlocks = plain && depth == 64 ? 3 : 1;

  template <int kRows>
  using Owned = Tile<Half, kRows, depth>;
  using Streamed = Tile<Half, kStreamed, depth>;
};

constexpr int kBackwardRows = 64;

/// An operand of four dimensions.
struct Heads {
  Heads() = default;
  Heads(const Operand& x) {
    if (!x.present()) return;
    rows = {static_cast<unsigned short*>(x.data), x.strides[2], static_cast<int>(x.sizes[2]),
            static_cast<int>(x.sizes[3])};
    item_stride = x.strides[0];
    head_stride = x.strides[1];
  }

  ACCRUE_FN Rows of(int item, int head) const {
    return {rows.data + item * item_stride + head * head_stride, rows.stride, rows.count,
            rows.length};
  }

  Rows rows{};  ///< Of the first head. There are none if the operand is absent.
  std::int64_t item_stride = 0, head_stride = 0;
};

/// A warp's scores in one turn.
struct Place {
  int item, head;
  int first_query, first_key;
};

struct Problem {
  Problem(const Call& call, const Operand& saved)
      : q(call.reads[0]),
        k(call.reads[1]),
        v(call.reads[2]),
        mask(call.reads[3]),
        statistics(static_cast<float*>(saved.data)),
        heads(static_cast<int>(call.reads[0].sizes[1])),
        group(heads / static_cast<int>(call.reads[1].sizes[1])) {
    const auto params = call.params.as<AttentionParams>();
    if (mask) std::copy_n(call.reads[3].strides, 4, mask_strides);
    scale = static_cast<float>(params.scale);
    unit = mask ? 1 : scale;
    causal = params.causal;
    dropout = Dropout(params.dropout);
  }

  ACCRUE_FN int queries() const { return q.rows.count; }
  ACCRUE_FN int keys() const { return k.rows.count; }
  /// The place of a head's first query among all queries.
  ACCRUE_FN std::int64_t slot(int item, int head) const {
    return (std::int64_t{item} * heads + head) * queries();
  }
  /// The tiles of keys that the queries before `end` see.
  ACCRUE_FN int key_tiles(int end, int tile) const {
    return ((causal ? min(keys(), end) : keys()) + tile - 1) / tile;
  }

  /// Makes scores of products, in `unit`s. With kByKey, their rows are keys.
  template <class V, bool kByKey, int kRows, int kColumns>
  ACCRUE_FN void finish_scores(Sums<kRows, kColumns>& scores, Place at) const {
    const auto query = [&](int i, int j) {
      return at.first_query + (kByKey ? scores.column(j) : scores.row(i));
    };
    const auto key = [&](int i, int j) {
      return at.first_key + (kByKey ? scores.row(i) : scores.column(j));
    };
    const auto add_mask = [&]<class T>(const T* values, const auto& bias_of) {
      values += at.item * mask_strides[0] + at.head * mask_strides[1];
      scores.for_each([&](float& x, int i, int j) {
        x = fma(x, scale,
                bias_of(values[min(query(i, j), queries() - 1) * mask_strides[2] +
                               min(key(i, j), keys() - 1) * mask_strides[3]]));
      });
    };
    const bool is_masked = !V::kPlain && mask;
    if (is_masked && mask.dtype == kBool) {
      add_mask(static_cast<const std::uint8_t*>(mask.data),
               [](std::uint8_t x) { return x != 0 ? 0.0F : -INFINITY; });
    } else if (is_masked && mask.dtype == kFloat32) {
      add_mask(static_cast<const float*>(mask.data), [](float x) { return x; });
    } else if (is_masked) {
      add_mask(static_cast<const unsigned short*>(mask.data),
               [](unsigned short x) { return widen_from_pair<typename V::Half>(x, 0); });
    }

    const int end_key = at.first_key + (kByKey ? kRows : kColumns);
    const bool is_ragged = kByKey ? at.first_query + kColumns > queries() : end_key > keys();
    if (!is_ragged && !(causal && end_key - 1 > at.first_query)) return;
    scores.for_each([&](float& x, int i, int j) {
      const bool exists = kByKey ? query(i, j) < queries() : key(i, j) < keys();
      if (!exists || (causal && key(i, j) > query(i, j))) x = -INFINITY;
    });
  }

  /// Multiplies the elements that dropout keeps by `factor`, and makes the others zero.
  template <class V, bool kByKey, int kRows, int kColumns>
  ACCRUE_FN auto dropper(const Sums<kRows, kColumns>& like, Place at) const {
    constexpr int kOwnColumns = Sums<kRows, kColumns>::kOwnColumns;
    const std::uint64_t bits =
        V::kPlain ? 0 : dropout.kept(like.kOwnRows * kOwnColumns, [&](int n) {
          const int row = like.row(n / kOwnColumns), column = like.column(n % kOwnColumns);
          return (slot(at.item, at.head) + at.first_query + (kByKey ? column : row)) * keys() +
                 at.first_key + (kByKey ? row : column);
        });
    return [this, bits](Sums<kRows, kColumns>& sums, float factor) {
      if (V::kPlain || !dropout.is_on()) return;
      sums.for_each([&](float& x, int i, int j) {
        x = (bits >> (i * kOwnColumns + j) & 1) != 0 ? x * factor : 0;
      });
    };
  }

  ACCRUE_FN float probability(float score, float peak, float inverse) const {
    return power_of_2((score * unit - peak) * kLog2e) * inverse;
  }

  Heads q, k, v, o;
  Heads grad, dq, dk, dv;
  Elements mask;
  std::int64_t mask_strides[4] = {};
  float* statistics;
  /// For each query, the dot product of its result and that one's gradient.
  float* means = nullptr;
  int heads, group;
  float scale;
  float unit;  ///< Without a mask, scaling waits, to share a multiplication with the exponential.
  bool causal;
  Dropout dropout;
};

/// The rows that this block owns. Each head has `tiles` blocks.
ACCRUE_FN Place own_tile(int heads, int rows, int tile_rows, bool last_first) {
  const unsigned tiles = (rows + tile_rows - 1) / tile_rows;
  const unsigned head = blockIdx.x / tiles, tile = blockIdx.x % tiles;
  const auto first = static_cast<int>(last_first ? tiles - 1 - tile : tile) * tile_rows;
  return {static_cast<int>(head / heads), static_cast<int>(head % heads), first, first};
}

template <class V>
struct ForwardTiles {
  typename V::template Owned<V::kForwardRows> q;
  typename V::Streamed k[2], v[2];
};

template <class V>
__global__ void __launch_bounds__(kBlock, 1) attention_kernel(const __grid_constant__ Problem p) {
  constexpr int kRows = V::kForwardRows / kWarps;
  constexpr int kKeys = V::kStreamed;
  auto& tiles = shared_as<ForwardTiles<V>>();
  // The last queries see the most keys, so they start first.
  const Place own = own_tile(p.heads, p.queries(), V::kForwardRows, true);
  const Rows k = p.k.of(own.item, own.head / p.group), v = p.v.of(own.item, own.head / p.group);
  const int first_query = own.first_query + warp() * kRows;
  const float to_power = p.unit * kLog2e;

  Sums<kRows, V::kDepth> out;
  float peaks[kRows / 8], totals[kRows / 8] = {};
#pragma unroll
  for (float& peak : peaks) peak = -FLT_MAX;

  tiles.q.load(p.q.of(own.item, own.head).from(own.first_query));
  const auto load = [&](int t, int stage) {
    tiles.k[stage].load(k.from(t * kKeys));
    tiles.v[stage].load(v.from(t * kKeys));
  };
  in_two_stages(p.key_tiles(own.first_query + V::kForwardRows, kKeys), load, [&](int t, int stage) {
    const Place at{own.item, own.head, first_query, t * kKeys};
    if (first_query >= p.queries() || (p.causal && at.first_key >= first_query + kRows)) return;
    Sums<kRows, kKeys> scores;
    const auto drop = p.dropper<V, false>(scores, at);
    tiles.q.times_transposed(tiles.k[stage], scores);
    p.finish_scores<V, false>(scores, at);
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) {
      float peak = peaks[i];
      scores.for_row(i, [&](float x, int) { peak = fmax(peak, x); });
      peak = quad_max(peak);
      const float shrink = power_of_2((peaks[i] - peak) * to_power);
      peaks[i] = peak;
      totals[i] *= shrink;
      scores.for_row(i, [&](float& x, int) { totals[i] += x = power_of_2((x - peak) * to_power); });
      out.for_row(i, [&](float& x, int) { x *= shrink; });
    }
    drop(scores, 1);
    tiles.v[stage].add_product(scores, out);
  });

  float* const statistics = p.statistics + 2 * p.slot(own.item, own.head);
#pragma unroll
  for (int i = 0; i < kRows / 8; ++i) {
    const float total = quad_sum(totals[i]);
    const float inverse = total == 0 ? 0 : 1 / total;
    out.for_row(i, [&](float& x, int) { x *= inverse * p.dropout.factor; });
    if (const int query = first_query + out.row(i); query < p.queries() && lane() % 4 == 0) {
      statistics[query] = total == 0 ? -FLT_MAX : peaks[i] * p.unit;
      statistics[p.queries() + query] = inverse;
    }
  }
  tiles.q.store(out, p.o.of(own.item, own.head).from(own.first_query));
}

/// A quad's dot product of one row of each. Every thread of the warp calls it.
template <class Half>
ACCRUE_FN float dot_rows(const Rows& a, const Rows& b, int row) {
  float sum = 0;
  for (int index = lane() % 4; row < a.count && index * kChunk < a.length; index += 4) {
    const uint4 x = *a.chunk(row, index), y = *b.chunk(row, index);
    const unsigned xs[] = {x.x, x.y, x.z, x.w}, ys[] = {y.x, y.y, y.z, y.w};
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      sum = fma(widen_from_pair<Half>(xs[i / 2], i % 2), widen_from_pair<Half>(ys[i / 2], i % 2),
                sum);
    }
  }
  return quad_sum(sum);
}

template <class V>
struct QueryGradTiles {
  typename V::template Owned<kBackwardRows> q, grad;
  typename V::Streamed k[2], v[2];
};

/// It also leaves the means for the other kernel.
template <class V>
__global__ void __launch_bounds__(kBlock, V::kBackwardBlocks)
    query_grad_kernel(const __grid_constant__ Problem p) {
  constexpr int kRows = kBackwardRows / kWarps;
  constexpr int kKeys = V::kStreamed;
  auto& tiles = shared_as<QueryGradTiles<V>>();
  const Place own = own_tile(p.heads, p.queries(), kBackwardRows, true);
  const Rows k = p.k.of(own.item, own.head / p.group), v = p.v.of(own.item, own.head / p.group);
  const Rows grad = p.grad.of(own.item, own.head);
  const int first_query = own.first_query + warp() * kRows;
  const std::int64_t slot = p.slot(own.item, own.head);

  Sums<kRows, V::kDepth> out;
  float peaks[kRows / 8], inverses[kRows / 8], means[kRows / 8];
#pragma unroll
  for (int i = 0; i < kRows / 8; ++i) {
    const int query = first_query + out.row(i);
    const bool exists = query < p.queries();
    peaks[i] = exists ? p.statistics[2 * slot + query] : 0;
    inverses[i] = exists ? p.statistics[2 * slot + p.queries() + query] : 0;
    means[i] = dot_rows<typename V::Half>(p.o.of(own.item, own.head), grad, query);
    if (exists && lane() % 4 == 0) p.means[slot + query] = means[i];
  }
  if (p.dq.rows.count == 0) return;

  tiles.q.load(p.q.of(own.item, own.head).from(own.first_query));
  tiles.grad.load(grad.from(own.first_query));
  const auto load = [&](int t, int stage) {
    tiles.k[stage].load(k.from(t * kKeys));
    tiles.v[stage].load(v.from(t * kKeys));
  };
  in_two_stages(p.key_tiles(own.first_query + kBackwardRows, kKeys), load, [&](int t, int stage) {
    const Place at{own.item, own.head, first_query, t * kKeys};
    if (first_query >= p.queries() || (p.causal && at.first_key >= first_query + kRows)) return;
    Sums<kRows, kKeys> scores, slopes;
    const auto drop = p.dropper<V, false>(scores, at);
    tiles.q.times_transposed(tiles.k[stage], scores);
    p.finish_scores<V, false>(scores, at);
    tiles.grad.times_transposed(tiles.v[stage], slopes);
    drop(slopes, p.dropout.factor);
    slopes.for_each([&](float& x, int i, int j) {
      x = p.probability(scores(i, j), peaks[i], inverses[i]) * (x - means[i]);
    });
    tiles.k[stage].add_product(slopes, out);
  });
  out.for_each([&](float& x, int, int) { x *= p.scale; });
  tiles.q.store(out, p.dq.of(own.item, own.head).from(own.first_query));
}

template <class V>
struct KeyGradTiles {
  typename V::template Owned<kBackwardRows> k, v;
  typename V::Streamed q[2], grad[2];
  float peaks[2][V::kStreamed], inverses[2][V::kStreamed], means[2][V::kStreamed];
};

/// It goes through the queries of each head that shares its keys.
template <class V>
__global__ void __launch_bounds__(kBlock, V::kBackwardBlocks)
    key_grad_kernel(const __grid_constant__ Problem p) {
  constexpr int kRows = kBackwardRows / kWarps;
  constexpr int kQueries = V::kStreamed;
  auto& tiles = shared_as<KeyGradTiles<V>>();
  const Place own = own_tile(p.heads / p.group, p.keys(), kBackwardRows, false);
  const int first_key = own.first_key + warp() * kRows;
  const int first_seen = p.causal ? own.first_key : 0;
  const int per_head = max(p.queries() - first_seen + kQueries - 1, 0) / kQueries;
  const auto place = [&](int t) {
    return Place{own.item, own.head * p.group + t / per_head, first_seen + t % per_head * kQueries,
                 first_key};
  };

  Sums<kRows, V::kDepth> key_sums, value_sums;
  tiles.k.load(p.k.of(own.item, own.head).from(own.first_key));
  tiles.v.load(p.v.of(own.item, own.head).from(own.first_key));
  const auto load = [&](int t, int stage) {
    const Place at = place(t);
    tiles.q[stage].load(p.q.of(at.item, at.head).from(at.first_query));
    tiles.grad[stage].load(p.grad.of(at.item, at.head).from(at.first_query));
    if (threadIdx.x >= kQueries) return;
    const bool exists = at.first_query + static_cast<int>(threadIdx.x) < p.queries();
    const int query = exists ? at.first_query + threadIdx.x : 0;
    const std::int64_t slot = p.slot(at.item, at.head);
    const float* const peak = p.statistics + 2 * slot + query;
    start_copy(&tiles.peaks[stage][threadIdx.x], peak, exists);
    start_copy(&tiles.inverses[stage][threadIdx.x], peak + p.queries(), exists);
    start_copy(&tiles.means[stage][threadIdx.x], p.means + slot + query, exists);
  };
  in_two_stages(p.group * per_head, load, [&](int t, int stage) {
    const Place at = place(t);
    if (first_key >= p.keys() || (p.causal && first_key >= at.first_query + kQueries)) return;
    Sums<kRows, kQueries> weights, slopes;
    const auto drop = p.dropper<V, true>(weights, at);
    tiles.k.times_transposed(tiles.q[stage], weights);
    p.finish_scores<V, true>(weights, at);
    tiles.v.times_transposed(tiles.grad[stage], slopes);
    drop(slopes, p.dropout.factor);
    weights.for_each([&](float& x, int i, int j) {
      const int query = weights.column(j);
      x = p.probability(x, tiles.peaks[stage][query], tiles.inverses[stage][query]);
      slopes(i, j) = x * (slopes(i, j) - tiles.means[stage][query]);
    });
    drop(weights, 1);
    tiles.grad[stage].add_product(weights, value_sums);
    tiles.q[stage].add_product(slopes, key_sums);
  });
  key_sums.for_each([&](float& x, int, int) { x *= p.scale; });
  value_sums.for_each([&](float& x, int, int) { x *= p.dropout.factor; });
  tiles.k.store(key_sums, p.dk.of(own.item, own.head).from(own.first_key));
  tiles.v.store(value_sums, p.dv.of(own.item, own.head).from(own.first_key));
}

/// A block for each `tile` rows of each head.
template <class Tiles>
Grid grid_over(const Operand& x, int tile) {
  return {x.sizes[0] * x.sizes[1] * ceil_div(x.sizes[2], tile), kBlock, sizeof(Tiles)};
}

/// Calls visit(Variant()) and returns true, if the call suits.
template <class Visit>
bool with_variant(const Call& call, std::initializer_list<Operand> others, Context& context,
                  const Visit& visit) {
  const Operand &q = call.reads[0], &k = call.reads[1], &v = call.reads[2], &mask = call.reads[3];
  const std::int64_t depth = std::max(q.sizes[3], v.sizes[3]);
  const auto params = call.params.as<AttentionParams>();
  if (depth > 128 || !(params.scale > 1e-30 && params.scale < 1e30) || !is_chunked(q) ||
      !is_chunked(k) || !is_chunked(v) || !std::all_of(others.begin(), others.end(), is_chunked) ||
      (mask.present() && mask.dtype != kBool && mask.dtype != kFloat32 && mask.dtype != q.dtype)) {
    return false;
  }
  const bool plain = !mask.present() && params.dropout.probability == 0;
  return with_half_type(q.dtype, context, [&]<class Half>(Half) {
    if (depth <= 64)
      return plain ? visit(Variant<Half, 64, true>()) : visit(Variant<Half, 64, false>());
    plain ? visit(Variant<Half, 128, true>()) : visit(Variant<Half, 128, false>());
  });
}

}  // namespace

bool attention(const Call& call, Context& context) {
  return with_variant(call, {call.writes[0]}, context, [&]<class V>(V) {
    Problem p(call, call.writes[1]);
    p.o = call.writes[0];
    start(context, grid_over<ForwardTiles<V>>(call.reads[0], V::kForwardRows), attention_kernel<V>,
          p);
  });
}

bool attention_grad(const Call& call, Context& context) {
  const std::span<const Operand> in = call.reads, out = call.writes;
  const auto run = [&]<class V>(V) {
    Problem p(call, in[5]);
    p.o = in[4];
    p.grad = in[6];
    p.dq = out[0];
    p.dk = out[1];
    p.dv = out[2];
    p.means = context.scratch_of<float>(in[5].count / 2);
    start(context, grid_over<QueryGradTiles<V>>(in[0], kBackwardRows), query_grad_kernel<V>, p);
    if (!out[1].present() && !out[2].present()) return;
    start(context, grid_over<KeyGradTiles<V>>(in[1], kBackwardRows), key_grad_kernel<V>, p);
  };
  return with_variant(call, {in[4], in[6], out[0], out[1], out[2]}, context, run);
}

}  // namespace tensor_cores

int lowest_tensor_core_architecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

}  // namespace accrue::detail::kernel::cuda
