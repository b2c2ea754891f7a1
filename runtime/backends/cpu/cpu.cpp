// The CPU has no streams and no Backend: its kernels run at once, on the calling thread.
#include "kernels/cpu/cpu.h"

#include <accrue/device.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "kernels/cpu/parallel.h"
#include "runtime/core/check.h"
#include "runtime/core/mutex.h"
#include "runtime/device/dispatch.h"

namespace accrue {

namespace cpu = detail::kernel::cpu;

namespace {

void warn_of_instructions(const char* name) noexcept {
  detail::warn_without_throwing({"matmul: a trial product on this CPU's ", name,
                                 " instructions was wrong, so accrue does not use them."});
}

const cpu::Target& best_cpu_target() {
  cpu::on_unsound_instructions = warn_of_instructions;
  static constinit detail::Mutex mutex;  // Keeps fork() away while the tables are being built.
  const std::lock_guard lock(mutex);
  return cpu::targets().front();
}

}  // namespace

const detail::kernel::Table& detail::find_cpu_kernels() { return best_cpu_target().table; }

const char* cpu_target_name() { return best_cpu_target().name; }

int get_num_threads() { return cpu::thread_count(); }

void set_num_threads(int count) {
  ACCRUE_CHECK(count > 0, "set_num_threads: the count must be positive, not ", count, ".");
  cpu::set_thread_count(count);
}

void detail::share_among_threads(std::int64_t count, std::int64_t least,
                                 FunctionRef<void(std::int64_t, std::int64_t)> body) {
  const auto parts = std::clamp<std::int64_t>(count / least, 1, cpu::thread_count());
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  cpu::parallel_for(parts, 1, [&](std::int64_t part, std::int64_t /*end*/) {
    try {
      body(count * part / parts, count * (part + 1) / parts);
    } catch (...) {
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace accrue
