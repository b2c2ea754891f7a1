// Devices, contexts and peer access.
#include <cuda.h>

#include <cstdio>
#include <string_view>

#include "tests/standin/api/entry.h"
#include "tests/standin/stop.h"

using namespace standin;

namespace {

cudaDeviceProp properties_of(const Machine& machine, const Device& device) {
  cudaDeviceProp p{};
  std::snprintf(p.name, sizeof p.name, "Stand-in GPU %d", device.index);
  p.major = machine.capability(device.index) / 10;
  p.minor = machine.capability(device.index) % 10;
  p.totalGlobalMem = machine.settings.memory;
  p.multiProcessorCount = 2;  // Few, so that grids which are sized to fill a device stay small.
  p.warpSize = 32;
  p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = 1024;
  p.maxThreadsDim[2] = 64;
  p.maxGridSize[0] = 0x7fffffff;
  p.maxGridSize[1] = p.maxGridSize[2] = 65535;
  p.maxThreadsPerMultiProcessor = 2048;
  p.maxBlocksPerMultiProcessor = 32;
  p.sharedMemPerBlock = 48 << 10;
  p.sharedMemPerBlockOptin = p.sharedMemPerMultiprocessor = 96 << 10;
  p.l2CacheSize = 1 << 20;
  p.unifiedAddressing = p.canMapHostMemory = 1;
  return p;
}

std::size_t attribute_of(const cudaDeviceProp& p, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return p.major;
    case cudaDevAttrComputeCapabilityMinor: return p.minor;
    case cudaDevAttrMultiProcessorCount: return p.multiProcessorCount;
    case cudaDevAttrWarpSize: return p.warpSize;
    case cudaDevAttrMaxThreadsPerBlock: return p.maxThreadsPerBlock;
    case cudaDevAttrMaxGridDimX: return p.maxGridSize[0];
    case cudaDevAttrMaxGridDimY: return p.maxGridSize[1];
    case cudaDevAttrMaxGridDimZ: return p.maxGridSize[2];
    case cudaDevAttrMaxThreadsPerMultiProcessor: return p.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return p.maxBlocksPerMultiProcessor;
    case cudaDevAttrMaxSharedMemoryPerBlock: return p.sharedMemPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return p.sharedMemPerBlockOptin;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return p.sharedMemPerMultiprocessor;
    case cudaDevAttrL2CacheSize: return p.l2CacheSize;
    case cudaDevAttrUnifiedAddressing: return p.unifiedAddressing;
    case cudaDevAttrCanMapHostMemory: return p.canMapHostMemory;
    default: stop("unknown device attribute ", attribute);
  }
}

bool can_access_peer(const Machine& machine, const Device& device, const Device& peer) {
  return machine.settings.peer_access && &device != &peer;
}

CUresult get_context(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(Machine::bound_device());
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext context) {
  Machine::bound_device() = reinterpret_cast<Device*>(context);
  return CUDA_SUCCESS;
}

void* driver_function(std::string_view name) {
  if (name == "cuCtxGetCurrent") return reinterpret_cast<void*>(get_context);
  if (name == "cuCtxSetCurrent") return reinterpret_cast<void*>(set_context);
  stop("unknown driver function ", name);
}

}  // namespace

extern "C" {

cudaError_t cudaRuntimeGetVersion(int* version) {
  return enter([&](Machine&) { *version = CUDART_VERSION; });
}

cudaError_t cudaDriverGetVersion(int* version) {
  return enter([&](Machine& machine) { *version = machine.settings.driver; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return enter([&](Machine& machine) {
    require(machine.settings.devices > 0, cudaErrorNoDevice);
    *count = machine.settings.devices;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return enter([&](Machine& machine) {
    *device = (Machine::bound_device() ? *Machine::bound_device() : machine.device(0)).index;
  });
}

cudaError_t cudaSetDevice(int device) {
  return enter([&](Machine& machine) { machine.bind(machine.device(device)); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return enter(
      [&](Machine& machine) { *properties = properties_of(machine, machine.device(device)); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return enter([&](Machine& machine) {
    *value = int(attribute_of(properties_of(machine, machine.device(device)), attribute));
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return enter([&](Machine& machine) {
    *can = can_access_peer(machine, machine.device(device), machine.device(peer));
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return enter([&](Machine& machine) {
    Device& device = machine.current_device();
    require(flags == 0, cudaErrorInvalidValue);
    require(can_access_peer(machine, device, machine.device(peer)), cudaErrorPeerAccessUnsupported);
    machine.device(peer).has_context = true;
    require(device.peers.insert(peer).second, cudaErrorPeerAccessAlreadyEnabled);
  });
}

cudaError_t cudaDeviceSynchronize() {
  return enter([](Machine& machine) {
    machine.check_unsafe_call();
    machine.wait_for(machine.current_device());
  });
}

// A test reads on standard error what a profiler would capture.
cudaError_t cudaProfilerStart() {
  return enter_context([](Machine&) { std::fputs("CUDA stand-in: profiler on\n", stderr); });
}

cudaError_t cudaProfilerStop() {
  return enter_context([](Machine&) { std::fputs("CUDA stand-in: profiler off\n", stderr); });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* result) {
  return enter([&](Machine&) {
    *function = driver_function(name);
    if (result) *result = cudaDriverEntryPointSuccess;
  });
}

#if CUDART_VERSION < 13000
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* result) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, result);
}
#endif

}  // extern "C"
