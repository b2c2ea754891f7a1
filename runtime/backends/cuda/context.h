// Making a device current for a while, without touching any other.
#pragma once

#include <cuda.h>

#include "runtime/backends/cuda/errors.h"

namespace accrue::detail::gpu {

/// Whether `main` has returned, after which CUDA must not be called.
bool is_exiting();
void check_not_exiting(Site site);
/// A child cannot use its parent's CUDA. This check also keeps it from the back end's own locks.
void check_not_forked(Site site);
/// On the main thread, makes `is_exiting` true before any static object is destroyed.
void watch_for_exit();

/// Creates the device's primary context, which the host program shares.
CUcontext open_context(Site site);

/// Switches contexts through the driver. Going back with cudaSetDevice would create a context on
/// device 0 in a thread that never had one.
///
/// It also relaxes the thread's capture mode. Otherwise a cudaMalloc, or a wait for an unrelated
/// stream, would spoil a graph that the host program is capturing.
class ContextGuard : public Site {
 public:
  ContextGuard(Site site, CUcontext context);
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;
  ~ContextGuard();

 private:
  CUcontext previous_ = nullptr;
  bool switched_ = false;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace accrue::detail::gpu
