#include "kernels/convolution_in_tiles.h"

#include <algorithm>
#include <array>

#include "kernels/families/gemm.h"
#include "kernels/walk.h"

namespace accrue::detail::kernel {
namespace {

/// Memory under other sizes and strides. Its operand refers to it.
class View {
 public:
  View(void* data, ScalarType type, std::initializer_list<std::int64_t> sizes,
       std::initializer_list<std::int64_t> strides)
      : View(data, type, std::span(sizes), strides.begin()) {}
  View(void* data, ScalarType type, std::span<const std::int64_t> sizes,
       const std::int64_t* strides)
      : operand_{.count = 1,
                 .rank = static_cast<std::int32_t>(sizes.size()),
                 .dtype = type,
                 .kind = Operand::Kind::Strided} {
    operand_.data = data;
    std::ranges::copy(sizes, sizes_.begin());
    std::copy_n(strides, sizes.size(), strides_.begin());
    for (const std::int64_t size : sizes) operand_.count *= size;
  }

  operator Operand() const {
    Operand result = operand_;
    result.sizes = sizes_.data();
    result.strides = strides_.data();
    return result;
  }

 private:
  Operand operand_;
  std::array<std::int64_t, 6> sizes_{}, strides_{};
};

std::int64_t bytes_of(std::int64_t count, ScalarType type) {
  constexpr std::int64_t kAlignment = 256;
  return ceil_div(count * static_cast<std::int64_t>(elementSize(type)), kAlignment) * kAlignment;
}

}  // namespace

ConvolutionInTiles::ConvolutionInTiles(Op op, const Call& call, std::int64_t tile_bytes)
    : call_(call),
      is_forward_(op == Op::Convolution),
      shape_(is_forward_ ? ConvolutionShape::of_convolution(call)
                         : ConvolutionShape::of_weight_grad(call)) {
  constexpr std::int64_t kLeastColumns = 64;
  const ConvolutionShape& s = shape_;
  const ScalarType type = call.reads[0].dtype, wide = compute_type(type);
  const std::int64_t column_bytes =
      bytes_of(s.groups * s.depth(), type) + bytes_of(s.groups * s.filters, wide);
  const std::int64_t most = std::max(tile_bytes / column_bytes, kLeastColumns);

  // A tile is a box in y and also a range of columns, so it is whole in all dimensions but its
  // first. With one sample in each, no product's shape depends on the number of samples.
  const std::int64_t whole[] = {s.params.invariant ? 1 : s.samples, s.out[0], s.out[1], s.out[2]};
  std::int64_t columns = 1;
  for (int d = 3; d >= 0; --d) {
    tile_[d] = std::min(whole[d], most / columns);
    columns *= tile_[d];
  }
  stage_at_ = bytes_of(s.groups * s.depth() * columns, type);
  weight_at_ = stage_at_ + bytes_of(s.groups * s.filters * columns, wide);
  room_bytes_ = weight_at_ + bytes_of(s.groups * s.filters * s.depth(), wide);
}

Status ConvolutionInTiles::compute(std::byte* room, const Gather& gather, const Run& run) const {
  const ConvolutionShape& s = shape_;
  const ScalarType type = call_.reads[0].dtype, wide = compute_type(type);
  Status status;
  const auto step = [&](Op op, const Operand& out, std::initializer_list<Operand> in,
                        const Params& params = {}) {
    if (status.code == Status::Ok) status = run(op, {{&out, 1}, in, params, wide});
  };

  // The weight, or its gradient, as a matrix for each group. It is used where it lies if it can be.
  const Operand& given = is_forward_ ? call_.reads[1] : call_.writes[0];
  const ScalarType weight_type = is_forward_ ? type : wide;
  const bool in_place =
      given.kind == Operand::Kind::Contiguous && given.dtype == weight_type && !s.params.invariant;
  void* const weight_data = in_place ? given.data : room + weight_at_;
  const View weight(weight_data, weight_type, {s.groups, s.filters, s.depth()},
                    {s.filters * s.depth(), s.depth(), 1});
  const std::int64_t packed_strides[] = {s.filters * s.depth(),     s.depth(),   s.taps,
                                         s.kernel[1] * s.kernel[2], s.kernel[2], 1};
  const View packed(weight_data, weight_type, std::span(given.sizes, 6), packed_strides);
  if (is_forward_ && !in_place) step(Op::Copy, packed, {given});

  const Operand& y = is_forward_ ? call_.writes[0] : call_.reads[1];
  const std::int64_t whole[] = {s.samples, s.out[0], s.out[1], s.out[2]};
  for (std::int64_t first = 0, count = 0; first < s.columns(); first += count) {
    std::int64_t sizes[5], strides[5], offset = 0;
    count = 1;
    for (std::int64_t d = 3, rest = first; d >= 0; rest /= whole[d--]) {
      const std::int64_t dim = d == 0 ? 0 : d + 1, at = rest % whole[d];
      sizes[dim] = std::min(tile_[d], whole[d] - at);
      strides[dim] = count;
      count *= sizes[dim];
      offset += at * y.strides[dim];
    }
    sizes[1] = y.sizes[1];
    strides[1] = count;
    const ScalarType stage_type = is_forward_ ? wide : type;
    const View box(element(y, offset), type, sizes, y.strides);
    const View staged_box(room + stage_at_, stage_type, sizes, strides);
    const View stage(room + stage_at_, stage_type, {s.groups, s.filters, count},
                     {s.filters * count, count, 1});

    gather(room, first, count);
    if (!is_forward_) {
      const View patches(room, type, {s.groups, count, s.depth()}, {s.depth() * count, 1, count});
      step(Op::Copy, staged_box, {box});
      step(Op::Gemm, weight, {stage, patches, {}},
           GemmParams{.accumulate = first > 0 || (in_place && s.params.accumulate)});
      continue;
    }
    const View patches(room, type, {s.groups, s.depth(), count}, {s.depth() * count, count, 1});
    step(Op::Gemm, stage, {weight, patches, {}}, GemmParams());
    if (const Operand& bias = call_.reads[2]; bias.present()) {
      const View spread(bias.data, type, {bias.count, 1, 1, 1}, {bias.strides[0], 0, 0, 0});
      step(Op::Add, box, {staged_box, spread, constant_operand(1)});
    } else {
      step(Op::Copy, box, {staged_box});
    }
  }

  if (is_forward_ || in_place) return status;
  s.params.accumulate ? step(Op::Add, given, {given, packed, constant_operand(1)})
                      : step(Op::Copy, given, {packed});
  return status;
}

}  // namespace accrue::detail::kernel
