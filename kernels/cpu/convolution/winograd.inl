// Unstrided 3 x 3 convolutions by Winograd's F(2 x 2, 3 x 3), after Lavin and Gray, "Fast
// Algorithms for Convolutional Neural Networks" (2015). A quad, which is 2 x 2 positions of y,
// takes 16 multiplications in place of 36:
//
//     quad = A' (sum over channels of (G weight G') * (B' x B)) A
//
// Each of the 16 points of that elementwise product is a matrix product over the channels, with a
// column for each quad. The transforms only add, subtract and halve, so they lose about as little
// as the sums do. Larger tiles would need other factors, and lose more.
#include <cstdlib>

#include "kernels/cpu/convolution/patches-inl.h"
#include "kernels/cpu/convolution/weight_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kPoints = 16;
constexpr Index kLeastChannels = 16;
constexpr Index kLeastSide = 8;

/// With fewer channels or positions, the transforms cost more than they save. The number of samples
/// has no say, so it changes no bit.
bool suits_winograd(const ConvolutionShape& s, const Operand& y) {
  const ConvolutionParams& p = s.params;
  return y.dtype == kFloat32 && y.kind == Operand::Kind::Contiguous && s.groups == 1 &&
         s.kernel[0] == 1 && s.in[0] == 1 && s.out[0] == 1 && p.padding[0] == 0 &&
         s.kernel[1] == 3 && s.kernel[2] == 3 && p.stride[1] == 1 && p.stride[2] == 1 &&
         p.dilation[1] == p.dilation[2] && std::abs(p.dilation[1]) == 1 &&
         std::min(s.channels, s.filters) >= kLeastChannels &&
         std::min(s.out[1], s.out[2]) >= kLeastSide;
}

/// Up to four vectors, which unlike an array stay in registers.
struct Line {
  Floats a, b, c, d;
};

// The transforms along one dimension: B', G, A' and G'.
HWY_INLINE Line transform_x(Line x) { return {x.a - x.c, x.b + x.c, x.c - x.b, x.b - x.d}; }
HWY_INLINE Line transform_weight(Line w) {
  const Floats ends = w.a + w.c, half(0.5);
  return {w.a, (ends + w.b) * half, (ends - w.b) * half, w.c};
}
HWY_INLINE Line restore_y(Line m) { return {m.a + m.b + m.c, m.b - m.c - m.d, Floats(), Floats()}; }
HWY_INLINE Line restore_weight(Line m) {
  const Floats half(0.5), middle = (m.b + m.c) * half;
  return {m.a + middle, (m.b - m.c) * half, middle + m.d, Floats()};
}

/// Applies a transform along both dimensions of a square with sides of `In`, whose rows read(i)
/// gives. The result has sides of `Out`, and write(i, row) takes its rows.
template <Line (*transform)(Line), Index In, Index Out, class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  const Line r0 = transform(read(0)), r1 = transform(read(1)), r2 = transform(read(2));
  const Line r3 = In == 4 ? transform(read(3)) : r2;
  const Line a = transform({r0.a, r1.a, r2.a, r3.a}), b = transform({r0.b, r1.b, r2.b, r3.b});
  const Line c = transform({r0.c, r1.c, r2.c, r3.c}), d = transform({r0.d, r1.d, r2.d, r3.d});
  write(0, Line{a.a, b.a, c.a, d.a});
  write(1, Line{a.b, b.b, c.b, d.b});
  if constexpr (Out > 2) write(2, Line{a.c, b.c, c.c, d.c});
  if constexpr (Out > 3) write(3, Line{a.d, b.d, c.d, d.d});
}

/// For `transform_square`: rows of 4 points, which lie `stride` apart.
HWY_INLINE auto reads_points(const float* from, Index stride) {
  return [=](Index i) HWY_ATTR {
    const float* const row = opaque(from + 4 * i * stride);
    return Line{load(row), load(row + stride), load(row + 2 * stride), load(row + 3 * stride)};
  };
}
template <Index Width = 4>
HWY_INLINE auto writes_points(float* to, Index stride) {
  return [=](Index i, const Line& values) HWY_ATTR {
    float* const row = opaque(to + Width * i * stride);
    store(values.a, row);
    store(values.b, row + stride);
    store(values.c, row + 2 * stride);
    if constexpr (Width == 4) store(values.d, row + 3 * stride);
  };
}

/// The quads of y, and what they read in x.
class Quads {
 public:
  static constexpr Index kMost = Patches::kMostColumns / 2;
  static constexpr Index kChannels = 8;  ///< Are gathered at a time.
  static constexpr Index room(Index quads) { return kChannels * 8 * spaced(2 * quads); }

  // Both shapes have two columns for each quad, its left and right, so that they gather runs of
  // neighbours. In x, two taps along the width then reach the quad's four.
  explicit Quads(const ConvolutionShape& s) : in_x(s), in_y(s) {
    const Index reversal = s.params.dilation[1] < 0 ? 2 : 0;
    const Index out[] = {1, ceil_div(s.out[1], 2), round_up(s.out[2], 2)};
    constexpr Index kInX[] = {1, 4, 2}, kInY[] = {1, 2, 1};
    in_x.set_sides(s.in, out, kInX);
    in_x.params = {.stride = {1, 2, 1},
                   .dilation = {1, 1, 2},
                   .padding = {0, static_cast<std::int32_t>(s.params.padding[1] + reversal),
                               static_cast<std::int32_t>(s.params.padding[2] + reversal)}};
    in_y.set_sides(s.out, out, kInY);
    in_y.params = {.stride = {1, 2, 1}};
  }

  Index count() const { return in_x.columns() / 2; }

  /// Writes B' x B for some channels and quads, with zeros up to a multiple of kColumnUnit. A row
  /// of `to` is a channel, and the points lie `point_stride` apart.
  void transform(const Operand& x, Range channels, Range quads, const Panels& to,
                 Index point_stride, float* room) const {
    const Index padded = round_up(quads.count, gemm::kColumnUnit), pitch = spaced(2 * padded);
    const Patches patches(in_x, x, {2 * quads.first, 2 * quads.count}, 2 * gemm::kColumnUnit);
    for (Index c = 0; c < channels.count; ++c) {
      if (c % kChannels == 0) {
        patches.gather({channels.first + c, std::min(kChannels, channels.count - c)}, {room, pitch},
                       kFloat32);
      }
      for (Index q = 0; q < padded; q += kLanes) {
        const float* const from = room + c % kChannels * 8 * pitch + 2 * q;
        const auto read = [=](Index i) HWY_ATTR {
          TileSum x0, x1, x2, x3;
          hn::LoadInterleaved2(Floats::Tag(), from + 2 * i * pitch, x0, x1);
          hn::LoadInterleaved2(Floats::Tag(), from + (2 * i + 1) * pitch, x2, x3);
          return Line{x0, x1, x2, x3};
        };
        transform_square<transform_x, 4, 4>(
            read, writes_points(column_of(to, q) + c * to.row_stride, point_stride));
      }
    }
  }

  ConvolutionShape in_x, in_y;
};

class WinogradForward {
 public:
  WinogradForward(const Call& call, const ConvolutionShape& shape)
      : s_(shape),
        quads_(shape),
        y_(call.writes[0]),
        x_(call.reads[0]),
        weight_(call.reads[1]),
        bias_(call.reads[2]),
        filters_(gemm::even_block(s_.filters, kFilters)),
        weight_pitch_(round_up(s_.channels, 16)),
        weight_point_(spaced(filters_ * weight_pitch_)),
        x_point_(spaced(s_.channels * kQuads)),
        sum_point_(spaced(filters_ * kQuads)) {}

  Status run() const {
    const Index blocks = ceil_div(s_.filters, filters_);
    const Scratch<float> weights(blocks * kPoints * weight_point_);
    if (!weights) return weights.failure();
    const Status status = parallel_for_with_room<float>(
        s_.filters, items_per_tile(4 * s_.channels), 9 * weight_pitch_,
        [&](Index begin, Index end, float* room) HWY_ATTR {
          for (Index f = begin; f < end; ++f) transform_filter(f, weights.data(), room);
        });
    if (status.code != Status::Ok) return status;

    // Tasks are whole vectors of quads, so that they come out even.
    const Index vectors = ceil_div(quads_.count(), gemm::kColumnUnit);
    const Index threads = std::min<Index>(thread_count(), ceil_div(vectors, 2));
    const Index tasks =
        std::min(round_up(ceil_div(vectors * gemm::kColumnUnit, kQuads), threads), vectors);
    const Index room_words =
        kPoints * (x_point_ + sum_point_) + std::max(Quads::room(kQuads), 2 * filters_ * kRowPitch);
    return parallel_for_with_room<float>(
        tasks, 1, room_words, [&](Index task, Index /*end*/, float* room) HWY_ATTR {
          const Index first = vectors * task / tasks * gemm::kColumnUnit;
          const Index end = vectors * (task + 1) / tasks * gemm::kColumnUnit;
          compute({first, std::min(end, quads_.count()) - first}, weights.data(), room);
        });
  }

 private:
  static constexpr Index kQuads = 64;
  static constexpr Index kFilters = 66;
  static constexpr Index kRowPitch = spaced(2 * kQuads);

  /// The transformed weight has blocks of filters, and in each a matrix for every point.
  void transform_filter(Index filter, float* weights, float* taps) const {
    const Index* const strides = weight_.strides;
    const Matrix all{weight_.data, strides[5], strides[2], strides[1]};
    if (strides[4] == 3 * strides[5]) {
      pack(all.from(0, 0, filter), 9, s_.channels, {taps, weight_pitch_});
    } else {
      for (Index i = 0; i < 3; ++i) {
        const Matrix row{all.from(0, 0, filter).floats() + i * strides[4], strides[5], strides[2]};
        pack(row, 3, s_.channels, {taps + 3 * i * weight_pitch_, weight_pitch_});
      }
    }
    const bool is_reversed = s_.params.dilation[1] < 0;
    const Index step = is_reversed ? -weight_pitch_ : weight_pitch_;
    float* const to =
        weights + filter / filters_ * kPoints * weight_point_ + filter % filters_ * weight_pitch_;
    for (Index c = 0; c < s_.channels; c += kLanes) {
      const float* const from = taps + (is_reversed ? 8 * weight_pitch_ : 0) + c;
      const auto read = [=](Index i) HWY_ATTR {
        const float* const row = from + 3 * i * step;
        return Line{load(row), load(row + step), load(row + 2 * step), Floats()};
      };
      transform_square<transform_weight, 3, 4>(read, writes_points(to + c, weight_point_));
    }
  }

  void compute(Range quads, const float* weights, float* room) const {
    float* const sums = room + kPoints * x_point_;
    float* const spare = sums + kPoints * sum_point_;
    const Panels right{room, kPanel, s_.channels * kPanel};
    quads_.transform(x_, {0, s_.channels}, quads, right, x_point_, spare);
    for (Index block = 0; block * filters_ < s_.filters; ++block) {
      const Range filters = range_of(block, filters_, s_.filters);
      for (Index point = 0; point < kPoints; ++point) {
        const float* const left = weights + (block * kPoints + point) * weight_point_;
        block_kernel(kFloat32).multiply(
            {.a = {reinterpret_cast<const std::byte*>(left), weight_pitch_ * Index{sizeof(float)}},
             .b = {room + point * x_point_, kPanel, right.panel_stride},
             .c = sums + point * sum_point_,
             .c_stride = kQuads,
             .rows = filters.count,
             .columns = round_up(quads.count, gemm::kColumnUnit),
             .steps = s_.channels});
      }
      restore(filters, quads.count, sums, spare);
      write(filters, quads, spare);
    }
  }

  /// Makes two rows for each filter: the quads' upper positions, and their lower ones.
  void restore(Range filters, Index quads, const float* sums, float* rows) const {
    const auto* const biases = static_cast<const float*>(bias_.data);
    for (Index f = 0; f < filters.count; ++f) {
      const Floats bias(biases ? biases[(filters.first + f) * bias_.strides[0]] : 0.0F);
      for (Index q = 0; q < quads; q += kLanes) {
        transform_square<restore_y, 4, 2>(
            reads_points(sums + f * kQuads + q, sum_point_),
            [&](Index i, const Line& row) HWY_ATTR {
              hn::StoreInterleaved2((row.a + bias).raw, (row.b + bias).raw, Floats::Tag(),
                                    rows + (2 * f + i) * kRowPitch + 2 * q);
            });
      }
    }
  }

  void write(Range filters, Range quads, const float* rows) const {
    const Index height = s_.out[1], width = s_.out[2];
    const Index down = ceil_div(height, 2), across = ceil_div(width, 2), positions = s_.positions;
    for (Index q = 0, run = 0; q < quads.count; q += run) {
      const Index line = (quads.first + q) / across, left = (quads.first + q) % across * 2;
      const Index top = line % down * 2, lines = std::min<Index>(2, height - top);
      run = std::min(quads.count - q, across - left / 2);
      const Index length = std::min(2 * run, width - left);
      float* const corner = static_cast<float*>(y_.data) +
                            (line / down * s_.filters + filters.first) * positions + top * width +
                            left;
      for (Index f = 0; f < filters.count; ++f) {
        for (Index i = 0; i < lines; ++i) {
          const float* const from = rows + (2 * f + i) * kRowPitch + 2 * q;
          float* const to = corner + f * positions + i * width;
          for_each_vector<float>(
              length, [=](Index j, auto count) HWY_ATTR { store(load(from + j), to + j, count); });
        }
      }
    }
  }

  const ConvolutionShape& s_;
  const Quads quads_;
  const Operand &y_, &x_, &weight_, &bias_;
  const Index filters_;  // In a block.
  const Index weight_pitch_;
  const Index weight_point_, x_point_, sum_point_;  // From one point's matrix to the next.
};

/// The gradient of the formula above: G' (sum over quads of (B' x B) * (A dy A')) G.
class WinogradWeightGrad {
 public:
  WinogradWeightGrad(const Call& call, const ConvolutionShape& shape)
      : s_(shape),
        quads_(shape),
        out_(call.writes[0]),
        x_(call.reads[0]),
        dy_(call.reads[1]),
        block_{1, channels_in_block(s_, kChannels * s_.taps, 1),
               round_up(gemm::even_block(s_.filters, kFilters), gemm::kColumnUnit), 1},
        sums_(s_, block_, quads_.count()),
        columns_(sums_.tile_columns(kQuads)),
        pitch_(spaced(columns_)),
        sum_pitch_(block_.filters),
        x_point_(spaced(block_.channels * pitch_)),
        sum_point_(spaced(block_.channels * sum_pitch_)),
        dy_words_(spaced(2 * columns_ * block_.filters)),
        right_pitch_(std::min(block_.filters, kPanel)),
        right_point_(spaced(columns_ * round_up(block_.filters, right_pitch_))) {}

  Status run() const {
    const Index spare = std::max(
        {Quads::room(columns_), 2 * gemm::kColumnUnit * spaced(2 * columns_), 4 * right_point_});
    return sums_.run(out_, kPoints * (x_point_ + sum_point_) + 2 * dy_words_ + spare,
                     [this](const WeightTask& task, float* room) HWY_ATTR { sum(task, room); });
  }

 private:
  static constexpr Index kChannels = 64;
  static constexpr Index kFilters = 64;
  static constexpr Index kQuads = 64;

  void sum(const WeightTask& task, float* room) const {
    const BlockKernel& kernel = block_kernel(kFloat32);
    float* const sums = room + kPoints * x_point_;
    float* const dy = sums + kPoints * sum_point_;
    float* const spare = dy + 2 * dy_words_;
    const Index filters = round_up(task.filters.count, gemm::kColumnUnit);
    for (Index done = 0; done < task.columns.count; done += columns_) {
      const Range quads{task.columns.first + done, std::min(columns_, task.columns.count - done)};
      quads_.transform(x_, task.channels, quads, {room, pitch_}, x_point_, spare);
      transpose_dy(task.filters, quads, dy, spare);
      const Panels right{spare, right_pitch_, columns_ * kPanel};
      for (Index point = 0; point < kPoints; ++point) {
        if (point == 0) transform_dy<0>(dy, quads.count, filters, right);
        if (point == 4) transform_dy<1>(dy, quads.count, filters, right);
        if (point == 8) transform_dy<2>(dy, quads.count, filters, right);
        if (point == 12) transform_dy<3>(dy, quads.count, filters, right);
        kernel.multiply(
            {.a = LeftBuffer{room + point * x_point_, pitch_},
             .b = {spare + point % 4 * right_point_, right.row_stride, right.panel_stride},
             .start = done == 0 ? nullptr : sums + point * sum_point_,
             .start_stride = sum_pitch_,
             .c = sums + point * sum_point_,
             .c_stride = sum_pitch_,
             .rows = task.channels.count,
             .columns = filters,
             .steps = quads.count,
             .adds_last = true});
      }
    }
    const Index pitch = task.sums.row_stride;
    for (Index c = 0; c < task.channels.count; ++c) {
      for (Index f = 0; f < filters; f += kLanes) {
        transform_square<restore_weight, 4, 3>(
            reads_points(sums + c * sum_pitch_ + f, sum_point_),
            writes_points<3>(task.sums.data + 9 * c * pitch + f, pitch));
      }
    }
  }

  /// Makes two matrices, of the quads' upper positions and of their lower ones, with a column for
  /// each filter.
  void transpose_dy(Range filters, Range quads, float* to, float* room) const {
    const Patches patches(quads_.in_y, dy_, {2 * quads.first, 2 * quads.count}, gemm::kColumnUnit);
    const Index pitch = spaced(2 * columns_);
    for (Index f = 0; f < filters.count; f += gemm::kColumnUnit) {
      const Index count = std::min(gemm::kColumnUnit, filters.count - f);
      patches.gather({filters.first + f, count}, {room, pitch}, kFloat32);
      std::fill(room + 2 * count * pitch, room + 2 * gemm::kColumnUnit * pitch, 0.0F);
      for (Index i = 0; i < 2; ++i) {
        pack({room + i * pitch, 1, 2 * pitch}, 2 * quads.count, gemm::kColumnUnit,
             {to + i * dy_words_ + f, block_.filters});
      }
    }
  }

  /// The four points of a row of A dy A'. The rows of A are (1, 0), (1, 1), (1, -1) and (0, -1).
  template <Index Row>
  void transform_dy(const float* dy, Index quads, Index filters, const Panels& to) const {
    const Index pitch = block_.filters, lower = dy_words_, point_stride = right_point_;
    const auto vertical = [=](const float* upper) HWY_ATTR {
      const Floats a = load(upper), b = load(upper + lower);
      return Row == 0 ? a : Row == 1 ? a + b : Row == 2 ? a - b : -b;
    };
    for (Index f = 0; f < filters; f += kLanes) {
      float* const column = column_of(to, f);
      const Index row_stride = to.row_stride;
      for (Index q = 0; q < quads; ++q) {
        const Floats a = vertical(dy + 2 * q * pitch + f),
                     b = vertical(dy + (2 * q + 1) * pitch + f);
        writes_points(column + q * row_stride, point_stride)(0, Line{a, a + b, a - b, -b});
      }
    }
  }

  const ConvolutionShape& s_;
  const Quads quads_;
  const Operand &out_, &x_, &dy_;
  const WeightSums::Sizes block_;
  const WeightSums sums_;
  const Index columns_, pitch_, sum_pitch_;
  const Index x_point_, sum_point_;  // From one point's matrix to the next.
  const Index dy_words_, right_pitch_, right_point_;
};

}  // namespace
}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
