// Many leaves' gradients, as lists for the kernels that measure and scale them.
#pragma once

#include <accrue/grad_mode.h>

#include <span>
#include <vector>

#include "runtime/tensor/launch.h"

namespace accrue::detail {

/// The gradients of distinct parameters, in order of device. Each kernel is launched once for each
/// device, and no function waits for one. A thread can have only one list at a time.
class GradientList {
 public:
  GradientList(const char* op, TensorList parameters);

  // The results have no dimensions, and are on the first gradient's device.

  /// In float64.
  Tensor norm(double p) const;
  /// Scales them, and tells in the same pass whether any is then not finite.
  Tensor scale_and_check(double factor);

  void scale(double factor);
  /// The factor has no dimensions.
  void scale(const Tensor& factor);
  void clamp(double limit);

 private:
  /// Calls `visit(device, operands)` for each device.
  template <class Visit>
  void for_each_device(const Visit& visit) const;
  /// Runs a kernel that measures a list, and returns each device's result.
  SmallVector<Tensor, 4> measure(Op kernel, ScalarType type, const kernel::Params& params) const;
  void unshare(std::span<const Operand> list);
  void begin_write();
  void launch_scale(std::span<const Operand> list, const Operand& factor,
                    const Tensor& non_finite = {}) const;

  const char* op_;
  const NoGradGuard no_grad_;
  std::vector<const Tensor*>& listed_;
  std::vector<Operand>& operands_;
};

}  // namespace accrue::detail
