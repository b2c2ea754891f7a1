// Summing a window's gradients over the ranks of a group.
#pragma once

#include <accrue/train.h>

#include "runtime/core/function_ref.h"

namespace accrue::detail {

/// Gradients are copied into buckets, which every rank sends in the same order: last parameters
/// first, as backward finishes them. One more small sum then settles the weights, and which
/// parameters any rank used. `factor` brings a rank's gradients to a scale that all share.
class RankSums {
 public:
  struct Totals {
    double weight;
    bool is_open;  ///< Whether the window had a micro-batch.
    bool failed;
  };

  RankSums(ProcessGroup& group, const std::vector<Tensor>& parameters, std::int64_t bucket_bytes)
      : group_(group), parameters_(parameters), bucket_bytes_(bucket_bytes) {}

  /// Runs the window's last pass, and sends each bucket as soon as that has finished with it.
  void overlap(double factor, FunctionRef<void()> pass);
  /// Sends the rest, waits, and returns the totals of all ranks.
  Totals finish(Totals own, double factor);
  /// Replaces the gradient of each parameter that any rank used.
  void write_mean(double weight);

 private:
  struct Part {
    std::size_t parameter;
    std::size_t bucket;
    Tensor values;
    bool is_packed = false;
  };
  struct Bucket {
    Tensor values;
    std::size_t first_part;
    std::size_t end_part;
  };

  void start();
  void plan();
  double fingerprint() const;
  void pack(Part& part, double factor, bool has_gradients);
  void on_accumulated(Part& part, double factor);
  void send_rest(double factor, bool has_gradients);

  ProcessGroup& group_;
  const std::vector<Tensor>& parameters_;
  const std::int64_t bucket_bytes_;

  std::vector<std::pair<bool, ScalarType>> planned_for_;
  std::vector<Part> parts_;
  std::vector<Bucket> buckets_;
  Tensor tally_;

  bool started_ = false;
  std::size_t sent_ = 0;
  bool is_stale_ = false;  // A nested pass added to a gradient that had been sent.
};

}  // namespace accrue::detail
