// One tile of attention's scores, with its share of the mask and of dropout.
#if defined(ACCRUE_KERNELS_CPU_ATTENTION_SCORES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_ATTENTION_SCORES_INL_H
#undef ACCRUE_KERNELS_CPU_ATTENTION_SCORES_INL_H
#else
#define ACCRUE_KERNELS_CPU_ATTENTION_SCORES_INL_H
#endif

#include "kernels/cpu/attention/problem-inl.h"
#include "kernels/cpu/fold-inl.h"
#include "kernels/cpu/math-inl.h"
#include "kernels/functors/generators.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

/// exp(score - peak). One below 1e-26 counts as 0, which keeps products with it from being
/// subnormal, and so slow.
template <bool kPairs>
HWY_INLINE Floats relative_weight(Floats score, Floats peak) {
  return exp_of_negative</*kRough=*/kPairs>(score - peak, -60);
}

/// Rounds two vectors to bfloat16, ties away from zero, and makes a word of each pair of lanes.
HWY_INLINE Floats pair_of(Floats low, Floats high) {
  const hn::RebindToUnsigned<Floats::Tag> words;
  const auto half = hn::Set(words, 0x8000);
  const auto first = hn::ShiftRight<16>(hn::Add(hn::BitCast(words, low.raw), half));
  const auto second = hn::Add(hn::BitCast(words, high.raw), half);
  return hn::BitCast(Floats::Tag(), hn::OrAnd(first, second, hn::Set(words, 0xFFFF0000)));
}

class ScoreTile {
 public:
  ScoreTile(const Problem& problem, Index chunk, Room& room)
      : values(room.take(kTileKeys, kTileStride)),
        kept(problem.params.dropout.probability > 0 ? room.take(kTileKeys * kTileStride) : nullptr),
        p_(problem),
        queries_(problem.kernel, problem.depth, chunk, room),
        keys_(problem.kernel, problem.depth, room),
        mask_rows_(room.take(problem.mask.present() ? kTileQueries : 0, spaced(kTileKeys))),
        mask_(room.take(problem.mask.present() ? kTileKeys : 0, kTileStride)) {}

  void load_queries(Head head, const Span& chunk) {
    head_ = head;
    first_query_ = chunk.first;
    queries_.load(rows_of(p_.q, head, chunk.first), chunk);
  }
  void load_keys(Head key_head, const Span& keys) const {
    keys_.load(rows_of(p_.k, key_head, keys.first), keys);
  }

  /// For some of those that were loaded. Returns false, and computes nothing, if all are masked.
  bool compute(const Span& keys, const Span& queries) {
    if (keys.size <= 0 || (p_.mask.present() && !load_mask(keys, queries))) return false;
    queries_.multiply(keys_, keys, queries.first - first_query_, queries, values);
    scale = static_cast<float>(p_.params.scale);
    const bool on_diagonal = p_.params.causal && keys.end() - 1 > queries.first;
    if (p_.mask.present() || on_diagonal || keys.size < keys.padded) hide(keys, queries);
    if (kept) draw_dropout(keys, queries);
    return true;
  }

  const Panels values;  ///< A score is one of these times `scale`. Padding keys have -infinity.
  float scale = 1;
  float* const kept;  ///< Dropout's factors, laid out as `values`. Null without dropout.

 private:
  static constexpr float kHidden = -std::numeric_limits<float>::infinity();

  bool load_mask(const Span& keys, const Span& queries) const {
    const Matrix from = rows_of(p_.mask, head_, queries.first).from(0, keys.first);
    const bool is_one_row = from.row_stride == 0;
    const bool is_bool = from.dtype == kBool;
    bool shows = false;
    for (Index r = 0; r < (is_one_row ? 1 : queries.size); ++r) {
      float* const row = mask_rows_.data + r * mask_rows_.row_stride;
      converter(kFloat32, from.dtype)(row, 1, from.from(r, 0).data, from.column_stride, keys.size);
      for_each_vector<float>(keys.size, [&](Index i, auto n) HWY_ATTR {
        Floats added = load(row + i, n);
        if (is_bool) added = select(added == Floats(0), Floats(kHidden), Floats(0));
        shows |= any(!(keep_first(added, n, Floats(kHidden)) == Floats(kHidden)));
        store(added, row + i);
      });
    }
    if (!shows) return false;
    if (!is_one_row)
      pack({mask_rows_.data, 1, mask_rows_.row_stride}, keys.size, queries.size, mask_);
    for (Index j = 0; j < keys.size; ++j) {
      float* const row = mask_.data + j * kTileStride;
      std::fill(row + (is_one_row ? 0 : queries.size), row + queries.padded, mask_rows_.data[j]);
    }
    return true;
  }

  /// Applies the scale and both masks.
  void hide(const Span& keys, const Span& queries) {
    const Floats factor(std::exchange(scale, 1));
    const Floats lanes = hn::Iota(Floats::Tag(), 0);
    const bool has_mask = p_.mask.present();
    const Index columns = queries.padded;
    for (Index j = 0; j < keys.padded; ++j) {
      float* const row = values.data + j * kTileStride;
      const float* const added = mask_.data + (has_mask ? j * kTileStride : 0);
      const Index first_seeing = j >= keys.size     ? columns
                                 : p_.params.causal ? keys.first + j - queries.first
                                                    : 0;
      for (Index i = 0; i < columns; i += kLanes) {
        Floats score = load(row + i) * factor;
        if (has_mask) score = score + load(added + i);
        store(select(lanes < Floats(first_seeing - i), Floats(kHidden), score), row + i);
      }
    }
  }

  void draw_dropout(const Span& keys, const Span& queries) const {
    const generators::DropoutMask draw(p_.params.dropout);
    std::fill_n(kept, keys.padded * kTileStride, 0.0F);
    const Index first_row = (head_.item * p_.heads + head_.index) * p_.queries + queries.first;
    for (Index i = 0; i < queries.size; ++i) {
      double factors[generators::DropoutMask::kGroup];
      for (Index j = 0; j < keys.size; ++j) {
        const auto position = static_cast<std::size_t>((first_row + i) * p_.keys + keys.first + j);
        const std::size_t which = position % std::size(factors);
        if (j == 0 || which == 0) draw(position / std::size(factors), factors);
        kept[j * kTileStride + i] = static_cast<float>(factors[which]);
      }
    }
  }

  const Problem& p_;
  const QueryColumns queries_;
  const KeyRows keys_;
  const Panels mask_rows_;  // [query, key]
  const Panels mask_;
  Head head_{};
  Index first_query_ = 0;
};

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
