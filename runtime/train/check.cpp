// check_accumulation.
#include <accrue/ops.h>

#include <cmath>
#include <ostream>

#include <accrue/grad_mode.h>
#include <accrue/train.h>
#include "runtime/accumulate/leaf_sum.h"
#include "runtime/graph/statistics_scope.h"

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

/// Returns the size of the narrowest floating parameter's elements.
std::size_t check_parameters(const std::vector<Tensor>& parameters) {
  std::size_t narrowest = sizeof(double);
  for (const Tensor& each : parameters) {
    const ScalarType type = strided_impl(kCheck, each).dtype;
    if (isFloatingType(type)) narrowest = std::min(narrowest, elementSize(type));
    ACCRUE_CHECK(each.is_leaf(), kCheck, ": the parameter ", Describe{each}, " is not a leaf.");
  }
  return narrowest;
}

/// `add(accumulator, i)` runs micro-batch i. `what` completes a sentence about them.
std::vector<Tensor> gradients_of(const char* what, const std::vector<Tensor>& parameters,
                                 const AccumulatorOptions& options,
                                 FunctionRef<bool(Accumulator&, std::int64_t)> add) {
  const SetAside aside(parameters);
  const AutoGradMode record(true);
  Accumulator accumulator(parameters, options);
  bool complete = false;
  for (std::int64_t i = 0; i < options.steps; ++i) complete = add(accumulator, i);
  ACCRUE_CHECK(complete, kCheck, ": ", what, " no weight, or a gradient that is not finite.");
  return take_gradients(parameters);
}

AccumulationReport compare(const std::vector<Tensor>& parameters,
                           const std::vector<Tensor>& expected, const std::vector<Tensor>& found,
                           double tolerance, const StatisticsScope& trials) {
  std::vector<double> norms;
  double squares = 0;
  for (const Tensor& each : expected) squares += std::pow(norms.emplace_back(norm_of(each)), 2);
  const double least = std::sqrt(squares / static_cast<double>(norms.size())) / 100;

  AccumulationReport report{.parameter = parameters[0], .tolerance = tolerance};
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const double distance = norm_of(found[i].to(kFloat64) - expected[i].to(kFloat64));
    const double error = distance == 0 ? 0 : distance / std::max(norms[i], least);
    if (error > report.error) report = {parameters[i], i, error, tolerance};
  }
  report.batch_norm = trials.batch_norm();
  return report;
}

constexpr const char* kFullBatchHas = "the full batch has";
constexpr const char* kMicroBatchesHave = "the micro-batches have";

}  // namespace

AccumulationReport check_accumulation(const std::vector<Tensor>& parameters,
                                      const std::function<Tensor()>& full_batch, std::int64_t steps,
                                      const std::function<MicroBatch(std::int64_t)>& micro_batch,
                                      Precision precision, std::optional<double> tolerance) {
  ACCRUE_CHECK(full_batch && micro_batch, kCheck, ": a function is empty.");
  ACCRUE_CHECK(tolerance.value_or(0) >= 0, kCheck, ": the tolerance is ", *tolerance, ".");
  const std::size_t narrowest = check_parameters(parameters);
  const StatisticsScope trials(StatisticsScope::Updates::Skipped);
  const std::vector<Tensor> expected = gradients_of(
      kFullBatchHas, parameters, {}, [&](Accumulator& accumulator, std::int64_t /*i*/) {
        return accumulator.backward(full_batch());
      });
  const std::vector<Tensor> found =
      gradients_of(kMicroBatchesHave, parameters, {.steps = steps, .precision = precision},
                   [&](Accumulator& accumulator, std::int64_t i) {
                     const MicroBatch each = micro_batch(i);
                     return accumulator.backward(each.loss, each.weight);
                   });
  return compare(parameters, expected, found,
                 tolerance.value_or(narrowest == 8   ? 1e-9
                                    : narrowest == 4 ? 1e-4
                                                     : 0.05),
                 trials);
}

AccumulationReport check_accumulation(const std::vector<Tensor>& parameters, std::int64_t samples,
                                      const BatchLoss& loss, std::int64_t micro_batch_size) {
  ACCRUE_CHECK(loss, kCheck, ": the function is empty.");
  ACCRUE_CHECK(micro_batch_size > 0 && micro_batch_size < samples, kCheck, ": micro-batches of ",
               micro_batch_size, " do not split ", samples, " samples.");
  check_parameters(parameters);
  const StatisticsScope trials(StatisticsScope::Updates::Skipped);
  const auto in_parts = [&](const char* what, std::int64_t size) {
    return gradients_of(
        what, parameters, {.steps = (samples - 1) / size + 1, .split_invariant = true},
        [&](Accumulator& accumulator, std::int64_t i) {
          const SummedLoss part = loss(i * size, std::min(size, samples - i * size));
          return accumulator.backward_sum(part.loss, static_cast<double>(part.count));
        });
  };
  const std::vector<Tensor> expected = in_parts(kFullBatchHas, samples);
  return compare(parameters, expected, in_parts(kMicroBatchesHave, micro_batch_size), 0, trials);
}

std::ostream& operator<<(std::ostream& out, const AccumulationReport& report) {
  out << (report ? "the accumulated gradients match the full batch's; the furthest, of parameter "
                 : "the accumulated gradient is not the full batch's: that of parameter ")
      << report.index << ", " << Describe{report.parameter} << ", differs by " << report.error
      << " of its norm, where " << report.tolerance << " is allowed";
  if (report.batch_norm.empty()) return out;
  return out << "; " << report.batch_norm
             << " is in training mode, so it normalises each micro-batch by its own statistics";
}

}  // namespace accrue
