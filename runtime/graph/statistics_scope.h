// Control over the running statistics of batch and instance norm, the one thing that a built-in
// forward pass changes. Whoever runs a program's forward pass more than once needs it.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "runtime/tensor/revision.h"

namespace accrue::detail {

/// Applies to the thread that makes it, while it lives. Scopes nest.
class StatisticsScope {
 public:
  enum class Updates : std::uint8_t {
    Skipped,   ///< For a recomputation or a trial. Scopes inside it skip them too.
    Undoable,  ///< For work that may have to be done again.
  };

  explicit StatisticsScope(Updates updates);
  StatisticsScope(const StatisticsScope&) = delete;
  StatisticsScope& operator=(const StatisticsScope&) = delete;
  ~StatisticsScope();

  /// Gives the statistics the values that they had when the scope began. It allocates nothing.
  void undo(const char* op);
  /// The first batch norm that has used a batch's own statistics in the scope, or else empty.
  std::string_view batch_norm() const { return batch_norm_; }

  // For the operations.

  static bool is_any_open();
  /// Whether these tensors, of which some may be undefined, are now to be updated.
  static bool allows_update(const char* op, TensorList statistics);
  /// `name` must be interned.
  static void note_batch_norm(std::string_view name);
  /// The last one that this thread has noted outside any scope since the previous call, or empty.
  static std::string_view take_unscoped_batch_norm();

 private:
  struct Original {
    Revision place;
    Tensor statistic;
    Tensor values;
  };

  const Updates updates_;
  StatisticsScope* const outer_;
  std::vector<Original> originals_;
  std::string_view batch_norm_;
};

/// Follows a batch norm's name in messages.
inline constexpr const char* kMixesSamples =
    " is in training mode or has no running statistics, so it normalises each micro-batch by its "
    "own statistics";

/// The error for a batch norm of this name in a split-invariant window.
[[noreturn]] void fail_split_invariance(const char* op, std::string_view batch_norm);

}  // namespace accrue::detail
