// All of a model's gradients, as lists for the kernels.
#pragma once

#include <accrue/grad_mode.h>
#include <accrue/ops.h>
#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>
#include "runtime/tensor/checked_grad.h"
#include "runtime/tensor/list_overlap.h"
#include "runtime/tensor/pointwise.h"

namespace accrue::detail {

/// The gradients of distinct parameters, in order of device, each in memory of its own.
class Gradients {
 public:
  Gradients(const char* op, TensorList parameters) : op_(op) {
    listed_.clear();
    for (const Tensor& parameter : parameters) {
      if (checked_grad(op, parameter).defined()) listed_.push_back(&parameter);
    }
    // The norm is summed in the caller's order: an order of addresses would vary from run to run.
    std::ranges::sort(listed_, {}, [](const Tensor* p) { return std::pair(&impl(*p), p); });
    const auto same = [](const Tensor* a, const Tensor* b) { return a->is_same(*b); };
    listed_.erase(std::unique(listed_.begin(), listed_.end(), same), listed_.end());
    std::ranges::sort(listed_, {}, [](const Tensor* p) {
      return std::tuple(impl(*p).device.type(), impl(*p).device.index(), p);
    });

    operands_.clear();
    for (const Tensor* parameter : listed_) {
      Tensor& gradient = parameter->mutable_grad();
      const TensorImpl& found = impl(gradient);
      if (found.sparse && !found.sparse->coalesced) {
        *found.sparse = *impl(gradient.coalesce()).sparse;
      }
      const TensorImpl& numbers = elements(gradient);
      if (!numbers.dense && overlaps_itself(numbers.sizes, numbers.strides)) {
        gradient = gradient.clone();
      }
      operands_.push_back(operand(elements(gradient)));
    }
  }

  /// Calls `visit(device, operands)` for each device.
  template <class Visit>
  void for_each_device(const Visit& visit) const {
    for (std::size_t first = 0, last = 0; first < listed_.size(); first = last) {
      const Device device = impl(*listed_[first]).device;
      while (last < listed_.size() && impl(*listed_[last]).device == device) ++last;
      visit(device, std::span<const Operand>(operands_).subspan(first, last - first));
    }
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const Tensor* parameter : listed_) visit(parameter->grad());
  }

  /// Call before changing the elements. Gradients that the user made to share memory are parted,
  /// or that memory would be changed twice.
  void begin_write() {
    for_each_device([&](Device /*device*/, std::span<const Operand> list) {
      while (const auto overlap = find_overlap(list, {})) {
        const std::size_t i = &list[std::max(overlap->written, overlap->other)] - operands_.data();
        Tensor& gradient = listed_[i]->mutable_grad();
        gradient = gradient.clone();
        operands_[i] = operand(elements(gradient));
      }
    });
    for_each([](const Tensor& gradient) {
      impl(gradient).storage->bump_version();
      if (impl(gradient).sparse) elements(gradient).storage->bump_version();
    });
  }

  // These two wait for the devices.
  double norm(double p) const;
  bool are_finite() const;

  void scale(double factor);

  static const TensorImpl& elements(const Tensor& gradient) {
    const TensorImpl& whole = impl(gradient);
    return whole.sparse ? impl(whole.sparse->values) : whole;
  }

 private:
  template <class T>
  static std::vector<T>& kept_between_calls() {
    thread_local std::vector<T> list;
    return list;
  }

  const char* op_;
  const NoGradGuard no_grad_;
  std::vector<const Tensor*>& listed_ = kept_between_calls<const Tensor*>();
  std::vector<Operand>& operands_ = kept_between_calls<Operand>();
};

}  // namespace accrue::detail
