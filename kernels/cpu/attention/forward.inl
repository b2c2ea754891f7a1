// Attention's forward pass. A task is a chunk of one head's queries.
#include "kernels/cpu/attention/scores-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

/// What a tile's queries have gathered from the keys so far, relative to their greatest scores.
struct RunningSoftmax {
  float* peaks;
  float* totals;
  float* sums;  ///< [feature, query]
  Index features;

  /// Multiplies the sums of the vector of queries at `i`.
  HWY_INLINE void rescale(Index i, Floats factor) const {
    for (Index r = 0; r < features; ++r) {
      store(load(sums + r * kTileQueries + i) * factor, sums + r * kTileQueries + i);
    }
  }
};

/// Takes in a tile's scores, and leaves in their place its weights as a right operand.
template <bool kPairs>
void weigh(const ScoreTile& tile, Index keys, Index queries, const RunningSoftmax state) {
  const Floats scale(tile.scale);
  const float* const kept = tile.kept;
  for (Index i = 0; i < queries; i += kLanes) {
    float* const column = tile.values.data + i;
    const auto score = [=](Index j) HWY_ATTR { return load(column + j * kTileStride) * scale; };
    const Floats old_peak = load(state.peaks + i);
    Floats peak = old_peak;
    for (Index j = 0; j < keys; j += 4) {
      peak = max(peak, max(max(score(j), score(j + 1)), max(score(j + 2), score(j + 3))));
    }

    Floats total;
    for (Index j = 0; j < keys; j += 2) {
      Floats even = relative_weight<kPairs>(score(j), peak);
      Floats odd = relative_weight<kPairs>(score(j + 1), peak);
      total = total + (even + odd);
      if (kept) {
        even = even * load(kept + j * kTileStride + i);
        odd = odd * load(kept + (j + 1) * kTileStride + i);
      }
      if constexpr (kPairs) {
        store(pair_of(even, odd), column + j / 2 * kTileStride);
      } else {
        store(even, column + j * kTileStride);
        store(odd, column + (j + 1) * kTileStride);
      }
    }

    const Floats fading = relative_weight<false>(old_peak, peak);
    if (any(!(peak == old_peak))) state.rescale(i, fading);
    store(fma(load(state.totals + i), fading, total), state.totals + i);
    store(peak, state.peaks + i);
  }
}

class Forward {
 public:
  Forward(const Problem& problem, Index chunk, Room& room)
      : p_(problem),
        scores_(problem, chunk, room),
        values_(problem.kernel, problem.width, room),
        peaks_(room.take(chunk)),
        totals_(room.take(chunk)),
        sums_(room.take(chunk * values_.rows())),
        finish_room_(room.take(kFinishRoom)) {}

  void run(const Call& call, Head head, const Span& chunk) {
    scores_.load_queries(head, chunk);
    // Starting from a finite peak, a query that sees no key never meets infinity - infinity.
    std::fill_n(peaks_, chunk.padded, std::numeric_limits<float>::lowest());
    std::fill_n(totals_, chunk.padded, 0.0F);
    std::fill_n(sums_, round_up(chunk.padded, kTileQueries) * values_.rows(), 0.0F);

    const Head key_head{head.item, head.index / p_.group};
    for (Index first_key = 0; first_key < p_.keys_seen_by(chunk); first_key += kTileKeys) {
      const Span loaded = p_.key_span(first_key, chunk);
      scores_.load_keys(key_head, loaded);
      values_.load(rows_of(p_.v, key_head, first_key), loaded);
      for (Index i = 0; i < chunk.size; i += kTileQueries) {
        const Span queries = p_.query_span(chunk.first + i, kTileQueries, chunk.end());
        const Span keys = p_.key_span(first_key, queries);
        if (!scores_.compute(keys, queries)) continue;
        const RunningSoftmax state = state_at(i);
        (p_.has_pairs() ? weigh<true> : weigh<false>)(scores_, keys.padded, queries.padded, state);
        values_.add_product(scores_.values, keys, queries, state.sums);
      }
    }
    finish(call, head, chunk);
  }

 private:
  RunningSoftmax state_at(Index offset) const {
    return {peaks_ + offset, totals_ + offset, sums_ + offset * values_.rows(), p_.width};
  }

  void finish(const Call& call, Head head, const Span& chunk) const {
    for (Index offset = 0; offset < chunk.size; offset += kTileQueries) {
      const RunningSoftmax state = state_at(offset);
      const Index queries = std::min(kTileQueries, chunk.size - offset);
      for (Index i = 0; i < queries; i += kLanes) {
        const Floats total = load(state.totals + i);
        const Floats inverse = select(total == Floats(0), total, Floats(1) / total);
        store(inverse, state.totals + i);
        state.rescale(i, inverse);
      }
      write_sums(rows_of(call.writes[0], head, chunk.first + offset).transposed(), p_.width,
                 queries, {state.sums, kTileQueries}, finish_room_);
    }
    float* const statistics = p_.peaks(call.writes[1], head) + chunk.first;
    std::copy_n(peaks_, chunk.size, statistics);
    std::copy_n(totals_, chunk.size, statistics + p_.queries);
  }

  const Problem& p_;
  ScoreTile scores_;
  const KeyColumns values_;
  float* const peaks_;
  float* const totals_;
  float* const sums_;
  float* const finish_room_;
};

Status attention(const Call& call) noexcept {
  const Problem p(call);
  const Index threads = p.threads();
  const Index heads = p.batch * p.heads;
  Index chunk = p.chunk(32 << 10);
  while (threads > 1 && chunk > kTileQueries && heads * ceil_div(p.queries, chunk) < 4 * threads) {
    chunk = round_up(chunk / 2, kTileQueries);
  }
  const Index chunks = ceil_div(p.queries, chunk);
  return run_tasks<Word>(
      heads * chunks, threads, room_for<Forward>(p, chunk), [&](Index task, Word* memory) HWY_ATTR {
        // A head's keys stay in the caches from one task to the next. Its longest task is first.
        const Index head = task / chunks;
        const Span queries = p.query_span((chunks - 1 - task % chunks) * chunk, chunk, p.queries);
        const gemm::KernelScope scope(p.kernel);
        Room room(memory);
        Forward(p, chunk, room).run(call, {head / p.heads, head % p.heads}, queries);
      });
}

}  // namespace
}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
