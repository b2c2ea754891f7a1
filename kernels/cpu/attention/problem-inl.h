// An attention call's sizes and operands, and the buffers in which a thread packs pieces of them.
#if defined(ACCRUE_KERNELS_CPU_ATTENTION_PROBLEM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_ATTENTION_PROBLEM_INL_H
#undef ACCRUE_KERNELS_CPU_ATTENTION_PROBLEM_INL_H
#else
#define ACCRUE_KERNELS_CPU_ATTENTION_PROBLEM_INL_H
#endif

#include "kernels/cpu/gemm/finish-inl.h"
#include "kernels/cpu/gemm/operands-inl.h"
#include "kernels/cpu/tasks.h"
#include "kernels/families/attention.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

inline constexpr Index kTileKeys = 96;
inline constexpr Index kTileQueries = 64;
inline constexpr Index kTileStride = spaced(kTileQueries);

struct Head {
  Index item;
  Index index;
};

/// Positions from `first` on. Those from `size` up to `padded` are packed as zeros.
struct Span : Padded {
  Index first;

  Index end() const { return first + size; }
};

/// The rows of one head, from `row` on.
inline Matrix rows_of(const Operand& x, Head head, Index row) {
  const Index offset = head.item * x.strides[0] + head.index * x.strides[1] + row * x.strides[2];
  return {element(x, offset), x.strides[2], x.strides[3], 0, x.dtype};
}

struct Problem {
  explicit Problem(const Call& call)
      : q(call.reads[0]),
        k(call.reads[1]),
        v(call.reads[2]),
        mask(call.reads[3]),
        params(call.params.as<AttentionParams>()),
        kernel(block_kernel(q.dtype)) {}

  bool has_pairs() const { return kernel.terms == 2; }

  /// At most `most` queries from `first` on, and before `end`.
  Span query_span(Index first, Index most, Index end) const {
    const Index size = std::min(most, end - first);
    return {{size, round_up(size, gemm::kColumnUnit * kernel.terms)}, first};
  }

  /// The keys of the tile that starts at `first`, without those that none of `seeing` may see.
  Span key_span(Index first, const Span& seeing) const {
    const Index size = std::min(kTileKeys, keys_seen_by(seeing) - first);
    return {{size, round_up(size, std::max({Index{4}, kernel.row_unit, kernel.k_unit()}))}, first};
  }

  Index keys_seen_by(const Span& seeing) const {
    return params.causal ? std::min(keys, seeing.end()) : keys;
  }

  /// How many queries are packed at a time. They stay in L2 while the keys pass.
  Index chunk(Index words) const {
    const Index fitting = words * kernel.terms / std::max(depth, width);
    return round_up(std::clamp<Index>(fitting, 1, std::min<Index>(queries, 512)), kTileQueries);
  }

  /// As many as the work can keep busy.
  Index threads() const {
    const double products = static_cast<double>(batch * heads * queries) *
                            static_cast<double>(keys) * static_cast<double>(depth + width);
    return static_cast<Index>(std::clamp<double>(products / 0x1p17, 1, thread_count()));
  }

  /// The greatest scores of a head. The inverse sums follow them.
  float* peaks(const Operand& statistics, Head head) const {
    return static_cast<float*>(statistics.data) + (head.item * heads + head.index) * 2 * queries;
  }

  Operand q, k, v, mask;
  AttentionParams params;
  const BlockKernel& kernel;
  Index batch = q.sizes[0], heads = q.sizes[1], queries = q.sizes[2], depth = q.sizes[3];
  Index key_heads = k.sizes[1], keys = k.sizes[2], width = v.sizes[3];
  Index group = heads / key_heads;
};

/// Hands out the parts of a thread's scratch. Without memory, it only adds up their sizes.
class Room {
 public:
  explicit Room(Word* memory = nullptr) : memory_(memory) {}

  Index used() const { return used_; }
  Word* take(Index words) {
    used_ += spaced(words);
    return memory_ ? memory_ + used_ - spaced(words) : nullptr;
  }
  Panels take(Index rows, Index stride) { return {take(rows * stride), stride}; }

 private:
  Word* memory_;
  Index used_ = 0;
};

/// The words of scratch that a Worker(arguments..., room) takes.
template <class Worker, class... Arguments>
Index room_for(const Arguments&... arguments) {
  Room room;
  [[maybe_unused]] const Worker unused(arguments..., room);
  return room.used();
}

/// A tile's keys, or their values, as the left operand of a product over `length` features.
class KeyRows {
 public:
  KeyRows(const BlockKernel& kernel, Index length, Room& room)
      : kernel_(kernel), length_(length), buffer_{nullptr, spaced(steps())} {
    buffer_.data = room.take(kTileKeys * buffer_.stride);
  }

  Index steps() const { return kernel_.steps(length_); }
  LeftOperand operand() const { return buffer_; }
  void load(const Matrix& rows, Padded keys) const {
    pack_left(kernel_, rows, keys, length_, steps(), buffer_);
  }

 private:
  const BlockKernel& kernel_;
  Index length_;
  LeftBuffer buffer_;
};

/// The same transposed, as the left operand of a product over the keys.
class KeyColumns {
 public:
  KeyColumns(const BlockKernel& kernel, Index length, Room& room)
      : kernel_(kernel),
        features_{length, round_up(length, kernel.row_unit)},
        buffer_{room.take(features_.padded * spaced(kTileKeys)), spaced(kTileKeys)} {}

  Index rows() const { return features_.padded; }
  void load(const Matrix& rows, Padded keys) const {
    pack_left(kernel_, rows.transposed(), features_, keys.size, keys.padded / kernel_.terms,
              buffer_);
  }
  /// sums[feature, query] += this @ tile.
  void add_product(const Panels& tile, Padded keys, Padded queries, float* sums) const {
    kernel_.multiply({.a = buffer_,
                      .b = {tile.data, tile.row_stride, kernel_.panel},
                      .start = sums,
                      .start_stride = kTileQueries,
                      .c = sums,
                      .c_stride = kTileQueries,
                      .rows = features_.padded,
                      .columns = queries.padded,
                      .steps = keys.padded / kernel_.terms,
                      .adds_last = true});
  }

 private:
  const BlockKernel& kernel_;
  Padded features_;
  LeftBuffer buffer_;
};

/// A chunk's queries, or their gradients, transposed: the right operand of a product over features.
class QueryColumns {
 public:
  QueryColumns(const BlockKernel& kernel, Index length, Index chunk, Room& room)
      : kernel_(kernel),
        length_(length),
        steps_(kernel.steps(length)),
        data_(room.take(steps_ * chunk)) {}

  void load(const Matrix& rows, Padded queries) const {
    pack_right(kernel_, rows.transposed(), length_, steps_, queries, operand(0));
  }
  /// tile[key, query] = left @ this, for the queries that start `offset` into the chunk.
  void multiply(const KeyRows& left, Padded keys, Index offset, Padded queries,
                const Panels& tile) const {
    kernel_.multiply({.a = left.operand(),
                      .b = operand(offset),
                      .c = tile.data,
                      .c_stride = tile.row_stride,
                      .rows = keys.padded,
                      .columns = queries.padded,
                      .steps = steps_});
  }

 private:
  RightOperand operand(Index offset) const {
    return right_operand(kernel_, data_ + offset * steps_, steps_);
  }

  const BlockKernel& kernel_;
  Index length_;
  Index steps_;
  Word* data_;
};

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
