#include "runtime/engine/switches.h"

#include <accrue/autograd.h>

namespace accrue::autograd {

using detail::switches;

void set_accumulate_at_source(bool on) { switches.accumulate_at_source = on; }
bool accumulate_at_source() { return switches.accumulate_at_source; }

void set_warn_on_accumulate_grad_stream_mismatch(bool on) { switches.warn_on_stream_mismatch = on; }

void set_stream_design(StreamDesign design) {
  switches.old_stream_design = design == StreamDesign::Torch27;
}

StreamDesign stream_design() {
  return switches.old_stream_design ? StreamDesign::Torch27 : StreamDesign::Torch28;
}

DetectAnomalyGuard::DetectAnomalyGuard(bool check_nan) : check_nan_(check_nan) {
  ++switches.anomaly_guards;
  switches.nan_checks += check_nan_ ? 1 : 0;
}

DetectAnomalyGuard::~DetectAnomalyGuard() {
  --switches.anomaly_guards;
  switches.nan_checks -= check_nan_ ? 1 : 0;
}

}  // namespace accrue::autograd
