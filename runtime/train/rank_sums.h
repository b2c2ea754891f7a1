// Summing a window's gradients over the ranks of a group.
#pragma once

#include <accrue/train.h>

#include "runtime/accumulate/sum_set.h"
#include "runtime/core/function_ref.h"
#include "runtime/train/agreement.h"
#include "runtime/train/loss_sum.h"

namespace accrue::detail {

/// The ranks first `meet`, to check that they will send the same buckets. Each then sends them in
/// one order: last parameters first, as backward finishes them. One more small sum settles the
/// weights, and which parameters any rank used. `factor` brings a rank's gradients to a scale that
/// all share.
///
/// For a group on a device, a bucket is a stretch of the memory that the sums live in, wherever
/// they are there and are wide. Any other bucket is a copy. If a gradient changes on any rank after
/// its bucket has left, all buckets are sent again.
class RankSums {
 public:
  struct Totals {
    double weight;
    bool failed;
    std::optional<double> loss;
  };

  /// The options have a group, and outlive this.
  RankSums(const AccumulatorOptions& options, SumSet& sums)
      : options_(options), group_(*options.group), sums_(sums), parameters_(sums.leaves()) {}

  /// Call it before a window's last pass or its flush. It is an error if the ranks would send
  /// different buckets. Returns whether any has a window open.
  bool meet(const char* op, bool is_open);

  /// Runs the window's last pass, and sends each bucket as soon as that has finished with it.
  void overlap(double factor, FunctionRef<void()> pass);
  /// Sends the rest, waits, and returns the totals of all ranks.
  Totals finish(Totals own, const LossSum& losses, double factor);
  /// Replaces the gradient of each parameter that any rank used.
  void write_mean(double weight);
  /// Once its bucket has left in place, a sum is set aside, so that a nested pass adds to other
  /// memory. This puts it back.
  void give_back_sums() noexcept;

 private:
  struct Part {
    std::size_t parameter;
    std::size_t bucket;
    Tensor values;                   ///< In place, the sum's slot.
    std::optional<Revision> packed;  ///< That of the sum, once it is ready to be sent.
    std::optional<LeafSum::Contents> aside;
    bool holds_share = false;  ///< Its slot must be sent again, though this rank has no such sum.
  };
  struct Bucket {
    Tensor values;
    std::size_t first_part;
    std::size_t end_part;
    bool in_place;
  };
  /// Whether a parameter requires grad, where it is, and where its slot is.
  using Kind = std::tuple<bool, Revision, Revision>;

  void plan();
  void describe();
  Tensor slot(std::size_t parameter) const;
  std::span<Part> parts_of(const Bucket& bucket);
  LeafSum& sum_of(const Part& part) const { return leaf_sum(parameters_[part.parameter]); }
  void copy_gradient(std::size_t parameter, const Tensor& target) const;
  void pack(Part& part);
  void send(const Bucket& bucket);
  void send_rest();
  void on_accumulated(Part& part);
  void take_back();
  void send_frozen();
  bool is_used(std::size_t parameter) const;

  const AccumulatorOptions& options_;
  ProcessGroup& group_;
  SumSet& sums_;
  const std::vector<Tensor>& parameters_;

  std::optional<Stream> meeting_stream_;
  std::vector<Kind> planned_for_;
  std::vector<Part> parts_;
  std::vector<Bucket> buckets_;
  Agreement agreement_;

  // Since the last meeting.
  double factor_ = 1;
  bool has_gradients_ = false;  // Without an open window, they are the last one's.
  std::size_t sent_ = 0;
  bool is_held_ = false;   // A callback may yet change any gradient.
  bool is_stale_ = false;  // One has changed since it was sent.
  Tensor tally_;
  std::vector<std::pair<std::size_t, Tensor>> frozen_;  // Parameters, and their sums.
};

}  // namespace accrue::detail
