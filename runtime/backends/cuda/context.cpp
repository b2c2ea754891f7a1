#include "runtime/backends/cuda/context.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <future>

namespace accrue::detail::gpu {
namespace {

constinit std::atomic<bool> exiting = false;
constinit bool forked = false;

[[maybe_unused]] const int fork_watch = pthread_atfork(nullptr, nullptr, [] { forked = true; });

/// The main thread's own objects die before any static one does.
struct ExitWatch {
  ~ExitWatch() {
    if (gettid() == getpid()) exiting = true;
  }
};

/// Asked of the runtime, so that the library does not link the driver and loads without one.
template <class Function>
Function* driver_function(Site site, const char* name) {
  void* function = nullptr;
  cudaDriverEntryPointQueryResult found{};
#if CUDART_VERSION >= 12050
  ACCRUE_CUDA(site, cudaGetDriverEntryPointByVersion, name, &function, 12000, cudaEnableDefault,
              &found);
#else
  ACCRUE_CUDA(site, cudaGetDriverEntryPoint, name, &function, cudaEnableDefault, &found);
#endif
  if (!function) site.fail(name, "the driver does not have it");
  return reinterpret_cast<Function*>(function);
}

struct Driver {
  explicit Driver(Site site)
      : get_current(driver_function<decltype(cuCtxGetCurrent)>(site, "cuCtxGetCurrent")),
        set_current(driver_function<decltype(cuCtxSetCurrent)>(site, "cuCtxSetCurrent")) {
    // For a main thread that never used a device. It runs before CUDA's own, earlier handlers.
    std::atexit([] { exiting = true; });
  }

  decltype(cuCtxGetCurrent)* get_current;
  decltype(cuCtxSetCurrent)* set_current;
};

const Driver& driver(Site site) {
  static const Driver functions(site);
  return functions;
}

void check(Site site, CUresult status, const char* call) {
  if (status != CUDA_SUCCESS) site.fail(call, "driver error " + std::to_string(status));
}

}  // namespace

bool is_exiting() { return exiting.load(std::memory_order_relaxed); }

void check_not_exiting(Site site) {
  if (is_exiting()) site.fail("calling CUDA", "the program is exiting");
}

void check_not_forked(Site site) {
  if (forked) site.fail("calling CUDA", "it was started before fork(). Fork first, or use exec");
}

void watch_for_exit() { [[maybe_unused]] static thread_local const ExitWatch watch; }

CUcontext open_context(Site site) {
  check_not_exiting(site);
  const auto open = [site] {
    CUcontext context = nullptr;
    ACCRUE_CUDA(site, cudaSetDevice, site.device);
    check(site, driver(site).get_current(&context), "cuCtxGetCurrent");
    return context;
  };
  // On a thread of its own, whose current device is of no concern to the host program.
  return std::async(std::launch::async, open).get();
}

ContextGuard::ContextGuard(Site site, CUcontext context) : Site(site) {
  check_not_exiting(site);
  watch_for_exit();
  gpu::check(site, driver(site).get_current(&previous_), "cuCtxGetCurrent");
  switched_ = previous_ != context;
  if (switched_) gpu::check(site, driver(site).set_current(context), "cuCtxSetCurrent");
  cudaThreadExchangeStreamCaptureMode(&mode_);
}

ContextGuard::~ContextGuard() {  // NOLINT(*-exception-escape): the driver is already loaded.
  cudaThreadExchangeStreamCaptureMode(&mode_);
  if (switched_) driver(*this).set_current(previous_);
}

}  // namespace accrue::detail::gpu
