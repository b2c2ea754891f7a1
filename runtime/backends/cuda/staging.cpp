#include "runtime/backends/cuda/staging.h"

#include <algorithm>
#include <cstring>

namespace accrue::detail::gpu {

Staging::Buffer& Staging::Pool::next(Site site) {
  bool reuse =
      !buffers.empty() && site.is_done(cudaEventQuery(buffers.front().emptied), "cudaEventQuery");
  if (!reuse && buffers.size() == most_buffers) {
    ACCRUE_CUDA(site, cudaEventSynchronize, buffers.front().emptied);
    reuse = true;
  }
  if (reuse) {
    buffers.push_back(buffers.front());
    buffers.pop_front();
    return buffers.back();
  }
  Buffer buffer;
  ACCRUE_CUDA(site, cudaEventCreateWithFlags, &buffer.emptied, cudaEventDisableTiming);
  const cudaError_t status = cudaHostAlloc(&buffer.data, buffer_bytes, cudaHostAllocDefault);
  if (status != cudaSuccess) cudaEventDestroy(buffer.emptied);
  site.check(status, "cudaHostAlloc");
  return buffers.emplace_back(buffer);
}

void Staging::upload(Site site, void* target, const void* source, std::size_t bytes,
                     cudaStream_t stream) {
  const std::lock_guard lock(mutex_);
  Pool& pool = bytes <= small_.buffer_bytes ? small_ : large_;
  for (std::size_t done = 0; done < bytes; done += pool.buffer_bytes) {
    const std::size_t size = std::min(pool.buffer_bytes, bytes - done);
    const Buffer& buffer = pool.next(site);
    std::memcpy(buffer.data, static_cast<const char*>(source) + done, size);
    ACCRUE_CUDA(site, cudaMemcpyAsync, static_cast<char*>(target) + done, buffer.data, size,
                cudaMemcpyHostToDevice, stream);
    ACCRUE_CUDA(site, cudaEventRecord, buffer.emptied, stream);
  }
}

}  // namespace accrue::detail::gpu
