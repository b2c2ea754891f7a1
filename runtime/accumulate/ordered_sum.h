// A leaf's gradient, summed in an order that no split into micro-batches changes.
#pragma once

#include <vector>

#include "runtime/accumulate/contribution.h"
#include "runtime/tensor/revision.h"

namespace accrue::detail {

/// Each use of the leaf, such as an embedding and the head that is tied to it, brings a sequence of
/// rows over the window. Where an addition rounds depends only on a row's place in its sequence:
///
/// - Products are added a block of rows at a time. Rows that do not fill one are copied, and wait.
/// - Lookups are added row by row.
/// - Column sums are added row by row, in float64.
///
/// The first use adds to the `total`, which is dense and wide. The others must not come in between,
/// so they have sums of their own until the end. A lookup just keeps its rows while they are few.
class OrderedSum {
 public:
  struct Use {
    enum Kind : std::uint8_t { kProducts, kLookups, kColumns };

    Kind kind;
    Tensor sum;  ///< Contiguous, with the leaf's sizes. Undefined until it is needed.
    // The first `waiting` rows of these are yet to be added: left^T @ right, or right[i] to row
    // left[i].
    Tensor left, right;
    std::int64_t waiting = 0;
  };

  /// If the total `is_blank`, it is uninitialised, and the next call must be `add`.
  explicit OrderedSum(bool is_blank) : is_blank_(is_blank) {}
  /// From saved uses.
  explicit OrderedSum(std::vector<Use> uses) : uses_(std::move(uses)), is_first_(false) {}

  /// Uses are told apart by the order in which a micro-batch reaches them.
  std::size_t next_use() { return reached_++; }
  /// Takes a Product of matrices, Rows or a ColumnSum, for the leaf seen as a tensor of `sizes`.
  /// Returns false, having done nothing, if earlier micro-batches had no such use.
  bool add(std::size_t use, const Contribution& contribution, IntArrayRef sizes,
           const Tensor& total);
  /// Returns false if the micro-batch had some of the uses, but not all.
  bool end_micro_batch();

  /// Adds all that the total lacks to it, or to a copy of it.
  void add_rest(const Tensor& total) const;

  /// With just the rows that wait. They are ready on the current stream.
  std::vector<Use> uses() const;

  // While the program looks at a copy with the rest added: the total, and the copy as it was made.
  Tensor hidden;
  Revision shown;

 private:
  std::vector<Use> uses_;
  std::size_t reached_ = 0;
  bool is_first_ = true;
  bool is_blank_ = false;
};

}  // namespace accrue::detail
