// Splits a sum into a tree that depends only on its shape, so that its error grows with the
// logarithm of its length and its bits do not depend on threads.
#include "kernels/cpu/reduce_driver.h"

#include <cmath>
#include <numeric>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/scratch.h"
#include "kernels/families/reductions.h"

namespace accrue::detail::kernel::cpu {
namespace {

constexpr std::int64_t kFanOut = 16;
constexpr std::int64_t kMaxParts = 64;
constexpr std::int64_t kColumnLeaf = 128;  // rows

template <class T>
T plus(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  } else {
    return a + b;
  }
}

template <class T>
void add_to(T* sums, const T* terms, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] = plus(sums[i], terms[i]);
}

template <class T>
constexpr std::int64_t kWidth = 2048 / sizeof(T);  // outputs that are summed together
template <class T>
constexpr std::int64_t kRowLeaf = 8192 / sizeof(T);

/// Turns sums into results, and stores them `stride` apart.
template <class T>
void finish(Op op, const Call& call, const Movers& movers, T* sums, std::int64_t count, void* out,
            std::int64_t stride) {
  const ScalarType type = call.writes[0].dtype;
  const std::span<T> all(sums, count);
  const SumParams params = op == Op::Sum ? call.params.as<SumParams>() : SumParams();
  if constexpr (std::is_floating_point_v<T>) {
    if (op == Op::Norm) {
      for (T& sum : all) sum = std::sqrt(sum);
    } else if (op != Op::Sum) {
      for (T& sum : all) sum = static_cast<T>((sum == 0) == (op == Op::All));
    } else if (const auto divisor = static_cast<T>(params.divisor); divisor != 1) {
      for (T& sum : all) sum /= divisor;
    }
  }
  if (params.accumulate) {
    T before[kWidth<T>];
    movers.converter(scalar_type_of<T>(), type)(before, 1, out, stride, count);
    add_to(sums, before, count);
  }
  movers.converter(type, scalar_type_of<T>())(out, stride, sums, 1, count);
}

template <class T>
class Summer {
 public:
  Summer(Op op, const Call& call, const SumLoops<T>& loops, const Movers& movers)
      : op_(op),
        call_(call),
        loops_(loops),
        movers_(movers),
        in_(call.reads[0]),
        dims_(in_, call.writes.first(1), ReducedDims::Order::Memory) {
    const Walk& kept = dims_.kept;
    const Walk& reduced = dims_.reduced;
    by_column_ = kept.count() > 1 && (reduced.count() == 1 || kept.stride(0) < reduced.stride(0));
    direct_ = in_.dtype == scalar_type_of<T>() && (by_column_ ? kept : reduced).stride(0) == 1;
    leaf_ = by_column_ ? kColumnLeaf : kRowLeaf<T>;
    width_ = std::min(kept.dim(0).size, kWidth<T>);
    if (!by_column_) width_ = std::min(width_, items_per_tile(reduced.count()));
  }

  Status run() const {
    const std::int64_t length = dims_.reduced.count();
    const std::int64_t outputs = dims_.kept.count();
    // With few outputs, threads can share the work only by dividing each sum.
    const std::int64_t shortest = std::max(leaf_, items_per_tile(width_));
    const std::int64_t parts =
        length < 2 * shortest ? 1 : std::min(length / shortest, kMaxParts * width_ / outputs);
    const bool may_divide =
        op_ == Op::All || op_ == Op::Any || !call_.params.as<SumParams>().invariant;
    if (parts > 1 && may_divide) return run_in_parts(parts);
    parallel_for(outputs, width_ * items_per_tile(width_ * length),
                 [&](std::int64_t begin, std::int64_t end) {
                   for_each_group(
                       begin, end,
                       [&](std::int64_t /*first*/, const Walk::Offsets& at, std::int64_t width) {
                         T sums[kWidth<T>];
                         sum(sums, at[0], width, 0, length);
                         store(sums, at, width);
                       });
                 });
    return {};
  }

 private:
  /// Calls visit(first, offsets, width) for evenly spaced groups of the outputs [begin, end).
  template <class Visit>
  void for_each_group(std::int64_t begin, std::int64_t end, const Visit& visit) const {
    const Walk& kept = dims_.kept;
    kept.for_each_run(begin, end, [&](Walk::Offsets at, std::int64_t count) {
      for (std::int64_t done = 0; done < count; done += width_) {
        const std::int64_t width = std::min(width_, count - done);
        visit(begin + done, at, width);
        for (int k = 0; k < 2; ++k) at[k] += width * kept.stride(k);
      }
      begin += count;
    });
  }

  Status run_in_parts(std::int64_t parts) const {
    const std::int64_t length = dims_.reduced.count();
    const std::int64_t outputs = dims_.kept.count();
    const std::int64_t share = ceil_div(ceil_div(length, parts), leaf_) * leaf_;
    const Scratch<T> scratch(parts * outputs);
    if (!scratch) return scratch.failure();
    T* const partial = scratch.data();
    parallel_for(length, share, [&](std::int64_t begin, std::int64_t end) {
      for_each_group(0, outputs,
                     [&](std::int64_t first, const Walk::Offsets& at, std::int64_t width) {
                       T sums[kWidth<T>];  // not in place, where threads would share cache lines
                       sum(sums, at[0], width, begin, end);
                       std::copy_n(sums, width, partial + begin / share * outputs + first);
                     });
    });
    for (std::int64_t left = ceil_div(length, share); left > 1; left -= left / 2) {
      add_to(partial, partial + (left - left / 2) * outputs, left / 2 * outputs);
    }
    for_each_group(0, outputs,
                   [&](std::int64_t first, const Walk::Offsets& at, std::int64_t width) {
                     store(partial + first, at, width);
                   });
    return {};
  }

  void store(T* sums, const Walk::Offsets& at, std::int64_t width) const {
    finish(op_, call_, movers_, sums, width, element(call_.writes[0], at[1]), dims_.kept.stride(1));
  }

  /// Sums the reduced positions [begin, end) for `width` outputs, the first at `offset`.
  [[gnu::noinline]] void sum(T* sums, std::int64_t offset, std::int64_t width, std::int64_t begin,
                             std::int64_t end) const {
    std::fill_n(sums, width, T());
    // Each run adds to its sum in turn, so a leaf holds a bounded number of them.
    const std::int64_t leaf =
        by_column_ ? leaf_
                   : std::min(leaf_, kColumnLeaf * std::min(leaf_, dims_.reduced.dim(0).size));
    if (end - begin <= leaf) {
      dims_.reduced.for_each_run(begin, end, [&](const Walk::Offsets& at, std::int64_t length) {
        add_run(sums, offset + at[0], width, length);
      });
      return;
    }
    const std::int64_t share = ceil_div(end - begin, kFanOut * leaf) * leaf;
    for (; begin < end; begin += share) {
      T part[kWidth<T>];
      sum(part, offset, width, begin, std::min(end, begin + share));
      add_to(sums, part, width);
    }
  }

  // Never inlined, which would put its buffer in every level of the recursion.
  [[gnu::noinline]] void add_run(T* sums, std::int64_t offset, std::int64_t width,
                                 std::int64_t length) const {
    const Walk& down = by_column_ ? dims_.reduced : dims_.kept;
    const Walk& along = by_column_ ? dims_.kept : dims_.reduced;
    const std::int64_t rows = by_column_ ? length : width;
    const std::int64_t columns = by_column_ ? width : length;
    const auto loop = by_column_ ? loops_.by_column : loops_.by_row;
    if (direct_)
      return loop(sums, static_cast<const T*>(in_.data) + offset, down.stride(0), rows, columns);

    T stage[kRowLeaf<T>];
    const Converter convert = movers_.converter(scalar_type_of<T>(), in_.dtype);
    const std::int64_t fitting = kRowLeaf<T> / columns;
    for (std::int64_t row = 0; row < rows; row += fitting) {
      const std::int64_t count = std::min(fitting, rows - row);
      for (std::int64_t r = 0; r < count; ++r) {
        convert(stage + r * columns, 1, element(in_, offset + (row + r) * down.stride(0)),
                along.stride(0), columns);
      }
      loop(by_column_ ? sums : sums + row, stage, columns, count, columns);
    }
  }

  Op op_;
  const Call& call_;
  const SumLoops<T>& loops_;
  const Movers& movers_;
  const Operand& in_;
  ReducedDims dims_;
  bool by_column_;  // whether neighbours in memory go to different outputs
  bool direct_;     // whether the loops can read the input where it is
  std::int64_t leaf_;
  std::int64_t width_;
};

void integers_by_row(std::int64_t* sums, const std::int64_t* matrix, std::int64_t stride,
                     std::int64_t rows, std::int64_t columns) {
  for (std::int64_t r = 0; r < rows; ++r) {
    const std::int64_t* row = matrix + r * stride;
    sums[r] = std::accumulate(row, row + columns, sums[r], plus<std::int64_t>);
  }
}

void integers_by_column(std::int64_t* sums, const std::int64_t* matrix, std::int64_t stride,
                        std::int64_t rows, std::int64_t columns) {
  for (std::int64_t r = 0; r < rows; ++r) add_to(sums, matrix + r * stride, columns);
}

}  // namespace

template <class T>
Status run_sum(Op op, const Call& call, const SumLoops<T>& loops, const Movers& movers) noexcept {
  const Operand& in = call.reads[0];
  const Operand& out = call.writes[0];
  if (out.count == 0) return {};
  if (out.count == 1 && in.count <= kRowLeaf<T> && in.kind == Operand::Kind::Contiguous &&
      in.dtype == scalar_type_of<T>()) {
    T sum = 0;
    loops.by_row(&sum, static_cast<const T*>(in.data), 0, 1, in.count);
    finish(op, call, movers, &sum, 1, out.data, 0);
    return {};
  }
  return Summer<T>(op, call, loops, movers).run();
}

template Status run_sum(Op, const Call&, const SumLoops<float>&, const Movers&) noexcept;
template Status run_sum(Op, const Call&, const SumLoops<double>&, const Movers&) noexcept;

Status run_integer_sum(const Call& call, const Movers& movers) noexcept {
  return run_sum<std::int64_t>(Op::Sum, call, {integers_by_row, integers_by_column}, movers);
}

}  // namespace accrue::detail::kernel::cpu
