// Watches the memory use of this process. Needs Linux and glibc.
#pragma once

#include <cstdint>
#include <functional>

namespace worker {

// Calls to malloc, its relatives and so operator new, from any thread, while `work` runs.
int64_t count_allocations(const std::function<void()>& work);

int64_t resident_bytes();
int64_t peak_resident_bytes();
// Gives malloc's free memory back to the system, and starts a new peak.
void reset_peak_resident_bytes();

}  // namespace worker
