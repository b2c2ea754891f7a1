#include "kernels/head_in_tiles.h"

#include "kernels/families/gemm.h"
#include "kernels/families/head.h"
#include "kernels/walk.h"

namespace accrue::detail::kernel {
namespace {

constexpr std::int64_t kTileRows = 1024;
constexpr std::int64_t kTileClasses = 2016;

/// A part of a vector or a matrix. Its operand refers to it.
class Part {
 public:
  explicit Part(const Operand& whole) : operand_(whole) {
    std::copy_n(whole.sizes, whole.rank, sizes_);
    std::copy_n(whole.strides, whole.rank, strides_);
  }
  Part(float* data, std::int64_t rows, std::int64_t columns)
      : operand_{.rank = 2, .kind = Operand::Kind::Contiguous},
        sizes_{rows, columns},
        strides_{columns, 1} {
    operand_.data = data;
  }

  Part& narrow(int dim, std::int64_t first, std::int64_t length) {
    if (operand_.data) operand_.data = element(operand_, first * strides_[dim]);
    sizes_[dim] = length;
    if (dim > 0) operand_.kind = Operand::Kind::Strided;
    return *this;
  }

  Part& transpose() {
    std::swap(sizes_[0], sizes_[1]);
    std::swap(strides_[0], strides_[1]);
    operand_.kind = Operand::Kind::Strided;
    return *this;
  }

  operator Operand() const {
    Operand result = operand_;
    result.sizes = sizes_;
    result.strides = strides_;
    result.count = sizes_[0] * sizes_[1];
    return result;
  }

 private:
  Operand operand_;
  std::int64_t sizes_[2] = {1, 1};
  std::int64_t strides_[2] = {};
};

}  // namespace

std::int64_t head_tile_size(const Call& call) {
  return std::min(call.reads[0].sizes[0], kTileRows) *
         std::min(call.reads[1].sizes[0], kTileClasses);
}

Status head_in_tiles(Op op, const Call& call, float* room,
                     const std::function<Status(Op, const Call&)>& run) {
  const std::span<const Operand> in = call.reads;
  const std::span<const Operand> out = call.writes;
  Status status;
  const auto step = [&](Op part, std::initializer_list<Operand> writes,
                        std::initializer_list<Operand> reads, const Params& params = {}) {
    if (status.code == Status::Ok) status = run(part, {writes, reads, params});
  };
  for (std::int64_t first = 0; first < in[1].sizes[0]; first += kTileClasses) {
    const std::int64_t classes = std::min(kTileClasses, in[1].sizes[0] - first);
    auto params = call.params.as<LabelParams>();
    params.first_class += first;
    for (std::int64_t row = 0; row < in[0].sizes[0]; row += kTileRows) {
      const std::int64_t rows = std::min(kTileRows, in[0].sizes[0] - row);
      const auto rows_of = [&](const Operand& x) { return Part(x).narrow(0, row, rows); };
      const Part logits(room, rows, classes);
      step(Op::Gemm, {logits},
           {rows_of(in[0]), Part(in[1]).narrow(0, first, classes).transpose(), {}},
           GemmParams{.invariant = params.invariant});
      if (op == Op::Head) {
        step(Op::PickLogSoftmax, {rows_of(out[0]), rows_of(out[1])}, {logits, rows_of(in[2])},
             params);
        continue;
      }
      step(Op::PickLogSoftmaxGrad, {logits},
           {logits, rows_of(in[2]), rows_of(in[3]), rows_of(in[4])}, params);
      step(Op::Copy, {rows_of(out[0]).narrow(1, first, classes)}, {logits});
    }
  }
  return status;
}

}  // namespace accrue::detail::kernel
