#include "tests/standin/model/kernels.h"

#include <cxxabi.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/standin/model/refusal.h"
#include "tests/standin/ptx/assembler.h"
#include "tests/standin/stop.h"

namespace standin {

const char* Kernel::name() {
  if (name_.empty()) {
    char* const demangled = abi::__cxa_demangle(symbol_.c_str(), nullptr, nullptr, nullptr);
    name_ = demangled ? demangled : symbol_;
    std::free(demangled);
  }
  return name_.c_str();
}

const ptx::Program& Kernel::program() {
  if (!program_) {
    const Blame blame(name());
    program_ = ptx::assemble(module_, symbol_);
  }
  return *program_;
}

Kernels& Kernels::get() {
  static Kernels& kernels = *new Kernels;
  return kernels;
}

Kernel& Kernels::add(const void* host_stub, ptx::Module& module, const char* symbol) {
  return kernels_.try_emplace(host_stub, module, symbol).first->second;
}

Kernel& Kernels::find(const void* host_stub) {
  const auto found = kernels_.find(host_stub);
  require(found != kernels_.end(), cudaErrorInvalidDeviceFunction);
  return found->second;
}

void Kernels::write_coverage(const std::string& folder) {
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::string path = folder + "/kernels-XXXXXX";
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) stop("cannot make a file in ", folder);
  close(descriptor);
  std::ofstream file(path);
  for (auto& [host_stub, kernel] : kernels_) {
    file << (kernel.has_run ? "ran " : "idle ") << kernel.name() << '\n';
  }
}

}  // namespace standin
