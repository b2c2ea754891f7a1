// Counts allocations by defining the malloc family, which then serves every loaded library.
#include "bench/worker/memory_probe.h"

#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <fstream>
#include <stdexcept>
#include <string>

namespace {

// Outside count_allocations a call costs one predictable branch, so timings are not disturbed.
std::atomic<bool> counting{false};
std::atomic<int64_t> calls{0};

void* counted(void* block) {
  if (counting.load(std::memory_order_relaxed)) ++calls;
  return block;
}

int64_t status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == field && status >> kibibytes) return kibibytes * 1024;
  }
  throw std::runtime_error("/proc/self/status has no " + field);
}

}  // namespace

extern "C" {

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept { return counted(__libc_malloc(size)); }
void* calloc(size_t count, size_t size) noexcept { return counted(__libc_calloc(count, size)); }
void* realloc(void* block, size_t size) noexcept { return counted(__libc_realloc(block, size)); }

void* memalign(size_t alignment, size_t size) noexcept {
  return counted(__libc_memalign(alignment, size));
}

void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }

int posix_memalign(void** result, size_t alignment, size_t size) noexcept {
  void* block = memalign(alignment, size);
  if (block == nullptr) return ENOMEM;
  *result = block;
  return 0;
}

}  // extern "C"

namespace worker {

int64_t count_allocations(const std::function<void()>& work) {
  const auto count = [](const std::function<void()>& function) {
    calls = 0;
    counting = true;
    function();
    counting = false;
    return calls.load();
  };
  // Under another allocator, a count of zero would mean nothing.
  const int64_t known = count([] {
    void* volatile block = ::operator new(1);
    ::operator delete(block);
  });
  if (known == 0) throw std::runtime_error("cannot count allocations: malloc is not interposed");
  return count(work);
}

int64_t resident_bytes() { return status_bytes("VmRSS:"); }
int64_t peak_resident_bytes() { return status_bytes("VmHWM:"); }

void reset_peak_resident_bytes() {
  malloc_trim(0);
  if (!(std::ofstream("/proc/self/clear_refs") << "5" << std::flush))
    throw std::runtime_error("cannot reset the peak of memory through /proc/self/clear_refs");
}

}  // namespace worker
