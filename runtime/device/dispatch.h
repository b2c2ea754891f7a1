// Handing a kernel call to the CPU or to a stream.
#pragma once

#include <accrue/stream.h>

#include <atomic>

#include "kernels/table.h"
#include "runtime/core/function_ref.h"

namespace accrue::detail {

/// The best kernels for this machine. The CPU back end defines it.
const kernel::Table& find_cpu_kernels();

/// What find_cpu_kernels returned, once it has been asked.
inline constinit std::atomic<const kernel::Table*> cpu_kernels = nullptr;

/// Throws the Error that a failed call stands for.
[[noreturn]] void fail_kernel(const char* op, kernel::Op kernel, const kernel::Call& call,
                              kernel::Status status);

inline const kernel::Table& cpu_table() {
  const kernel::Table* table = cpu_kernels.load(std::memory_order_acquire);
  if (!table) [[unlikely]] {
    table = &find_cpu_kernels();
    cpu_kernels.store(table, std::memory_order_release);
  }
  return *table;
}

inline void run_on_cpu(const char* op, kernel::Op kernel, const kernel::Call& call) {
  const kernel::Status status = cpu_table()[kernel](call);
  if (status.code != kernel::Status::Ok) fail_kernel(op, kernel, call, status);
}

/// Cuts [0, count) into a range of at least `least` for each of the CPU's threads, and calls
/// body(begin, end) on them. Kernels then stay on the thread of their range. The cuts depend on the
/// thread count, so results must not depend on them. The CPU back end defines it.
void share_among_threads(std::int64_t count, std::int64_t least,
                         FunctionRef<void(std::int64_t, std::int64_t)> body);

/// Runs a call on memory that is no tensor's, on any stream, the CPU's included.
void run_on_stream(const char* op, kernel::Op kernel, const kernel::Call& call, Stream stream);

}  // namespace accrue::detail
