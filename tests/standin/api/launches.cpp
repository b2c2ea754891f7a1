// Kernel launches, and the calls that nvcc generates for them.
#include <algorithm>
#include <cstdlib>

#include "tests/standin/api/entry.h"
#include "tests/standin/model/kernels.h"
#include "tests/standin/ptx/block.h"

using namespace standin;

namespace {

/// What is between `<<<` and `>>>`. An argument of one launch may make another.
thread_local std::vector<cudaLaunchConfig_t> configurations;

Kernel& kernel_for_current_device(Machine& machine, const void* host_stub) {
  Kernel& kernel = Kernels::get().find(host_stub);
  require(machine.capability(machine.current_device().index) >= kernel.target(),
          cudaErrorNoKernelImageForDevice);
  return kernel;
}

std::size_t dynamic_shared_limit(Kernel& kernel) {
  return std::max(kernel.max_dynamic_shared_bytes,
                  ptx::kDynamicShared - kernel.program().shared_bytes);
}

bool fits(const ptx::Extent& extent, const ptx::Extent& limit) {
  return std::ranges::equal(extent, limit, [](auto n, auto most) { return n >= 1 && n <= most; });
}

void write_coverage() {
  const auto lock = Machine::lock();
  const std::string& folder = Machine::get().settings.coverage_folder;
  if (!folder.empty()) Kernels::get().write_coverage(folder);
}

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  static std::once_flag once;
  std::call_once(once, std::atexit, write_coverage);
  const auto lock = Machine::lock();
  ptx::Module& module = Kernels::get().add_module(wrapper);
  Machine::get().ptx_target = std::max(Machine::get().ptx_target, module.target());
  return reinterpret_cast<void**>(&module);
}

void __cudaRegisterFunction(void** module, const char* host_stub, char*, const char* symbol, int,
                            uint3*, uint3*, dim3*, dim3*, int*) {
  const auto lock = Machine::lock();
  Kernel& kernel = Kernels::get().add(host_stub, *reinterpret_cast<ptx::Module*>(module), symbol);
  if (Machine::get().settings.decode_all) kernel.program();
}

// Variables are read from the PTX, and a module is never unloaded.
void __cudaRegisterVar(void**, char*, char*, const char*, int, std::size_t, int, int) {}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared, void* stream) {
  if (configurations.empty()) return cudaErrorMissingConfiguration;
  const cudaLaunchConfig_t& top = configurations.back();
  *grid = top.gridDim;
  *block = top.blockDim;
  *shared = top.dynamicSmemBytes;
  *static_cast<cudaStream_t*>(stream) = top.stream;
  configurations.pop_back();
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* host_stub, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared, cudaStream_t handle) {
  return enter([&](Machine& machine) {
    Kernel& kernel = kernel_for_current_device(machine, host_stub);
    const ptx::Launch launch{
        {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared, arguments};
    require(fits(launch.grid, {0x7fffffff, 65535, 65535}) && fits(launch.block, {1024, 1024, 64}) &&
                launch.threads() <= 1024,
            cudaErrorInvalidConfiguration);
    require(
        launch.threads() <= kernel.program().max_threads && shared <= dynamic_shared_limit(kernel),
        cudaErrorInvalidValue);
    Stream& stream = machine.stream(handle);
    require(stream.device == machine.current_device().index, cudaErrorInvalidResourceHandle);

    // A graph keeps the arguments as they are now.
    std::vector<std::vector<std::byte>> values;
    for (const ptx::Parameter& each : kernel.program().parameters) {
      const auto* first = static_cast<const std::byte*>(arguments[values.size()]);
      values.emplace_back(first, first + each.bytes);
    }
    machine.submit(stream, [&kernel, launch, values = std::move(values)](Stream& on) mutable {
      std::vector<void*> addresses(values.size());
      std::ranges::transform(values, addresses.begin(), [](auto& each) { return each.data(); });
      Work work(kernel.name(), on, Work::Kind::Kernel);
      ptx::run_grid(kernel.program(),
                    {launch.grid, launch.block, launch.dynamic_shared_bytes, addresses.data()},
                    work);
      kernel.has_run = true;
      ++Machine::get().launches;
    });
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* host_stub,
                                void** arguments) {
  for (const cudaLaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    // That one only lets a kernel start early and wait inside for the one before it.
    if (attribute.id != cudaLaunchAttributeProgrammaticStreamSerialization) {
      stop("unknown launch attribute ", attribute.id);
    }
  }
  return cudaLaunchKernel(host_stub, config->gridDim, config->blockDim, arguments,
                          config->dynamicSmemBytes, config->stream);
}

cudaError_t __cudaGetKernel(const void** kernel, const void* host_stub) {
  *kernel = host_stub;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* host_stub) {
  return enter([&](Machine& machine) {
    Kernel& kernel = kernel_for_current_device(machine, host_stub);
    *attributes = {};
    attributes->ptxVersion = kernel.target();  // CUB picks its tuning by this.
    attributes->binaryVersion = machine.capability(machine.current_device().index);
    attributes->sharedSizeBytes = kernel.program().shared_bytes;
    attributes->maxThreadsPerBlock = static_cast<int>(kernel.program().max_threads);
    attributes->maxDynamicSharedSizeBytes = static_cast<int>(dynamic_shared_limit(kernel));
  });
}

cudaError_t cudaFuncSetAttribute(const void* host_stub, cudaFuncAttribute attribute, int value) {
  return enter([&](Machine& machine) {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) {
      stop("unknown kernel attribute ", attribute);
    }
    require(value >= 0, cudaErrorInvalidValue);
    kernel_for_current_device(machine, host_stub).max_dynamic_shared_bytes = value;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* host_stub, int,
                                                                   std::size_t, unsigned) {
  return enter([&](Machine& machine) {
    kernel_for_current_device(machine, host_stub);
    *blocks = 2;
  });
}

}  // extern "C"
