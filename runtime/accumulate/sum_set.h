// The sums of the leaves that one Accumulator lists.
#pragma once

#include <accrue/train.h>

#include <optional>
#include <vector>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/tensor/invariance.h"
#include "runtime/tensor/revision.h"

namespace accrue::detail {

constexpr const char* precision_name(Precision precision) {
  constexpr const char* kNames[] = {"Float32", "Native", "Kahan", "Stochastic"};
  return kNames[static_cast<int>(precision)];
}

/// One leaf's share of an open window. Either may be undefined, and `sum` may be sparse.
struct PartialSum {
  Tensor sum;
  Tensor compensation;                ///< For Precision::Kahan. It has the sum's type and sizes.
  std::vector<OrderedSum::Use> uses;  ///< In a split-invariant window, where `sum` is the total.
};

/// While it lives, each leaf's sum follows a policy of the set's: a type, a way of rounding, and
/// perhaps a slice of one flat buffer. It knows nothing of weights or of micro-batches' losses.
class SumSet {
 public:
  /// Uses the options' `precision`, `flat`, `buffer` and `split_invariant`.
  SumSet(const char* op, const std::vector<Tensor>& leaves, const AccumulatorOptions& options);
  SumSet(const SumSet&) = delete;
  SumSet& operator=(const SumSet&) = delete;
  ~SumSet();

  /// The floating ones, each once, in the order in which they were first listed.
  const std::vector<Tensor>& leaves() const { return leaves_; }
  /// Undefined unless the options ask for it.
  const Tensor& flat() const { return flat_; }
  ScalarType sum_type(std::size_t i) const { return members_[i].policy.sum_type(impl(leaves_[i])); }

  /// Makes the sums follow this set again, whatever has been set or converted since. If `afresh`,
  /// it clears them too.
  void take_charge(const char* op, bool afresh);
  /// From now until `stop_rounding`, sums round as the precision says. Stochastic rounding in the
  /// next pass depends only on `ticket`.
  void start_rounding(RandomTicket ticket);
  void stop_rounding();
  void clear();
  /// Multiplies the sums, and what they have lost, by a power of two.
  void rescale(const char* op, double factor);
  /// For a split-invariant window. It is an error if a leaf had other uses than before.
  void end_micro_batch();
  void finish_order();
  /// Zeros the part of the flat buffer of each leaf that has no sum.
  void zero_unused_slices();

  /// Gives a buffer to each trainable leaf on `device` that has none, for as long as this set
  /// lives. Those of one type are slices of one arena. They move only if leaves are frozen,
  /// unfrozen or converted.
  /// `of_compensation` does the same for what Kahan sums have lost.
  void fix_addresses(const char* op, Device device, bool of_compensation);
  /// If the sum's buffer is a slice of an arena or of the flat buffer, that slice in one dimension,
  /// with the padding after it. Otherwise undefined.
  Tensor slot(std::size_t i) const;
  /// Makes the undefined sums of these leaves zeros in their buffers, for a graph to add to.
  void start_from_zero(const char* op, std::span<const std::size_t> reached);

  /// While it lives the sums are undefined or, for a capture, seem to be in their buffers. Then
  /// they are what they were.
  class SetAside {
   public:
    enum Purpose : std::uint8_t { kForNothing, kForCapture };

    SetAside(SumSet& set, Purpose purpose);
    SetAside(const SetAside&) = delete;
    SetAside& operator=(const SetAside&) = delete;
    ~SetAside();

    bool has_sums() const;
    /// The leaves to which the capture has added.
    std::vector<std::size_t> reached() const;

   private:
    struct Kept {
      LeafSum::Contents contents;
      SumPolicy policy;
    };

    SumSet& set_;
    std::vector<Kept> kept_;
  };

  /// Divides the sums and clips them to `max_norm`, in one pass, and waits for no device. With a
  /// limit it returns their norm before clipping, and without, whether any is not finite. Such sums
  /// are left unspecified.
  Tensor settle(const char* op, double divisor, std::optional<double> max_norm);

  /// Notes the present values of the leaves and their sums.
  void stamp();
  void stamp_sums();
  /// The first leaf whose sum, or whose own value, has changed since `stamp`. Null if none has.
  const Tensor* find_changed_sum() const;
  const Tensor* find_changed_leaf() const;
  /// The first leaf whose sum a backward pass has changed since `stamp`, and that no step has used.
  const Tensor* find_unused_gradient() const;
  /// The first that had a sum at `stamp`, which has since been dropped, or used by a known
  /// operation or another set.
  const Tensor* find_misused_sum() const;

  /// For checkpoints. It makes no copies.
  PartialSum partial_sum(std::size_t i) const;
  /// Takes over tensors whose types, sizes and devices the caller has checked.
  void restore(std::size_t i, PartialSum part);

 private:
  struct Member {
    Member() = default;
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member() {
      if (sum) sum->forget(policy);
    }

    LeafSum* sum = nullptr;
    SumPolicy policy;
    Tensor compensation_buffer;  // From fix_addresses.
    Revision leaf_seen;
    Revision sum_seen;
  };

  void lay_out_flat(const char* op);
  void claim_sums() const;
  bool is_slice(std::size_t i) const;
  static Tensor slice_like(const Tensor& leaf, const Tensor& memory, std::int64_t offset);

  const std::vector<Tensor> leaves_;
  const Precision precision_;
  const bool is_flat_;
  const Tensor given_buffer_;
  std::optional<Invariance> invariance_;
  Tensor flat_;
  std::vector<Tensor> arenas_;
  bool fixes_compensation_ = false;
  std::vector<Member> members_;  // One for each leaf. The sums point into it.
};

}  // namespace accrue::detail
