// Noticing that a checkpointed function has computed other values when it was run again.
#pragma once

#include <vector>

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// Keeps a few elements of each tensor that the function saves, since backward reads nothing else.
/// The host waits for no device.
class SpotCheck {
 public:
  /// Returns the number to pass to `compare`.
  std::size_t note(const Tensor& saved);

  /// Call these when the function runs again, each on the stream that has the tensor ready.
  void start();
  void compare(std::size_t number, const Tensor& saved);
  /// It is an error if any element differs or, if it `may_round_differently`, more than a few do so
  /// by much. On a device, the next wait raises it.
  void finish(bool may_round_differently);

 private:
  struct Spots {
    Tensor values;
    std::size_t tally;
    std::int64_t offset;
  };
  /// The new values of one device over the old.
  struct Tally {
    Device device;
    std::int64_t count = 0;
    Tensor ratios;
  };

  std::vector<Spots> spots_;
  std::vector<Tally> tallies_;
};

}  // namespace accrue::detail
