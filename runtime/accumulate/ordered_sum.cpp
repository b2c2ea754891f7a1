#include "runtime/accumulate/ordered_sum.h"

#include <accrue/ops.h>

#include "runtime/accumulate/outcome.h"
#include "runtime/device/host_memory.h"
#include "runtime/tensor/matrix.h"
#include "runtime/tensor/slices.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

using Use = OrderedSum::Use;

/// Calls `change` on the tensor's elements as a tensor of `sizes`.
void change_as(const Tensor& tensor, IntArrayRef sizes, FunctionRef<void(const Tensor&)> change) {
  const Tensor shaped = tensor.reshape(sizes);
  change(shaped);
  if (!shaped.is_alias_of(tensor)) copy(kAccumulateGrad, tensor, shaped.view(tensor.sizes()));
}

const Tensor& own_sum(Use& use, const Tensor& total, ScalarType type) {
  if (!use.sum.defined()) use.sum = zeros(total.sizes(), total.options().dtype(type));
  claim(use.sum);
  return use.sum;
}

Tensor waiting_rows(const Use& use, const Tensor& buffer) {
  claim(buffer);
  return row_range(buffer, 0, use.waiting);
}

/// Buffers that are too small are replaced by ones of at least `capacity` rows.
void keep_rows(Use& use, const Tensor& left, const Tensor& right, std::int64_t capacity) {
  const std::int64_t rows = left.size(0);
  if (rows == 0) return;
  for (const auto& [buffer, values] : {std::tie(use.left, left), std::tie(use.right, right)}) {
    if (!buffer.defined() || buffer.size(0) < use.waiting + rows) {
      Shape sizes = impl(values).sizes;
      sizes[0] = std::max(capacity, use.waiting + rows);
      Tensor larger = allocate(kAccumulateGrad, sizes, values.dtype(), values.device());
      if (use.waiting > 0) {
        copy(kAccumulateGrad, row_range(larger, 0, use.waiting), waiting_rows(use, buffer));
      }
      buffer = std::move(larger);
    }
    claim(buffer);
    copy(kAccumulateGrad, row_range(buffer, use.waiting, rows), values);
  }
  use.waiting += rows;
}

bool has_rows_like(const Tensor& buffer, const Tensor& values) {
  return !buffer.defined() ||
         (buffer.dtype() == values.dtype() && buffer.sizes().slice(1) == values.sizes().slice(1));
}

struct RowBlocks {
  std::int64_t length;  ///< It decides the rounding.
  std::int64_t joined;  ///< A multiple of that, which is worth waiting for when rows come in few.
};

/// Waiting rows take about half of the sum's bytes at most. Bfloat16 instructions take blocks of
/// any length at full speed, and cuBLAS needs long ones, since each is a launch.
RowBlocks blocks_for(const Tensor& left, const Tensor& right) {
  constexpr std::int64_t kUnit = 32;
  const std::int64_t height = left.size(1), width = right.size(1);
  const auto row_bytes = (height + width) * static_cast<std::int64_t>(elementSize(left.dtype()));
  const std::int64_t fitting =
      2 * height * width / std::max<std::int64_t>(row_bytes, 1) / kUnit * kUnit;
  if (left.device().is_cuda()) {
    const std::int64_t length = std::clamp<std::int64_t>(fitting, 256, 1024);
    return {length, length};
  }
  const std::int64_t most = std::clamp(fitting, kUnit, 6 * kUnit);
  // Rows as wide as a vocabulary come from linear_cross_entropy, in tiles of a multiple of 64.
  const std::int64_t longest = (row_bytes > (64 << 10) ? 2 : 3) * kUnit;
  const std::int64_t length =
      cpu_table().chain_unit(left.dtype()) > 1 ? kUnit : std::min(most, longest);
  return {length, most / length * length};
}

void multiply_rows(const Tensor& sum, const Tensor& left, const Tensor& right, bool adds = true) {
  const auto block = static_cast<std::int32_t>(blocks_for(left, right).length);
  change_as(sum, {left.size(1), right.size(1)}, [&](const Tensor& matrix) {
    gemm(kAccumulateGrad, matrix, {left, true}, {right, false}, {},
         {.accumulate = adds, .invariant = true, .block = block});
  });
}

bool add_product(Use& use, bool is_first, const Contribution::Product& product, const Tensor& total,
                 bool is_blank) {
  const auto rows_of = [&](const Tensor& factor, bool is_transposed) {
    const Tensor rows = is_transposed ? transposed_alias(factor) : factor;
    return compute_type(rows.dtype()) == total.dtype() ? rows : rows.to(total.dtype());
  };
  const Tensor left = rows_of(product.a, !product.a_transposed);
  const Tensor right = rows_of(product.b, product.b_transposed);
  if (!has_rows_like(use.left, left) || !has_rows_like(use.right, right)) return false;

  const auto sum = [&]() -> const Tensor& {
    return is_first ? total : own_sum(use, total, total.dtype());
  };
  const std::int64_t rows = left.size(0);
  // Whole blocks of a later use must not wait, since `add_rest` would not add them to its own sum.
  const RowBlocks blocks = blocks_for(left, right);
  const bool has_room = !total.device().is_cpu() || !host_memory::has_limit();
  const bool joins = has_room && is_first && 2 * rows <= blocks.joined;
  const std::int64_t block = joins ? blocks.joined : blocks.length;
  std::int64_t head = std::min(rows, (block - use.waiting % block) % block);
  // To copy a few more blocks takes less time than another pass over the sum.
  if (has_room && use.waiting > 0 && rows <= 2 * blocks.joined) {
    head += (rows - head) / block * block;
  }
  keep_rows(use, row_range(left, 0, head), row_range(right, 0, head), block);
  if (use.waiting > 0 && use.waiting % block == 0) {
    multiply_rows(sum(), waiting_rows(use, use.left), waiting_rows(use, use.right));
    if (std::exchange(use.waiting, 0) > block) use.left = use.right = Tensor();
  }
  const std::int64_t tail = (rows - head) % block, body = rows - head - tail;
  // With bfloat16 instructions a pass of zeros would show in the time, and to skip it changes no
  // bit.
  const bool overwrites =
      is_blank && body > 0 && total.device().is_cpu() && cpu_table().chain_unit(left.dtype()) > 1;
  if (is_blank && !overwrites) total.zero_();
  if (body > 0)
    multiply_rows(sum(), row_range(left, head, body), row_range(right, head, body), !overwrites);
  keep_rows(use, row_range(left, rows - tail, tail), row_range(right, rows - tail, tail), block);
  return true;
}

void scatter_waiting(const Use& use, const Tensor& sum) {
  scatter_add_rows(kAccumulateGrad, sum, 0, waiting_rows(use, use.left),
                   waiting_rows(use, use.right));
}

bool add_lookup(Use& use, bool is_first, const Contribution::Rows& rows, IntArrayRef sizes,
                const Tensor& total) {
  if (!has_rows_like(use.right, rows.values)) return false;
  const std::int64_t count = use.waiting + rows.index.numel();
  if (!is_first && !use.sum.defined() && rows.dim == 0 && total.dim() == 2 &&
      sizes == total.sizes() && 2 * count <= sizes[0]) {
    const Tensor values =
        rows.skip ? where((rows.index == *rows.skip).unsqueeze(1), 0, rows.values) : rows.values;
    keep_rows(use, rows.index, values, 2 * use.waiting);
    return true;
  }
  const Tensor& sum = is_first ? total : own_sum(use, total, total.dtype());
  if (use.waiting > 0) scatter_waiting(use, sum);
  use.waiting = 0;
  use.left = use.right = Tensor();
  change_as(sum, sizes, [&](const Tensor& table) {
    scatter_add_rows(kAccumulateGrad, table, rows.dim, rows.index, rows.values, rows.skip);
  });
  return true;
}

// Scattering adds the repeats of an index in order, on every back end.
void add_columns(Use& use, const Tensor& values, const Tensor& total) {
  const Tensor first_row = zeros({1}, total.options().dtype(kInt64)).expand({values.size(0)});
  scatter_add_rows(kAccumulateGrad, own_sum(use, total, kFloat64).view({1, total.numel()}), 0,
                   first_row, values);
}

}  // namespace

bool OrderedSum::add(std::size_t use, const Contribution& contribution, IntArrayRef sizes,
                     const Tensor& total) {
  const auto* product = contribution.as<Contribution::Product>();
  const auto* rows = contribution.as<Contribution::Rows>();
  const Use::Kind kind = product ? Use::kProducts : rows ? Use::kLookups : Use::kColumns;
  const bool is_blank = std::exchange(is_blank_, false);
  if (is_blank && !product) total.zero_();
  if (use == uses_.size() && is_first_) uses_.push_back({kind});
  if (use >= uses_.size() || uses_[use].kind != kind) return false;
  if (product) return add_product(uses_[use], use == 0, *product, total, is_blank);
  if (rows) return add_lookup(uses_[use], use == 0, *rows, sizes, total);
  add_columns(uses_[use], contribution.as<Contribution::ColumnSum>()->values, total);
  return true;
}

bool OrderedSum::end_micro_batch() {
  is_first_ = uses_.empty();
  const std::size_t reached = std::exchange(reached_, 0);
  return reached == 0 || reached == uses_.size();
}

void OrderedSum::add_rest(const Tensor& total) const {
  for (const Use& use : uses()) {
    if (use.sum.defined()) total.add_(use.sum);
    if (use.waiting == 0) continue;
    use.kind == Use::kProducts ? multiply_rows(total, use.left, use.right)
                               : scatter_waiting(use, total);
  }
}

std::vector<Use> OrderedSum::uses() const {
  std::vector<Use> all = uses_;
  for (Use& use : all) {
    if (use.sum.defined()) claim(use.sum);
    for (Tensor* rows : {&use.left, &use.right}) {
      *rows = use.waiting > 0 ? waiting_rows(use, *rows) : Tensor();
    }
  }
  return all;
}

}  // namespace accrue::detail
