// Settings of CUDA devices, which can be made before any back end is loaded.
#include <accrue/cuda.h>

#include <atomic>

namespace accrue::cuda {
namespace {

constinit std::atomic<bool> tf32_allowed = false;

}  // namespace

void set_allow_tf32(bool on) { tf32_allowed = on; }
bool allow_tf32() { return tf32_allowed; }

}  // namespace accrue::cuda
