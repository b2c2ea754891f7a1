// Summing a window's gradients over the ranks of a group.
#pragma once

#include <accrue/train.h>

#include "runtime/accumulate/sum_set.h"
#include "runtime/core/function_ref.h"

namespace accrue::detail {

/// Every rank sends buckets of gradients in the same order: last parameters first, as backward
/// finishes them. One more small sum then settles the weights, and which parameters any rank used.
/// `factor` brings a rank's gradients to a scale that all share.
///
/// For a group on a device, a bucket is a stretch of the memory that the sums live in, wherever
/// they are there and are wide. Any other bucket is a copy.
class RankSums {
 public:
  struct Totals {
    double weight;
    bool is_open;  ///< Whether the window had a micro-batch.
    bool failed;
  };

  RankSums(ProcessGroup& group, SumSet& sums, std::int64_t bucket_bytes)
      : group_(group), sums_(sums), parameters_(sums.leaves()), bucket_bytes_(bucket_bytes) {}

  /// A sum in place cannot be undone, and one of different sizes on a device never ends. So such a
  /// group must `meet` before a window's last pass or its flush.
  bool meets_first() const { return !group_.device().is_cpu(); }
  /// It is an error if the ranks would send different buckets. Returns whether any has a window
  /// open.
  bool meet(const char* op, bool is_open);

  /// Runs the window's last pass, and sends each bucket as soon as that has finished with it.
  void overlap(double factor, FunctionRef<void()> pass);
  /// Sends the rest, waits, and returns the totals of all ranks.
  Totals finish(Totals own, double factor);
  /// Replaces the gradient of each parameter that any rank used.
  void write_mean(double weight);
  /// Once its bucket has left, a sum is set aside, so that a nested pass adds to other memory. This
  /// puts it back.
  void give_back_sums() noexcept;

 private:
  struct Part {
    std::size_t parameter;
    std::size_t bucket;
    Tensor values;  ///< In place, the sum's slot.
    bool is_packed = false;
    std::optional<LeafSum::Contents> aside;
    Tensor late;  ///< What was added while it was aside.
  };
  struct Bucket {
    Tensor values;
    std::size_t first_part;
    std::size_t end_part;
    bool in_place;
  };
  /// Whether a parameter requires grad, its bucket's type, and where its slot is.
  using Kind = std::tuple<bool, ScalarType, Revision>;

  void start();
  void plan();
  Tensor slot(std::size_t parameter) const;
  std::span<Part> parts_of(const Bucket& bucket);
  double fingerprint() const;
  void check_agreement(const char* op, double sum_of_fingerprints) const;
  void send(const Bucket& bucket, double factor, bool has_gradients);
  void send_late_terms(double factor, bool has_gradients);
  void pack(Part& part, double factor, bool has_gradients);
  void on_accumulated(Part& part, double factor);
  void send_rest(double factor, bool has_gradients);

  ProcessGroup& group_;
  SumSet& sums_;
  const std::vector<Tensor>& parameters_;
  const std::int64_t bucket_bytes_;

  std::optional<Stream> meeting_stream_;
  std::vector<Kind> planned_for_;
  std::vector<Part> parts_;
  std::vector<Bucket> buckets_;
  Tensor tally_;

  bool started_ = false;
  std::size_t sent_ = 0;
  bool is_stale_ = false;  // A nested pass added to a gradient that had been sent.
};

}  // namespace accrue::detail
