// The functions of cuda.h that are not inline.
#include <accrue/cuda.h>

#include <atomic>
#include "kernels/shared.h"
#include "runtime/device/registry.h"

namespace accrue::cuda {

ACCRUE_SHARED std::atomic<bool> tf32_allowed = false;

std::string_view why_unavailable() {
  return is_available() ? std::string_view() : detail::why_no_devices(kCUDA);
}

void set_allow_tf32(bool on) { tf32_allowed = on; }
bool allow_tf32() { return tf32_allowed; }

}  // namespace accrue::cuda
