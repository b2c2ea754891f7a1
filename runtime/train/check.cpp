// check_accumulation.
#include <accrue/ops.h>

#include <cmath>
#include <ostream>

#include <accrue/grad_mode.h>
#include <accrue/train.h>
#include "runtime/accumulate/leaf_sum.h"

namespace accrue {

using namespace detail;

namespace {

constexpr const char* kCheck = "check_accumulation";

/// Sets the parameters' gradients, and the buffers that hold them, aside while it lives.
class SetAside {
 public:
  explicit SetAside(const std::vector<Tensor>& parameters) : parameters_(parameters) {
    saved_.reserve(parameters.size());
    for (const Tensor& each : parameters) saved_.push_back(leaf_sum(each).exchange({}));
  }
  SetAside(const SetAside&) = delete;
  SetAside& operator=(const SetAside&) = delete;

  // Backwards, so that a parameter listed twice ends with what was taken first.
  ~SetAside() {
    for (std::size_t i = saved_.size(); i-- > 0;) {
      leaf_sum(parameters_[i]).exchange(std::move(saved_[i]));
    }
  }

 private:
  const std::vector<Tensor>& parameters_;
  std::vector<LeafSum::Contents> saved_;
};

std::vector<Tensor> take_gradients(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> gradients;
  gradients.reserve(parameters.size());
  for (const Tensor& each : parameters) {
    gradients.push_back(each.grad().defined() ? each.grad().to_dense() : zeros_like(each));
  }
  return gradients;
}

double norm_of(const Tensor& x) { return x.to(kFloat64).norm().item<double>(); }

}  // namespace

AccumulationReport check_accumulation(const std::vector<Tensor>& parameters,
                                      const std::function<Tensor()>& full_batch, std::int64_t steps,
                                      const std::function<MicroBatch(std::int64_t)>& micro_batch,
                                      Precision precision, std::optional<double> tolerance) {
  ACCRUE_CHECK(full_batch && micro_batch, kCheck, ": a function is empty.");
  ACCRUE_CHECK(tolerance.value_or(0) >= 0, kCheck, ": the tolerance is ", *tolerance, ".");
  std::size_t narrowest = sizeof(double);
  for (const Tensor& each : parameters) {
    narrowest = std::min(narrowest, elementSize(floating_impl(kCheck, each).dtype));
    ACCRUE_CHECK(each.is_leaf(), kCheck, ": the parameter ", Describe{each}, " is not a leaf.");
  }
  const SetAside aside(parameters);
  const AutoGradMode record(true);

  const auto gradients_of = [&](const char* what, std::int64_t count, Precision how,
                                const std::function<MicroBatch(std::int64_t)>& batch) {
    // A scale of 1, because loss scaling skips a window without a warning.
    Accumulator accumulator(
        parameters, {.steps = count, .precision = how, .loss_scaling = LossScaling{.initial = 1}});
    bool complete = false;
    for (std::int64_t i = 0; i < count; ++i) {
      const MicroBatch each = batch(i);
      complete = accumulator.backward(each.loss, each.weight);
    }
    ACCRUE_CHECK(complete, kCheck, ": ", what, " no weight, or a gradient that is not finite.");
    return take_gradients(parameters);
  };
  const std::vector<Tensor> expected =
      gradients_of("the full batch has", 1, Precision::Float32,
                   [&](std::int64_t) { return MicroBatch{full_batch()}; });
  const std::vector<Tensor> found =
      gradients_of("the micro-batches have", steps, precision, micro_batch);

  std::vector<double> norms;
  double squares = 0;
  for (const Tensor& each : expected) squares += std::pow(norms.emplace_back(norm_of(each)), 2);
  const double least = std::sqrt(squares / static_cast<double>(norms.size())) / 100;

  AccumulationReport report{.parameter = parameters[0]};
  report.tolerance = tolerance.value_or(narrowest == 8 ? 1e-9 : narrowest == 4 ? 1e-4 : 0.05);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const double distance = norm_of(found[i].to(kFloat64) - expected[i]);
    const double error = distance == 0 ? 0 : distance / std::max(norms[i], least);
    if (error > report.error) report = {parameters[i], i, error, report.tolerance};
  }
  return report;
}

std::ostream& operator<<(std::ostream& out, const AccumulationReport& report) {
  return out
         << (report
                 ? "the accumulated gradients match the full batch's; the furthest, of parameter "
                 : "the accumulated gradient is not the full batch's: that of parameter ")
         << report.index << ", " << Describe{report.parameter} << ", differs by " << report.error
         << " of its norm, where " << report.tolerance << " is allowed";
}

}  // namespace accrue
