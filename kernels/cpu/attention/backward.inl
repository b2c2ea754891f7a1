// Attention's backward pass.
//
// A task is normally a key head with all its queries. Where that would leave threads idle, the
// gradients of queries and of keys become tasks of their own, in pieces. Each then computes the
// scores for itself, which takes 7 products in place of 5, and gives the same bits.
#include "kernels/cpu/attention/scores-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

/// As a left operand of bfloat16, a tile pairs queries that are this far apart.
constexpr Index kPairDistance = 16;

/// What backward knows of each query, from a tile's first on.
struct QueryTerms {
  const float* peaks;
  const float* inverse_sums;
  const float* means;  ///< Of the probabilities' gradients, weighted by the probabilities.
};

/// Where a tile's results go. With floats, both forms of `slopes` are the same memory.
struct TileGradients {
  float* weights;      ///< The probabilities after dropout, as a left operand.
  float* left_slopes;  ///< The gradients of q @ k^T.
  float* right_slopes;
};

struct WeightAndSlope {
  Floats weight;
  Floats slope;
};

/// `grads` holds the gradients of the weights, and is laid out as the tile.
template <bool kPairs>
void differentiate(const ScoreTile& tile, const float* grads, Index keys, Index queries,
                   const QueryTerms terms, float product_scale, const TileGradients to) {
  const float* const values = tile.values.data;
  const float* const kept = tile.kept;
  const Floats scale(tile.scale);
  const Floats outer(product_scale);
  const auto at = [=](Index j, Index i) HWY_ATTR -> WeightAndSlope {
    const Index place = j * kTileStride + i;
    const Floats probability =
        relative_weight<kPairs>(load(values + place) * scale, load(terms.peaks + i)) *
        load(terms.inverse_sums + i);
    const Floats grad = kept ? load(grads + place) * load(kept + place) : load(grads + place);
    return {kept ? probability * load(kept + place) : probability,
            probability * (grad - load(terms.means + i)) * outer};
  };

  for (Index j = 0; j < keys; j += kPairs ? 2 : 1) {
    for (Index i = 0; i < queries / (kPairs ? 2 : 1); i += kLanes) {
      const Index word = j * kTileStride + i;
      if constexpr (kPairs) {
        const Index near = i + (i & -kPairDistance);
        const Index far = near + kPairDistance;
        const WeightAndSlope a = at(j, near), b = at(j, far);
        const WeightAndSlope c = at(j + 1, near), d = at(j + 1, far);
        store(pair_of(a.weight, b.weight), to.weights + word);
        store(pair_of(c.weight, d.weight), to.weights + word + kTileStride);
        store(pair_of(a.slope, b.slope), to.left_slopes + word);
        store(pair_of(c.slope, d.slope), to.left_slopes + word + kTileStride);
        store(pair_of(a.slope, c.slope), to.right_slopes + j / 2 * kTileStride + near);
        store(pair_of(b.slope, d.slope), to.right_slopes + j / 2 * kTileStride + far);
      } else {
        const WeightAndSlope each = at(j, i);
        store(each.weight, to.weights + word);
        store(each.slope, to.left_slopes + word);
      }
    }
  }
}

/// The gradient of some keys or values. It sums tiles times a chunk's queries or their gradients.
class KeySums {
 public:
  KeySums(const BlockKernel& kernel, Index length, Index chunk, Index keys, Room& room)
      : kernel_(kernel),
        features_{length, round_up(length, gemm::kColumnUnit)},
        tile_size_(right_size(kernel, kTileQueries / kernel.terms, length)),
        factors_(room.take(chunk / kTileQueries * tile_size_)),
        sums_(room.take(keys, features_.padded)) {}

  void clear(Index keys) const { std::fill_n(sums_.data, keys * features_.padded, 0.0F); }

  /// For the tile's queries that start `offset` into the chunk.
  void load(const Matrix& rows, Index offset, Padded queries) const {
    pack_right(kernel_, rows, queries.size, queries.padded / kernel_.terms, features_,
               factor(offset), kPairDistance);
  }

  void add_product(const float* tile, Index first_key, Padded keys, Index offset,
                   Padded queries) const {
    float* const sums = sums_.data + first_key * sums_.row_stride;
    kernel_.multiply({.a = LeftBuffer{const_cast<float*>(tile), kTileStride},
                      .b = factor(offset),
                      .start = sums,
                      .start_stride = sums_.row_stride,
                      .c = sums,
                      .c_stride = sums_.row_stride,
                      .rows = keys.padded,
                      .columns = features_.padded,
                      .steps = queries.padded / kernel_.terms,
                      .adds_last = true});
  }

  void write(const Matrix& rows, Index keys, float* room) const {
    write_sums(rows, keys, features_.size, sums_, room);
  }

 private:
  RightOperand factor(Index offset) const {
    return right_operand(kernel_, factors_ + offset / kTileQueries * tile_size_,
                         kTileQueries / kernel_.terms);
  }

  const BlockKernel& kernel_;
  Padded features_;
  Index tile_size_;
  Word* factors_;
  Panels sums_;
};

struct Range {
  Index first, end;
};

/// Tiles of one key head. For each gradient that it gives, it spans the other side whole.
struct Task {
  Head key_head;
  Range heads, queries, keys;
  bool gives_queries, gives_keys;
};

class Backward {
 public:
  Backward(const Problem& problem, const Call& call, Index most_keys, Room& room)
      : p_(problem),
        call_(call),
        chunk_(chunk_of(problem)),
        scores_(problem, chunk_, room),
        values_(p_.kernel, p_.width, room),
        keys_(p_.kernel, p_.depth, room),
        output_grads_(p_.kernel, p_.width, chunk_, room),
        weight_grads_(room.take(kTileKeys, kTileStride)),
        results_{scores_.values.data, weight_grads_.data,
                 p_.has_pairs() ? room.take(kTileKeys / 2 * kTileStride) : weight_grads_.data},
        terms_(room.take(3, chunk_)),
        query_sums_(room.take(chunk_ * keys_.rows())),
        key_sums_(p_.kernel, p_.depth, chunk_, most_keys, room),
        value_sums_(p_.kernel, p_.width, chunk_, most_keys, room),
        spare_(room.take(std::max(kFinishRoom, 2 * p_.width))) {}

  static Index chunk_of(const Problem& problem) { return problem.chunk(16 << 10); }

  void run(const Task& task) {
    const Index keys = task.keys.end - task.keys.first;
    if (task.gives_keys) {
      key_sums_.clear(round_up(keys, kTileKeys));
      value_sums_.clear(round_up(keys, kTileKeys));
    }
    for (Index head = task.heads.first; head < task.heads.end; ++head) {
      for (Index first = task.queries.first; first < task.queries.end; first += chunk_) {
        const Span chunk = p_.query_span(first, chunk_, task.queries.end);
        if (task.keys.first < p_.keys_seen_by(chunk))
          sweep(task, {task.key_head.item, head}, chunk);
      }
    }
    const auto write = [&](const KeySums& sums, const Operand& out) {
      if (!task.gives_keys || !out.present()) return;
      sums.write(rows_of(out, task.key_head, task.keys.first), keys, spare_);
    };
    write(key_sums_, call_.writes[1]);
    write(value_sums_, call_.writes[2]);
  }

 private:
  const Operand& output_grad() const { return call_.reads[6]; }
  float* query_sums(Index offset) const { return query_sums_ + offset * keys_.rows(); }
  Span tile_of(const Span& chunk, Index offset) const {
    return p_.query_span(chunk.first + offset, kTileQueries, chunk.end());
  }

  /// Passes the task's keys over a chunk of queries.
  void sweep(const Task& task, Head head, const Span& chunk) {
    load_chunk(task, head, chunk);
    const Index end = std::min(task.keys.end, p_.keys_seen_by(chunk));
    for (Index first_key = task.keys.first; first_key < end; first_key += kTileKeys) {
      const Span loaded = p_.key_span(first_key, chunk);
      scores_.load_keys(task.key_head, loaded);
      values_.load(rows_of(p_.v, task.key_head, first_key), loaded);
      if (task.gives_queries) keys_.load(rows_of(p_.k, task.key_head, first_key), loaded);
      for (Index i = 0; i < chunk.size; i += kTileQueries) {
        const Span queries = tile_of(chunk, i);
        const Span keys = p_.key_span(first_key, queries);
        if (scores_.compute(keys, queries)) add_tile(task, keys, i, queries);
      }
    }
    for (Index i = 0; task.gives_queries && i < chunk.size; i += kTileQueries) {
      write_sums(rows_of(call_.writes[0], head, chunk.first + i).transposed(), p_.depth,
                 tile_of(chunk, i).size, {query_sums(i), kTileQueries}, spare_);
    }
  }

  void load_chunk(const Task& task, Head head, const Span& chunk) {
    const Matrix grads = rows_of(output_grad(), head, chunk.first);
    scores_.load_queries(head, chunk);
    output_grads_.load(grads, chunk);
    for (Index i = 0; task.gives_keys && i < chunk.size; i += kTileQueries) {
      key_sums_.load(rows_of(p_.q, head, chunk.first + i), i, tile_of(chunk, i));
      value_sums_.load(grads.from(i, 0), i, tile_of(chunk, i));
    }
    std::fill_n(query_sums_, round_up(chunk.size, kTileQueries) * keys_.rows(), 0.0F);

    // An infinite peak gives a padding query no weight.
    std::fill_n(terms_.data, chunk_, std::numeric_limits<float>::infinity());
    std::fill_n(terms_.data + chunk_, 2 * chunk_, 0.0F);
    const float* const statistics = p_.peaks(call_.reads[5], head) + chunk.first;
    std::copy_n(statistics, chunk.size, terms_.data);
    std::copy_n(statistics + p_.queries, chunk.size, terms_.data + chunk_);
    const Matrix outputs = rows_of(call_.reads[4], head, chunk.first);
    for (Index r = 0; r < chunk.size; ++r) {
      const float* const grad = read_row(grads.from(r, 0), p_.width, spare_);
      const float* const output = read_row(outputs.from(r, 0), p_.width, spare_ + p_.width);
      terms_.data[2 * chunk_ + r] = short_sum<float>(p_.width, [=](Index i, auto n) HWY_ATTR {
        return load(grad + i, n) * load(output + i, n);
      });
    }
  }

  void add_tile(const Task& task, const Span& keys, Index offset, const Span& queries) const {
    output_grads_.multiply(values_, keys, offset, queries, weight_grads_);
    const float* const terms = terms_.data + offset;
    (p_.has_pairs() ? differentiate<true>
                    : differentiate<false>)(scores_, weight_grads_.data, keys.padded,
                                            queries.padded,
                                            {terms, terms + chunk_, terms + 2 * chunk_},
                                            static_cast<float>(p_.params.scale), results_);
    if (task.gives_keys) {
      const Index first_key = keys.first - task.keys.first;
      value_sums_.add_product(results_.weights, first_key, keys, offset, queries);
      key_sums_.add_product(results_.left_slopes, first_key, keys, offset, queries);
    }
    if (task.gives_queries) {
      keys_.add_product({results_.right_slopes, kTileStride}, keys, queries, query_sums(offset));
    }
  }

  const Problem& p_;
  const Call& call_;
  const Index chunk_;
  ScoreTile scores_;
  const KeyRows values_;
  const KeyColumns keys_;
  const QueryColumns output_grads_;
  const Panels weight_grads_;
  const TileGradients results_;
  const Panels terms_;  // The three of QueryTerms, for the chunk.
  float* const query_sums_;
  const KeySums key_sums_;
  const KeySums value_sums_;
  float* const spare_;
};

/// Lists the tasks, longest first: whole key heads, and then the pieces of the others.
class Schedule {
 public:
  Schedule(const Problem& problem, const Call& call, Index threads)
      : p_(problem),
        gives_queries_(call.writes[0].present()),
        gives_keys_(call.writes[1].present() || call.writes[2].present()),
        chunk_(Backward::chunk_of(problem)),
        chunks_(ceil_div(p_.queries, chunk_)),
        cut_(p_.batch * p_.key_heads % threads) {
    if (7 * cut_ >= 5 * threads || p_.queries * p_.keys < kPieceKeys * kPieceKeys) cut_ = 0;
    whole_ = p_.batch * p_.key_heads - cut_;
    key_pieces_ = gives_keys_ ? cut_ * ceil_div(p_.keys, kPieceKeys) : 0;
  }

  Index size() const {
    return whole_ + key_pieces_ + (gives_queries_ ? cut_ * p_.group * chunks_ : 0);
  }
  Index most_keys() const {
    return !gives_keys_ ? 0 : whole_ > 0 ? round_up(p_.keys, kTileKeys) : kPieceKeys;
  }

  Task operator[](Index i) const {
    if (i < whole_) return whole(i);
    i -= whole_;
    Task task = whole(whole_ + i % cut_);
    if (i < key_pieces_) {
      const Index first = i / cut_ * kPieceKeys;
      task.keys = {first, std::min(p_.keys, first + kPieceKeys)};
      task.gives_queries = false;
    } else {
      const Index piece = (i - key_pieces_) / cut_;
      const Index head = task.heads.first + piece % p_.group;
      const Index first = (chunks_ - 1 - piece / p_.group) * chunk_;
      task.heads = {head, head + 1};
      task.queries = {first, std::min(p_.queries, first + chunk_)};
      task.gives_keys = false;
    }
    return task;
  }

 private:
  static constexpr Index kPieceKeys = 3 * kTileKeys;

  Task whole(Index unit) const {
    const Index index = unit % p_.key_heads;
    return {{unit / p_.key_heads, index},
            {index * p_.group, (index + 1) * p_.group},
            {0, p_.queries},
            {0, p_.keys},
            gives_queries_,
            gives_keys_};
  }

  const Problem& p_;
  bool gives_queries_, gives_keys_;
  Index chunk_, chunks_;
  Index cut_;  // Key heads that are done in pieces.
  Index whole_;
  Index key_pieces_;
};

Status attention_grad(const Call& call) noexcept {
  const Problem p(call);
  const Index threads = p.threads();
  const Schedule tasks(p, call, threads);
  return run_tasks<Word>(tasks.size(), threads, room_for<Backward>(p, call, tasks.most_keys()),
                         [&](Index i, Word* memory) HWY_ATTR {
                           const gemm::KernelScope scope(p.kernel);
                           Room room(memory);
                           Backward(p, call, tasks.most_keys(), room).run(tasks[i]);
                         });
}

}  // namespace
}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
