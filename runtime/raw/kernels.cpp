// The measures and optimizer steps of <accrue/kernels.h>.
#include "kernels/families/lists.h"
#include "runtime/raw/call.h"
#include "runtime/tensor/step_settings.h"

namespace accrue::kernels {

using detail::Op;
using detail::RawCall;

void norm(Spans arrays, double* result, double p, Stream stream) {
  ACCRUE_CHECK(p > 0, "kernels::norm: p is ", p, ", but must be positive.");
  RawCall call("kernels::norm", "arrays", arrays);
  call.write_result("result", result);
  call.read("arrays", arrays);
  call.launch(Op::ListNorm, detail::kernel::ListNormParams{.p = p}, stream);
}

void any_non_finite(Spans arrays, bool* result, Stream stream) {
  RawCall call("kernels::any_non_finite", "arrays", arrays);
  call.write_result("result", result);
  call.read("arrays", arrays);
  call.launch(Op::NonFinite, {}, stream);
}

void sgd_step(Spans parameters, Spans gradients, Spans velocities, const SgdStep& step,
              Stream stream) {
  constexpr const char* kOp = "kernels::sgd_step";
  detail::check_settings(kOp, step);
  RawCall call(kOp, "parameters", parameters);
  call.write("parameters", parameters);
  if (step.momentum != 0) {
    call.write("velocities", velocities);
  } else {
    call.write_nothing(parameters.size());
  }
  call.read("gradients", gradients);
  call.launch(Op::Sgd, detail::step_params(step), stream);
}

void adam_step(Spans parameters, Spans gradients, Spans first_moments, Spans second_moments,
               const AdamStep& step, Stream stream) {
  constexpr const char* kOp = "kernels::adam_step";
  detail::check_settings(kOp, step);
  ACCRUE_CHECK(step.number >= 1, kOp, ": the step's number is ", step.number,
               ", but counts from 1.");
  RawCall call(kOp, "parameters", parameters);
  call.write("parameters", parameters);
  call.write("first_moments", first_moments);
  call.write("second_moments", second_moments);
  call.write_nothing(parameters.size());
  call.read("gradients", gradients);
  call.launch(Op::Adam, detail::step_params(step), stream);
}

}  // namespace accrue::kernels
