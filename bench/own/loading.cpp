// Loads the libraries that hold other people's kernels.
#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>

#include "bench/own/entry.h"
#include "bench/own/own.h"

namespace worker {
namespace {

template <class Function>
Function* find_function(const std::string& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw std::runtime_error(std::string("cannot load ") + dlerror());
  return reinterpret_cast<Function*>(dlsym(handle, name));
}

}  // namespace

std::vector<const accrue::detail::BenchKernel*> load_kernels(const std::string& library) {
  const auto last = find_function<decltype(accrue::detail::accrue_bench_kernels_v1)>(
      library, "accrue_bench_kernels_v1");
  std::vector<const accrue::detail::BenchKernel*> kernels;
  for (const auto* kernel = last ? last() : nullptr; kernel; kernel = kernel->next) {
    kernels.push_back(kernel);
  }
  std::ranges::reverse(kernels);
  return kernels;
}

Message list_kernels(const std::string& library) {
  const auto version = find_function<const char*()>(library, "accrue_bench_version");
  Message answer{version ? version() : ""};
  for (const auto* kernel : load_kernels(library)) {
    const std::string sum = short_name(kernel->sum_type);
    answer.insert(answer.end(),
                  {kernel->name ? kernel->name : "", sum + ":" + short_name(kernel->term_type),
                   kernel->is_cuda ? "cuda" : "cpu", kernel->takes_stride ? "strided" : "dense"});
  }
  return answer;
}

const CudaServices& cuda_services() {
  static const auto get =
      find_function<decltype(accrue_bench_cuda)>(kCudaLibrary, "accrue_bench_cuda");
  if (get == nullptr) throw std::runtime_error(std::string(kCudaLibrary) + " is not this build's");
  return *get();
}

std::string cuda_library_path() {
  Dl_info found{};
  dladdr(&cuda_services(), &found);
  return found.dli_fname;
}

}  // namespace worker
