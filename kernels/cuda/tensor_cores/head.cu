// The fused head. A block computes 128 by 128 logits in registers. Forward keeps two numbers for
// each of its rows, and backward writes their gradient.
#include <cfloat>

#include "kernels/cuda/index.cuh"
#include "kernels/cuda/rows.cuh"
#include "kernels/cuda/tensor_cores/tiles.cuh"
#include "kernels/families/head.h"

namespace accrue::detail::kernel::cuda::tensor_cores {
namespace {

constexpr int kSide = 128;
constexpr int kFeatures = 64;  // In one stage.

using Logits = Sums<kSide / kWarps, kSide>;

template <class Half>
union HeadTiles {
  struct {
    Tile<Half, kSide, kFeatures> x[2], weight[2];
  } in;
  Tile<Half, kSide, kSide> out;
};

Rows rows_of(const Operand& x) {
  return {static_cast<unsigned short*>(x.data), x.strides[0], static_cast<int>(x.sizes[0]),
          static_cast<int>(x.sizes[1])};
}

struct Head {
  Head(const Call& call, const Operand& saved, const Context& context)
      : x(rows_of(call.reads[0])),
        weight(rows_of(call.reads[1])),
        labels(call.reads[2], call.params.as<LabelParams>().classes,
               call.params.as<LabelParams>().skip, context),
        statistics(static_cast<LabelStatistics<float>*>(saved.data)),
        row_tiles(static_cast<int>(ceil_div(x.count, kSide))),
        class_tiles(static_cast<int>(ceil_div(weight.count, kSide))) {}

  template <class Half>
  Grid grid() const {
    return {std::int64_t{row_tiles} * class_tiles, kBlock, sizeof(HeadTiles<Half>)};
  }

  // Neighbouring blocks share classes, since all the rows fit in the L2 cache and the weight may
  // not.
  ACCRUE_FN int first_row() const { return blockIdx.x % row_tiles * kSide; }
  ACCRUE_FN int class_tile() const { return blockIdx.x / row_tiles; }
  ACCRUE_FN int first_class() const { return class_tile() * kSide; }
  ACCRUE_FN int row(int i) const { return first_row() + warp() * kSide / kWarps + Logits::row(i); }

  template <class Half>
  ACCRUE_FN void multiply(Logits& logits) const {
    auto& tiles = shared_as<HeadTiles<Half>>().in;
    const auto load = [&](int t, int stage) {
      tiles.x[stage].load(x.from(first_row(), t * kFeatures));
      tiles.weight[stage].load(weight.from(first_class(), t * kFeatures));
    };
    in_two_stages((x.length + kFeatures - 1) / kFeatures, load, [&](int, int stage) {
      if (first_row() + warp() * kSide / kWarps >= x.count) return;
      tiles.x[stage].times_transposed(tiles.weight[stage], logits);
    });
  }

  Rows x, weight;
  Index labels;
  LabelStatistics<float>* statistics;
  int row_tiles, class_tiles;
};

/// A label's column among a block's logits, or -1.
ACCRUE_FN int column_of(std::int64_t place) {
  return place >= 0 && place < kSide ? static_cast<int>(place) : -1;
}

/// `peaks` and `sums` are [rows, tiles of classes].
template <class Half>
__global__ void __launch_bounds__(kBlock, 2)
    head_kernel(const __grid_constant__ Head head, float* peaks, float* sums) {
  Logits logits;
  head.multiply<Half>(logits);
  if (const int classes = head.weight.count - head.first_class(); classes < kSide) {
    logits.for_each([&](float& x, int, int j) { x = logits.column(j) < classes ? x : -INFINITY; });
  }
#pragma unroll
  for (int i = 0; i < Logits::kOwnRows; ++i) {
    const int row = head.row(i);
    const bool exists = row < head.x.count;
    const int label = exists ? column_of(head.labels[row] - head.first_class()) : -1;
    float peak = -FLT_MAX, sum = 0, picked = 0;
    logits.for_row(i, [&](float x, int) { peak = fmax(peak, x); });
    peak = quad_max(peak);
    logits.for_row(i, [&](float x, int j) {
      sum += power_of_2((x - peak) * kLog2e);
      if (logits.column(j) == label) picked = x;
    });
    sum = quad_sum(sum);
    if (label >= 0 && label / 2 % 4 == lane() % 4) head.statistics[row].picked = picked;
    if (!exists || lane() % 4 != 0) continue;
    const std::int64_t slot = std::int64_t{row} * head.class_tiles + head.class_tile();
    peaks[slot] = peak;
    sums[slot] = sum;
  }
}

/// Joins what the blocks found for a row.
struct JoinTiles {
  ACCRUE_FN void operator()(const Row<float>& row) const {
    const float peak = row.greatest(-FLT_MAX, [&](RowPart<float> part) { return part.of(peaks); });
    const float sum = row.sum([&](RowPart<float> part) {
      return each([&](float own, float total) { return total * exp(own - peak); }, part.of(peaks),
                  part.of(sums));
    });
    if (!row.leads()) return;
    LabelStatistics<float>& saved = statistics[row.number];
    const bool is_skipped = labels[row.number] == labels.limit;
    saved = {peak, sum, is_skipped ? 0 : saved.picked};
    out.store(row.number, is_skipped ? 0 : saved.picked - peak - log(sum));
  }

  Elements out, peaks, sums;
  LabelStatistics<float>* statistics;
  Index labels;
};

template <class Half>
__global__ void __launch_bounds__(kBlock, 2)
    head_grad_kernel(const __grid_constant__ Head head, Rows out, const float* grads,
                     std::int64_t grad_stride, std::int64_t first_class) {
  Logits logits;
  head.multiply<Half>(logits);
#pragma unroll
  for (int i = 0; i < Logits::kOwnRows; ++i) {
    const int row = min(head.row(i), head.x.count - 1);
    const LabelStatistics<float> saved = head.statistics[row];
    const std::int64_t label = head.labels[row];
    const int column = column_of(label - first_class - head.first_class());
    const float grad = grads[row * grad_stride];
    const float factor = -grad / saved.sum;
    logits.for_row(i, [&](float& x, int j) {
      const float share = power_of_2((x - saved.peak) * kLog2e) * factor;
      x = label == head.labels.limit ? 0 : logits.column(j) == column ? share + grad : share;
    });
  }
  shared_as<HeadTiles<Half>>().out.store(logits, out.from(head.first_row(), head.first_class()));
}

bool suits(const Call& call) { return is_chunked(call.reads[0]) && is_chunked(call.reads[1]); }

}  // namespace

bool head(const Call& call, Context& context) {
  return suits(call) && with_half_type(call.reads[0].dtype, context, [&]<class Half>(Half) {
           const Head head(call, call.writes[1], context);
           const std::int64_t slots = std::int64_t{head.x.count} * head.class_tiles;
           float* const peaks = context.scratch_of<float>(slots);
           float* const sums = context.scratch_of<float>(slots);
           start(context, head.grid<Half>(), head_kernel<Half>, head, peaks, sums);
           const JoinTiles join{
               call.writes[0], {peaks, kFloat32}, {sums, kFloat32}, head.statistics, head.labels};
           for_rows_in<float>(join, head.x.count, head.class_tiles, context);
         });
}

bool head_grad(const Call& call, Context& context) {
  return suits(call) && with_half_type(call.reads[0].dtype, context, [&]<class Half>(Half) {
           const Head head(call, call.reads[3], context);
           const Operand& grads = call.reads[4];
           start(context, head.grid<Half>(), head_grad_kernel<Half>, head, rows_of(call.writes[0]),
                 static_cast<const float*>(grads.data), grads.strides[0],
                 call.params.as<LabelParams>().first_class);
         });
}

}  // namespace accrue::detail::kernel::cuda::tensor_cores
