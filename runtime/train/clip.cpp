// Gradient clipping.
#include <accrue/grad_mode.h>
#include <accrue/nn/utils.h>
#include <accrue/ops.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

#include "runtime/tensor/checked_grad.h"
#include "runtime/tensor/list_overlap.h"
#include "runtime/tensor/pointwise.h"

namespace accrue {
namespace detail {
namespace {

/// The gradients of distinct parameters, in order of device, each in memory of its own.
class Gradients {
 public:
  Gradients(const char* op, TensorList parameters) : op_(op) {
    listed_.clear();
    for (const Tensor& parameter : parameters) {
      if (checked_grad(op, parameter).defined()) listed_.push_back(&parameter);
    }
    // The norm is summed in the caller's order: an order of addresses would vary from run to run.
    std::ranges::sort(listed_, {}, [](const Tensor* p) { return std::pair(p->body(), p); });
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

  double norm(double p) const;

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

double Gradients::norm(double p) const {
  SmallVector<Tensor, 4> parts;
  if (p > 0) {
    for_each_device([&](Device device, std::span<const Operand> list) {
      const Operand result = operand(parts.emplace_back(allocate(op_, {}, kFloat64, device)));
      const kernel::Value order = real(p);
      launch(op_, Op::ListNorm, {{&result, 1}, list, {&order, 1}});
    });
  } else {
    // Here the zeros that a sparse gradient leaves out matter.
    for_each([&](const Tensor& gradient) {
      if (gradient.numel() > 0) parts.push_back(gradient.to_dense().to(kFloat64).norm(p));
    });
  }
  if (parts.empty()) return 0;
  if (parts.size() == 1) return parts[0].item<double>();
  for (Tensor& part : parts) part = part.cpu();
  return stack(parts).norm(p).item<double>();
}

}  // namespace
}  // namespace detail

namespace nn::utils {

using detail::Gradients;
using detail::Op;
using detail::Operand;

double clip_grad_norm_(TensorList parameters, double max_norm, double norm_type,
                       bool error_if_nonfinite) {
  constexpr const char* kOp = "clip_grad_norm_";
  ACCRUE_CHECK(max_norm >= 0, kOp, ": max_norm is ", max_norm, ", but must not be negative.");
  ACCRUE_CHECK(!std::isnan(norm_type), kOp, ": norm_type is NaN.");
  Gradients gradients(kOp, parameters);
  const double norm = gradients.norm(norm_type);
  ACCRUE_CHECK(!error_if_nonfinite || std::isfinite(norm), kOp, ": the gradients' norm of order ",
               norm_type, " is ", norm, ", so they cannot be clipped. They are unchanged.");

  const double factor = max_norm / (norm + 1e-6);
  if (factor >= 1) return norm;
  gradients.begin_write();
  gradients.for_each_device([&](Device /*device*/, std::span<const Operand> list) {
    const Operand constant = detail::operand(Scalar(factor));
    detail::launch(kOp, Op::Scale, {list, {&constant, 1}});
  });
  return norm;
}

void clip_grad_value_(TensorList parameters, double clip_value) {
  constexpr const char* kOp = "clip_grad_value_";
  ACCRUE_CHECK(clip_value >= 0, kOp, ": clip_value is ", clip_value, ", but must not be negative.");
  Gradients gradients(kOp, parameters);
  gradients.begin_write();
  gradients.for_each([&](const Tensor& gradient) {
    const detail::TensorImpl& x = Gradients::elements(gradient);
    detail::map_into(kOp, Op::Minimum, x, x.dtype, {}, x, Scalar(clip_value));
    detail::map_into(kOp, Op::Maximum, x, x.dtype, {}, x, Scalar(-clip_value));
  });
}

}  // namespace nn::utils
}  // namespace accrue
