// Visits the elements of several strided operands together, in runs along one dimension.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "kernels/api.h"

namespace accrue::detail::kernel {

/// The address `offset` elements into an operand.
inline void* element(const Operand& operand, std::int64_t offset) {
  return static_cast<std::byte*>(operand.data) +
         offset * static_cast<std::int64_t>(elementSize(operand.dtype));
}

/// Puts the dimensions of `operand` whose size is not 1 in `order`, from the smallest stride up.
/// Returns how many there are.
int memory_order(const Operand& operand, int* order);

/// An index space, innermost dimension first, with each operand's strides through it. Dimensions
/// that every operand crosses evenly are merged, and those of size 1 are dropped.
class Walk {
 public:
  static constexpr int kMaxOperands = 6;
  /// One number of elements for each operand.
  using Offsets = std::array<std::int64_t, kMaxOperands>;

  struct Dim {
    std::int64_t size;
    Offsets strides;
  };

  /// A single element; add_outer() builds on it.
  Walk() { dims_[0] = {1, {}}; }

  /// The shape of operands[0], in the order of its memory. The others broadcast to it; constant and
  /// absent ones get strides of 0.
  explicit Walk(std::span<const Operand* const> operands);

  /// Adds a dimension outside all the present ones.
  void add_outer(const Dim& dim);

  int rank() const { return rank_; }  ///< At least 1.
  std::int64_t count() const { return count_; }
  const Dim& dim(int index) const { return dims_[index]; }
  /// The step between neighbours in a run.
  std::int64_t stride(int operand) const { return dims_[0].strides[operand]; }

  /// The same walk with one dimension held at 0.
  Walk without(int index) const;

  /// Where each operand has the element at `position`, which is below count().
  Offsets offsets(std::int64_t position) const;

  /// Calls visit(offsets, length) for the runs that make up positions [begin, end), in order.
  template <class Visit>
  void for_each_run(std::int64_t begin, std::int64_t end, const Visit& visit) const {
    if (begin >= end) return;
    std::int64_t index[kMaxRank];
    Offsets at = locate(begin, index);
    while (true) {
      const std::int64_t length = std::min(dims_[0].size - index[0], end - begin);
      visit(static_cast<const Offsets&>(at), length);
      begin += length;
      if (begin == end) return;
      int d = 0;
      do {
        if (index[d] != 0) move(at, d, -index[d]);
        index[d++] = 0;
      } while (index[d] + 1 == dims_[d].size);
      ++index[d];
      move(at, d, 1);
    }
  }

 private:
  Offsets locate(std::int64_t position, std::int64_t* index) const;

  void move(Offsets& at, int d, std::int64_t steps) const {
    for (int k = 0; k < kMaxOperands; ++k) at[k] += steps * dims_[d].strides[k];
  }

  int rank_ = 1;
  std::int64_t count_ = 1;
  Dim dims_[kMaxRank];
};

/// A walk over all but the last dimension of these operands, in which an element is a whole row.
Walk walk_of_rows(std::initializer_list<Operand> operands);

/// A reduction's dimensions. Operand 0 of both walks is the input; the outputs follow in `kept`.
struct ReducedDims {
  enum class Order : std::uint8_t { Memory, RowMajor };
  ReducedDims(const Operand& in, std::span<const Operand> outs, Order order);

  Walk kept;
  Walk reduced;
};

}  // namespace accrue::detail::kernel
