#include "runtime/train/loss_sum.h"

#include <accrue/ops.h>

#include <algorithm>

#include "runtime/tensor/pointwise.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {

void LossSum::add(const char* op, const Tensor& loss, double factor) {
  if (impl(loss).device.is_cpu()) {
    on_host_ += factor * loss.item<double>();
    return;
  }
  claim(loss);
  const Tensor term = alias(impl(loss), {}, {});
  if (!on_device_.defined()) {
    on_device_ = allocate(op, {}, kFloat64, loss.device());
    map_into(op, Op::Add, impl(on_device_), kFloat64, Scalar(std::exchange(on_host_, 0)),
             impl(term), Scalar(factor));
    return;
  }
  claim(on_device_);
  map_into(op, Op::Add, impl(on_device_), kFloat64, impl(on_device_),
           impl(term.to(on_device_.device())), Scalar(factor));
}

bool LossSum::include(const Tensor& part) {
  if (std::ranges::any_of(captured_, [&](const Tensor& each) { return each.is_same(part); })) {
    return false;
  }
  captured_.push_back(part);
  return true;
}

Tensor LossSum::total() const {
  Tensor sum = on_device_;
  if (sum.defined()) claim(sum);
  for (const Tensor& each : captured_) {
    claim(each);
    sum = sum.defined() ? sum + each.to(sum.device()) : each;
  }
  if (!sum.defined()) return full({}, on_host_, kFloat64);
  return on_host_ == 0 ? sum : sum + on_host_;
}

std::pair<double, double> LossSum::read_with(const Tensor& other) const {
  if (!on_device_.defined() && captured_.empty()) return {on_host_, other.item<double>()};
  const Tensor sum = total();
  const Tensor both = stack({sum, other.to(sum.device())}).cpu();
  return {both[0].item<double>(), both[1].item<double>()};
}

}  // namespace accrue::detail
