// Seeded random programs of views, in-place operations, broadcasting and products.
#pragma once

#include <accrue/accrue.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace accrue::test {

/// A program is valid by construction: it changes nothing that a gradient will need, so any error
/// from its forward or backward pass is a fault. Its tensors are small and float64.
class RandomGraph {
 public:
  /// Makes one new value from earlier ones. The inputs are the first values.
  struct Step {
    std::string text;
    std::vector<std::size_t> operands;
    std::function<Tensor(const autograd::variable_list& operands)> apply;
  };

  /// With `sparse`, some lookups have row-sparse gradients.
  explicit RandomGraph(std::uint64_t seed, bool sparse = true);

  /// New leaves on `device`, the same every time. Most require grad, and some are not row-major.
  autograd::variable_list make_inputs(Device device) const;
  /// Runs the steps. The last gives a scalar that requires grad.
  Tensor run(const autograd::variable_list& inputs) const { return values(inputs).back(); }
  /// The inputs, then each step's result.
  autograd::variable_list values(const autograd::variable_list& inputs) const;
  const std::vector<Step>& steps() const { return steps_; }
  /// The program, one line per value.
  std::string describe() const;

 private:
  autograd::variable_list inputs_;
  std::vector<Step> steps_;
};

}  // namespace accrue::test
