// The cache of CPU tensors' memory.
#pragma once

#include <accrue/device.h>

#include <cstddef>

namespace accrue::detail::host_memory {

/// Aligned to at least 64 bytes. Running out is an error that names `op`.
void* allocate(const char* op, std::size_t bytes);
void free(void* data, std::size_t bytes) noexcept;

MemoryStats stats();
void reset_peak();
bool has_limit();
std::int64_t set_limit(std::int64_t bytes);
void empty_cache();

}  // namespace accrue::detail::host_memory
