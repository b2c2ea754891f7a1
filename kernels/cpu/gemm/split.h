// Cuts a product's output into blocks for the threads.
#pragma once

#include <algorithm>
#include <limits>
#include <numeric>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/gemm/product.h"
#include "kernels/cpu/tasks.h"

namespace accrue::detail::kernel::cpu::gemm {

/// Elements have the same bits however the output is cut.
class Split {
 public:
  /// Blocks start at multiples of the units. `cost(rows, columns)` estimates a block's cycles.
  template <class Cost>
  Split(const Product& product, Index row_unit, Index column_unit, const Cost& cost)
      : row_unit_(row_unit), column_unit_(column_unit), blocks_(product.batch) {
    constexpr double kThreadCost = 12000;
    if (product.batch == 1 && product.is_tiny()) return;
    const double work = cost(product.m, product.n) * static_cast<double>(product.batch);
    if (work < 2 * kThreadCost) return;
    threads_ = static_cast<Index>(std::min<double>(thread_count(), work / kThreadCost));
    if (product.batch >= 4 * threads_) return;

    const Index parts = threads_ / std::gcd(threads_, product.batch);
    double best = std::numeric_limits<double>::infinity();
    for (Index across = 1; across <= parts; ++across) {
      if (parts % across != 0) continue;
      // Cutting rows short makes neighbours fetch each other's cache lines, so it has to earn more.
      const double time = cost(largest(product.m, row_unit, parts / across),
                               largest(product.n, column_unit, across)) *
                          (across > 1 ? 1.05 : 1);
      if (time < best) {
        best = time;
        column_parts_ = across;
      }
    }
    row_parts_ = parts / column_parts_;
    blocks_ *= parts;
  }

  Product largest_block(const Product& product) const {
    return product.block(0, 0, largest(product.m, row_unit_, row_parts_), 0,
                         largest(product.n, column_unit_, column_parts_));
  }

  /// Calls visit(block, room) for each block, with `room` floats of its thread's scratch.
  template <class Visit>
  Status run(const Product& product, Index room, const Visit& visit) const {
    return parallel_for_with_room<float>(
        threads_, 1, room, [&](Index thread, Index, float* memory) {
          if (blocks_ == 1) return visit(product, memory);
          for (Index i = blocks_ * thread / threads_; i < blocks_ * (thread + 1) / threads_; ++i) {
            const Product part = block(product, i);
            if (part.m > 0 && part.n > 0) visit(part, memory);
          }
        });
  }

 private:
  static Index largest(Index total, Index unit, Index parts) {
    return std::min(total, round_up(ceil_div(total, parts), unit));
  }

  /// Where part `index` of `parts` begins.
  static Index boundary(Index total, Index unit, Index index, Index parts) {
    return std::min(total, ceil_div(total, unit) * index / parts * unit);
  }

  Product block(const Product& product, Index index) const {
    const Index parts = row_parts_ * column_parts_;
    if (parts == 1) return product.block(index, 0, product.m, 0, product.n);
    const Index down = index % parts / column_parts_;
    const Index across = index % column_parts_;
    const Index row = boundary(product.m, row_unit_, down, row_parts_);
    const Index column = boundary(product.n, column_unit_, across, column_parts_);
    return product.block(index / parts, row,
                         boundary(product.m, row_unit_, down + 1, row_parts_) - row, column,
                         boundary(product.n, column_unit_, across + 1, column_parts_) - column);
  }

  Index row_unit_;
  Index column_unit_;
  Index threads_ = 1;
  Index row_parts_ = 1;
  Index column_parts_ = 1;
  Index blocks_;
};

}  // namespace accrue::detail::kernel::cpu::gemm
