// Adding several micro-batches' products to a weight's gradient in one pass over it.
#pragma once

#include "runtime/accumulate/contribution.h"
#include "runtime/core/mutex.h"

namespace accrue::detail {

/// A product with few rows reads and writes the whole gradient for very little arithmetic. So its
/// operands are copied and wait, until there are enough of them or something looks at the gradient.
///
/// Such products are always `chained` (kernels/families/gemm.h), whether they wait or not. A
/// float32 sum therefore gets the same bits whenever they are added, and reading or saving it in
/// mid-window changes nothing later.
class JoinedProducts final : public PendingWrites, public Pooled {
 public:
  /// Whether joining would pay. It depends on sizes and types alone.
  static bool suits(const Contribution& contribution, const TensorImpl& sum);

  /// Takes a contribution that suits, for a CPU tensor whose memory nothing else can reach.
  static void add(const Tensor& sum, const Contribution& contribution);

  /// Adds as much of what is waiting as `contribution` must come after.
  static void make_way(const Tensor& sum, const Contribution& contribution);

  /// Forgets what is waiting, for a sum that is about to be overwritten.
  static void drop(const Tensor& sum);

  void apply(const TensorImpl& sum) override;

 private:
  static JoinedProducts* of(const Tensor& sum);

  void multiply(const TensorImpl& sum);
  void add_to_rows(const Tensor& sum, const Tensor& index);
  void release();

  Mutex mutex_;  // Several threads may read a gradient at once.
  // What waits is left^T @ right, over the first `rows_` rows of both.
  Tensor left_;
  Tensor right_;
  std::int64_t rows_ = 0;
};

}  // namespace accrue::detail
