// The arena's operands on a job's device, and jobs that accumulate them.
#pragma once

#include <memory>

#include "bench/workloads/workloads.h"

namespace worker {

class Operands {
 public:
  /// Jobs that live at the same time belong to one case, and get the same object.
  static std::shared_ptr<Operands> shared(const Arguments& arguments);
  explicit Operands(const Arguments& arguments);

  const Layout layout;

  /// On the device.
  std::byte* set(std::int64_t index) const;
  /// Copies the first set from the arena to the device.
  void upload() const;
  /// Copies it back, and returns it.
  const std::byte* fetch() const;

  Tensor sum_of(const Pair& pair) const;
  Tensor term_of(const Pair& pair) const;

 private:
  std::string device_;
  Mapping mapping_;
  Tensor on_host_;
  Tensor on_device_;
};

/// A job that takes the sets in turn, each with the step that `make` gave for it. Its check is
/// `before_check` and then one step on the first set.
Job over_sets(const Arguments& arguments,
              const std::function<Step(const Operands&, std::byte* set)>& make,
              const std::function<void(const Operands&)>& before_check = {});

/// One call of add_ for each tensor.
Job tensor_adds(const Arguments& arguments);

}  // namespace worker
