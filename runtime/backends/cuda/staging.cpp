#include "runtime/backends/cuda/staging.h"

#include <algorithm>
#include <cstring>

namespace accrue::detail::gpu {

Staging::Buffer& Staging::Pool::next(Site site) {
  // Only a full pool is searched beyond its oldest buffer, which a stalled stream may be holding.
  const bool is_full = buffers.size() == most_buffers;
  const auto last = is_full || buffers.empty() ? buffers.end() : buffers.begin() + 1;
  auto found = std::find_if(buffers.begin(), last, [&](const Buffer& each) {
    return site.is_done(cudaEventQuery(each.emptied), "cudaEventQuery");
  });
  if (found == last && is_full) {
    found = buffers.begin();
    ACCRUE_CUDA(site, cudaEventSynchronize, found->emptied);
  }
  if (found != last) {
    const Buffer idle = *found;
    buffers.erase(found);
    return buffers.emplace_back(idle);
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
