#include "runtime/accumulate/gradient_list.h"

#include <accrue/ops.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "kernels/families/lists.h"
#include "kernels/per_thread.h"
#include "runtime/accumulate/leaf_sum.h"
#include "runtime/tensor/checked_grad.h"
#include "runtime/tensor/list_overlap.h"
#include "runtime/tensor/pointwise.h"

namespace accrue::detail {
namespace {

/// Kept between calls, so that a warm step allocates nothing.
struct GradientListMemory {
  std::vector<const Tensor*> listed;
  std::vector<Operand> operands;
  std::vector<Operand> writes;
};

Tensor stack_on_first_device(SmallVector<Tensor, 4> parts) {
  for (Tensor& part : parts) part = part.to(parts[0].device());
  return stack(parts);
}

}  // namespace

GradientList::GradientList(const char* op, TensorList parameters)
    : op_(op),
      listed_(per_thread<GradientListMemory>().listed),
      operands_(per_thread<GradientListMemory>().operands) {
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
    operands_.push_back(operand(leaf_sum(*parameter).elements()));
  }
}

template <class Visit>
void GradientList::for_each_device(const Visit& visit) const {
  for (std::size_t first = 0, last = 0; first < listed_.size(); first = last) {
    const Device device = impl(*listed_[first]).device;
    while (last < listed_.size() && impl(*listed_[last]).device == device) ++last;
    visit(device, std::span<const Operand>(operands_).subspan(first, last - first));
  }
}

SmallVector<Tensor, 4> GradientList::measure(Op kernel, ScalarType type,
                                             const kernel::Params& params) const {
  SmallVector<Tensor, 4> parts;
  for_each_device([&](Device device, std::span<const Operand> list) {
    const Operand result = operand(parts.emplace_back(allocate(op_, {}, type, device)));
    launch(op_, kernel, {{&result, 1}, list, params});
  });
  return parts;
}

Tensor GradientList::norm(double p) const {
  SmallVector<Tensor, 4> parts;
  if (p > 0) {
    parts = measure(Op::ListNorm, kFloat64, kernel::ListNormParams{.p = p});
  } else {
    // Here the zeros that a sparse gradient leaves out matter.
    for (const Tensor* parameter : listed_) {
      const Tensor& gradient = parameter->grad();
      if (gradient.numel() > 0) parts.push_back(gradient.to_dense().to(kFloat64).norm(p));
    }
  }
  if (parts.empty()) return zeros({}, kFloat64);
  return parts.size() == 1 ? parts[0] : stack_on_first_device(std::move(parts)).norm(p);
}

/// In order of address, copies each gradient that starts before the last uncopied one ends.
void GradientList::unshare(std::span<const Operand> list) {
  std::vector<std::size_t> order(list.size());
  std::iota(order.begin(), order.end(), list.data() - operands_.data());
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return operands_[i].data; });
  const TensorImpl* kept = nullptr;
  for (const std::size_t i : order) {
    LeafSum& sum = leaf_sum(*listed_[i]);
    if (kept && may_overlap(*kept, sum.elements())) {
      sum.unshare();
      operands_[i] = operand(sum.elements());
    } else if (operands_[i].count > 0) {
      kept = &sum.elements();
    }
  }
}

/// Gradients that the program made to share memory are parted, or it would be changed twice.
void GradientList::begin_write() {
  for_each_device([&](Device /*device*/, std::span<const Operand> list) {
    if (find_overlap(list, {})) unshare(list);
  });
  for (const Tensor* parameter : listed_) {
    const TensorImpl& gradient = impl(parameter->grad());
    leaf_sum(*parameter).note_use_by(op_);
    gradient.storage->bump_version();
    if (gradient.sparse) impl(gradient.sparse->values).storage->bump_version();
  }
}

void GradientList::launch_scale(std::span<const Operand> list, const Operand& factor,
                                const Tensor& non_finite) const {
  std::vector<Operand>& writes = per_thread<GradientListMemory>().writes;
  writes.assign(list.begin(), list.end());
  writes.push_back(operand(non_finite));
  launch(op_, Op::Scale, {writes, {&factor, 1}});
}

void GradientList::scale(double factor) {
  if (factor == 1) return;
  begin_write();
  for_each_device([&](Device /*device*/, std::span<const Operand> list) {
    launch_scale(list, operand(Scalar(factor)));
  });
}

Tensor GradientList::scale_and_check(double factor) {
  SmallVector<Tensor, 4> parts;
  if (factor == 1) {
    parts = measure(Op::NonFinite, kBool, {});
  } else {
    begin_write();
    for_each_device([&](Device device, std::span<const Operand> list) {
      launch_scale(list, operand(Scalar(factor)),
                   parts.emplace_back(zeros({}, dtype(kBool).device(device))));
    });
  }
  if (parts.empty()) return zeros({}, kBool);
  return parts.size() == 1 ? parts[0] : stack_on_first_device(std::move(parts)).any();
}

void GradientList::scale(const Tensor& factor) {
  // There it costs nothing to look, and a factor of 1 saves a pass over the gradients.
  if (factor.device().is_cpu()) return scale(factor.item<double>());
  begin_write();
  for_each_device([&](Device device, std::span<const Operand> list) {
    launch_scale(list, operand(factor.to(device)));
  });
}

void GradientList::clamp(double limit) {
  begin_write();
  for (const Tensor* parameter : listed_) {
    const TensorImpl& x = leaf_sum(*parameter).elements();
    map_into(op_, Op::Minimum, x, x.dtype, x, Scalar(limit));
    map_into(op_, Op::Maximum, x, x.dtype, x, Scalar(-limit));
  }
}

}  // namespace accrue::detail
