// Gemm: the loops that carry out a Plan on blocks of the output. Products on bfloat16 instructions,
// and those that ask for one chain of additions, are in chained.inl. f64 is handed to Eigen.
#include <algorithm>

#include "kernels/cpu/family.h"
#include "kernels/cpu/gemm/f64.h"
#include "kernels/cpu/gemm/plan.h"
#include "kernels/cpu/gemm/split.h"
#include "kernels/cpu/tasks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/chained.inl"
#include "kernels/cpu/gemm/finish-inl.h"
#include "kernels/cpu/gemm/operands.inl"
#include "kernels/cpu/gemm/update-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

using gemm::Plan;

constexpr gemm::TileWidth kWidth{kLanes, kPanel};

// Where one thread's buffers start in its scratch memory. Packed A is first.
struct Layout {
  explicit Layout(const Plan& plan)
      : a_stride(spaced(plan.k_block)),
        panel_stride(spaced(gemm::divide(plan.k_block, plan.depth) * kPanel)),
        stage_stride(spaced(plan.column_block)),
        b(plan.pack_a || plan.depth > 1 ? std::max(plan.a_block_rows, kPanel) * a_stride : 0),
        stage(b + (plan.pack_b ? plan.column_block / kPanel : 1) * panel_stride),
        finish(stage + (plan.staged ? plan.row_block * stage_stride : 0)),
        size(finish + (plan.staged ? kFinishRoom : 0)) {}

  Index a_stride, panel_stride, stage_stride;
  Index b, stage, finish, size;
};

class Multiplier {
 public:
  Multiplier(const Plan& plan, const Layout& layout, float* scratch)
      : plan_(plan), layout_(layout), scratch_(scratch) {}

  void run(const Product& p) {
    if (p.m <= plan_.row_block && p.n <= plan_.column_block) return sum_block(p, false);
    for (Index column = 0; column < p.n; column += plan_.column_block) {
      const Index columns = std::min(plan_.column_block, p.n - column);
      for (Index row = 0; row < p.m; row += plan_.row_block) {
        const bool b_is_ready = row > 0 && p.k <= plan_.k_block && p.k % plan_.depth == 0;
        sum_block(p.block(0, row, std::min(plan_.row_block, p.m - row), column, columns),
                  b_is_ready);
      }
    }
  }

 private:
  // Sums over all of k, for a block that fits the buffers.
  void sum_block(const Product& p, bool b_is_ready) {
    const Panels stage{scratch_ + layout_.stage, layout_.stage_stride};
    const Panels sums = plan_.staged ? stage : Panels{p.c.floats(), p.c.row_stride};
    Panels addend{nullptr, 0};
    if (!plan_.staged && p.has_bias()) addend = {p.bias.floats(), p.bias.row_stride};
    if (!plan_.staged && p.accumulate) addend = sums;
    if (plan_.loads_stage) pack(p.accumulate ? p.c : p.bias, p.m, p.n, addend = stage);
    if (p.k == 0) std::fill_n(stage.data, p.m * stage.row_stride, 0.0F);

    const Index width = plan_.staged ? round_up(p.n * plan_.depth, kLanes) : p.n;
    for (Index first = 0; first < p.k;) {
      // What is left of k after the last whole step becomes a block of its own, padded with zeros.
      Index length = std::min(plan_.k_block, p.k - first);
      const bool ragged = length < plan_.depth;
      if (!ragged) length &= -plan_.depth;
      steps_ = gemm::divide(length, plan_.depth);
      if (!b_is_ready) prepare_b(p.b.from(first, 0), length, p.n);

      const bool pack_a = plan_.pack_a || ragged;
      const Index block_rows = pack_a ? plan_.a_block_rows : p.m;
      for (Index row = 0; row < p.m; row += block_rows) {
        const Index rows = std::min(block_rows, p.m - row);
        multiply(as_rows(p.a.from(row, first), rows, length, pack_a), rows, width, below(sums, row),
                 below(addend, row), static_cast<float>(p.alpha));
      }
      addend = sums;
      first += length;
    }
    float* const room = scratch_ + layout_.finish;
    if (plan_.loads_stage) return write_sums(p.c, p.m, p.n, stage, room);
    if (plan_.staged) finish(p, stage, plan_.depth, room);
  }

  static Panels below(const Panels& matrix, Index rows) {
    return {matrix.data + rows * matrix.row_stride, matrix.row_stride, matrix.panel_stride};
  }

  Panels as_rows(const Matrix& matrix, Index rows, Index length, bool copy) const {
    if (!copy) return {matrix.floats(), matrix.row_stride};
    const Panels packed{scratch_, layout_.a_stride};
    pack(matrix, rows, length, packed);
    return packed;
  }

  void prepare_b(const Matrix& b, Index length, Index columns) {
    // A lone, narrow panel has no gaps, which would leave some of the cache's sets unused.
    const Index packed_width = std::min(round_up(columns * plan_.depth, kLanes), kPanel);
    const Panels packed{scratch_ + layout_.b, packed_width, layout_.panel_stride};
    const Index whole = whole_columns_ = columns * plan_.depth / kPanel * kPanel;
    b_ = plan_.pack_b ? packed : Panels{b.floats(), b.row_stride};
    b_edge_ = {column_of(b_, whole), b_.row_stride};
    if (plan_.depth > 1) {
      const Matrix by_column = b.transposed();
      const bool copy = !by_column.has_float_rows() || length < plan_.depth;
      const auto weave =
          with_depth(plan_.depth, [](auto depth) { return &interleave<decltype(depth)::value>; });
      weave(as_rows(by_column, columns, length, copy), columns, steps_, packed);
      b_edge_ = packed;
    } else if (plan_.pack_b) {
      pack(b, length, columns, packed);
    } else if (columns % kLanes != 0) {
      pack(b.from(0, whole), length, columns - whole, packed);
      b_edge_ = packed;
    }
  }

  // Strip t takes rows t, t + strips, t + 2 * strips and so on. That evens out the strips' heights,
  // and each row of a strip runs on into the next strip's, so prefetchers see a few long streams.
  void multiply(const Panels& a, Index rows, Index width, const Panels& c, const Panels& addend,
                float alpha) const {
    Index strips = rows <= plan_.tile_rows ? 1 : ceil_div(rows, plan_.tile_rows);
    if (strips > 16) strips |= 1;  // Rows that are a large power of two apart share a cache set.
    const Index height = strips == 1 ? rows : rows / strips;
    const Index taller = rows - height * strips;
    const auto striped = [strips](const Panels& matrix, Index first) {
      return Striped{below(matrix, first).data, matrix.row_stride, matrix.row_stride * strips};
    };
    // An edge is done while its strip of A is still in the cache, or else goes through the stack.
    // A strip of C likewise stays there from one chain to the next.
    const bool one_by_one = (whole_columns_ > 0 && whole_columns_ < width) || width % kLanes != 0 ||
                            steps_ > plan_.chain;
    for (Index first = 0; first < strips;) {
      const bool tall = first < taller;
      const Index count = one_by_one ? 1 : (tall ? taller : strips) - first;
      const Index tile_rows = tall ? height + 1 : height;
      for (Index step = 0; step < steps_; step += plan_.chain) {
        Strips s{striped({a.data + step * plan_.depth, a.row_stride}, first),
                 below(b_, step),
                 striped(c, first),
                 striped(step == 0 ? addend : c, first),
                 count,
                 whole_columns_,
                 std::min(plan_.chain, steps_ - step),
                 alpha != 1 ? &alpha : nullptr};
        if (whole_columns_ > 0) {
          (plan_.sweeps ? sweep_kernel(tile_rows)
                        : strip_kernel(plan_.depth, tile_rows, kTileVectors))(s);
        }
        if (whole_columns_ < width) {
          multiply_edge(s, below(b_edge_, step), tile_rows, width - whole_columns_);
        }
      }
      first += count;
    }
  }

  // The last, narrower tile of the strips. One that ends inside a vector goes by way of the stack.
  void multiply_edge(Strips& s, const Panels& b, Index rows, Index columns) const {
    s.b = b;
    s.c.data += whole_columns_;
    if (s.addend.data != nullptr) s.addend.data += whole_columns_;
    s.columns = columns;
    const StripKernel kernel = strip_kernel(plan_.depth, rows, ceil_div(columns, kLanes));
    if (columns % kLanes == 0) return kernel(s);

    HWY_ALIGN float tile[kTileRows * kPanel];
    const Striped c = std::exchange(s.c, {tile, 0, kPanel});
    const Striped addend = std::exchange(s.addend, {});
    kernel(s);
    for_each_vector<float>(columns, [&](Index i, auto count) HWY_ATTR {
      for (Index r = 0; r < rows; ++r) {
        Floats sum = load(tile + r * kPanel + i);
        if (addend.data != nullptr) {
          sum = sum + load(addend.data + r * addend.row_stride + i, count);
        }
        store(sum, c.data + r * c.row_stride + i, count);
      }
    });
  }

  const Plan& plan_;
  const Layout& layout_;
  float* scratch_;
  // The current block of B: its whole panels, the narrower one after them, and its height.
  Panels b_{};
  Index whole_columns_ = 0;
  Panels b_edge_{};
  Index steps_ = 0;
};

Status run_gemm(const Call& call) noexcept {
  if (call.writes[0].count == 0) return {};
  Product product = Product::of(call);
  const auto params = call.params.as<GemmParams>();
  if (product.c.dtype == kFloat64) return gemm::multiply_f64(product, kLanes, params.invariant);

  const BlockKernel& kernel = block_kernel(product.a.dtype);
  if (kernel.terms == 2 && can_chain(product)) return multiply_chained(kernel, product);
  const bool is_uneven = params.uneven && product.a.dtype == kFloat32;
  Index chain = 0;
  if (params.invariant && !params.chained) {
    chain = params.block != 0 ? params.block
            : is_uneven       ? gemm::kUnevenSteps
                              : gemm::kInvariantSteps;
  }
  Plan plan = gemm::make_plan(product, kWidth, chain);
  if (params.chained && !plan.is_update && can_chain(product)) {
    return multiply_chained(kernel, product);
  }
  if (is_uneven) plan.chain = gemm::kUnevenSteps;

  const gemm::Split split(product, 4, kPanel, [&](Index rows, Index columns) {
    return gemm::cost(product, plan, kWidth, rows, columns);
  });
  if (plan.is_update) {
    return split.run(product, update_room(product),
                     [](const Product& block, float* room) HWY_ATTR { update(block, room); });
  }
  const Layout layout(plan);
  return split.run(product, layout.size, [&](const Product& block, float* room) HWY_ATTR {
    Multiplier(plan, layout, room).run(block);
  });
}

}  // namespace

void add_gemm(Table& table) {
  table[Op::Gemm] = run_gemm;
  table.chain_unit = [](ScalarType type) noexcept { return block_kernel(type).k_unit(); };
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ACCRUE_EXPORT_FAMILY(add_gemm)
#endif
