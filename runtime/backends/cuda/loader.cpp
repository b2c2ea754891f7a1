#include "runtime/backends/cuda/loader.h"

#include <accrue/cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>

#include "kernels/unload.h"
#include "runtime/backends/cuda/plugin.h"
#include "runtime/core/check.h"
#include "runtime/core/lasting.h"
#include "runtime/core/mutex.h"
#include "runtime/core/paths.h"
#include "runtime/core/scoped_value.h"
#include "runtime/device/platform.h"

namespace accrue::detail::gpu {
namespace {

/// A path, or else the bare name, which the dynamic loader looks for in the usual places.
std::string find_library() {
  constexpr const char* kName = "libaccrue_cuda.so";
  if (const char* chosen = secure_getenv("ACCRUE_CUDA_LIBRARY")) return chosen;
  const std::string binary = binary_of(reinterpret_cast<const void*>(&find_library)).path;
  const std::string folder = binary.substr(0, binary.rfind('/') + 1);
  for (const char* place : {"", "accrue/", "../lib/accrue/"}) {
    std::string path = concat({folder, place, kName});
    if (!folder.empty() && access(path.c_str(), F_OK) == 0) return path;
  }
  return kName;
}

std::string install() {
  void* library = dlopen(find_library().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    return concat({"The CUDA back end could not be loaded: ", dlerror(),
                   ". It is built where CMake finds a CUDA Toolkit, and ACCRUE_CUDA_LIBRARY can "
                   "give its path. ACCRUE_SIM=1 simulates CUDA devices."});
  }
  void* entry = dlsym(library, ACCRUE_CUDA_ENTRY_NAME);
  if (!entry) {
    return concat({"The CUDA back end is from another version of accrue: ", dlerror(),
                   ". Use the libaccrue_cuda.so that was built with this library."});
  }
  const Opened opened = reinterpret_cast<Open*>(entry)(
      {.allow_tf32 = cuda::allow_tf32, .warn = [](std::string_view text) { warn({text}); }});
  if (!opened.backend) return concat({"CUDA says: ", opened.problem, "."});
  // Never destroyed, since CUDA must not be called once `main` has returned.
  stay_loaded();
  Platform::install("cuda", kCUDA, std::unique_ptr<Backend>(opened.backend)).release();
  return {};
}

}  // namespace

struct Loading {
  Mutex mutex;
  Lasting<std::optional<std::string>> problem;  // Empty text after a success.
  bool starting = false;
};
ACCRUE_SHARED Loading loading;

const std::string& load() {
  const std::lock_guard lock(loading.mutex);
  std::optional<std::string>& problem = *loading.problem;
  if (!problem && loading.starting) problem = "This process was forked while CUDA was starting.";
  if (!problem) {
    const ScopedValue scope(loading.starting, true);
    const AllowFork opening;  // A library registers fork handlers, which fork() may hold up.
    problem = install();
  }
  return *problem;
}

}  // namespace accrue::detail::gpu
