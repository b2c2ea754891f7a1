// Products for GemmParams::invariant.
//
// cuBLAS chooses its kernel, and with it the order of additions, by sizes, strides and alignment.
// So the product is cut along the dimension that holds the samples, and every block reaches cuBLAS
// with one shape, row-major and aligned.
#include <algorithm>

#include "kernels/cuda/families.h"
#include "kernels/cuda/matrix.h"
#include "kernels/families/gemm.h"
#include "kernels/walk.h"

namespace accrue::detail::kernel::cuda {
namespace {

constexpr std::int64_t kBlockRows = 512;
constexpr std::int64_t kMostMatrices = 16;
constexpr std::int64_t kBatchElements = 4 << 20;

/// One operand's blocks, of `length` positions along dimension `dim`.
class Blocks {
 public:
  Blocks(const Matrix& whole, int dim, std::int64_t length, Context& context)
      : whole_(whole), standard_(whole), dim_(dim), context_(context) {
    standard_.data = nullptr;
    standard_.sizes[dim] = length;
    standard_.strides[2] = 1;
    standard_.strides[1] = standard_.sizes[2];
    standard_.strides[0] = standard_.sizes[1] * standard_.sizes[2];
  }

  /// The block from `first` on: where it lies, or else padded in scratch memory.
  Matrix load(std::int64_t first, bool is_read = true) {
    const Matrix part = part_of(whole_, first);
    Matrix block = standard_;
    if (is_standard(part)) {
      block.data = part.data;
      return block;
    }
    if (!standard_.data) {
      standard_.data = context_.scratch(standard_.operand().count * elementSize(standard_.dtype));
      if (whole_.sizes[dim_] < standard_.sizes[dim_]) copy(standard_, constant_operand(0));
    }
    if (is_read) copy(like(part), part.operand());
    return standard_;
  }

  /// Writes back the block that was loaded from `first`.
  void store(std::int64_t first) const {
    const Matrix part = part_of(whole_, first);
    if (!is_standard(part)) copy(part, like(part).operand());
  }

 private:
  Matrix part_of(Matrix matrix, std::int64_t first) const {
    matrix.data = element(matrix.operand(), first * matrix.strides[dim_]);
    matrix.sizes[dim_] = std::min(standard_.sizes[dim_], matrix.sizes[dim_] - first);
    return matrix;
  }

  /// As much of the scratch memory as the part fills.
  Matrix like(const Matrix& part) const {
    Matrix result = standard_;
    result.sizes[dim_] = part.sizes[dim_];
    return result;
  }

  bool is_standard(const Matrix& part) const {
    for (int d = 0; d < 3; ++d) {
      if (part.sizes[d] != standard_.sizes[d]) return false;
      if (part.sizes[d] > 1 && part.strides[d] != standard_.strides[d]) return false;
    }
    return reinterpret_cast<std::uintptr_t>(part.data) % 256 == 0;
  }

  void copy(const Matrix& to, const Operand& from) const {
    const Operand target = to.operand();
    run(Op::Copy, {{&target, 1}, {&from, 1}, {}, compute_type(to.dtype)}, context_);
  }

  const Matrix whole_;
  Matrix standard_;
  const int dim_;
  Context& context_;
};

}  // namespace

void gemm_in_blocks(const Call& call, Context& context) {
  const Matrix out(call.writes[0]), a(call.reads[0]), b(call.reads[1]);
  const auto params = call.params.as<GemmParams>();
  const auto multiply = [&](const Matrix& c, const Matrix& left, const Matrix& right) {
    const Operand writes[] = {c.operand()};
    const Operand reads[] = {left.operand(), right.operand(), call.reads[2]};
    run(Op::Gemm, {writes, reads, GemmParams{params.alpha, params.accumulate}}, context);
  };

  if (params.block != 0) {
    // A shorter block comes only at the very end of a sum, whichever way that was cut.
    const std::int64_t depth = a.sizes[2], length = std::min<std::int64_t>(params.block, depth);
    Blocks lefts(a.t(), 1, length, context), rights(b, 1, length, context);
    for (std::int64_t first = 0; first < depth; first += length) {
      Matrix left = lefts.load(first), right = rights.load(first);
      left.sizes[1] = right.sizes[1] = std::min(length, depth - first);
      multiply(out, left.t(), right);
    }
    return;
  }

  const bool is_batch = call.writes[0].rank == 3;
  const std::int64_t largest =
      std::max(out.sizes[1] * out.sizes[2], a.sizes[2] * std::max(out.sizes[1], out.sizes[2]));
  const int dim = is_batch ? 0 : 1;
  const std::int64_t length =
      is_batch ? std::clamp<std::int64_t>(kBatchElements / largest, 1, kMostMatrices) : kBlockRows;
  Blocks outs(out, dim, length, context), lefts(a, dim, length, context);
  Blocks rights(b, dim, length, context);
  for (std::int64_t first = 0; first < out.sizes[dim]; first += length) {
    multiply(outs.load(first, params.accumulate), lefts.load(first),
             is_batch ? rights.load(first) : b);
    outs.store(first);
  }
}

}  // namespace accrue::detail::kernel::cuda
