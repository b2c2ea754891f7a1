#include "runtime/device/trace_log.h"

#include <accrue/detail/intern.h>

#include <chrono>
#include <utility>

#include "kernels/per_thread.h"
#include "runtime/core/mutex.h"

namespace accrue::detail {

ACCRUE_SHARED Mutex log_mutex;

namespace {

/// Each waiting stream, and the stream that it waited for.
struct RecentWaits : std::vector<std::pair<Stream, Stream>> {};

void append(FunctionRef<void(TraceLog&)> write) {
  const std::lock_guard lock(log_mutex);
  if (TraceLog* log = trace::recording) write(*log);
}

}  // namespace

void TraceLog::start() {
  const std::lock_guard lock(log_mutex);
  ACCRUE_CHECK(!trace::recording, "autograd::Trace: another trace is recording. Stop it first.");
  started = trace::now();
  trace::recording = this;
}

void TraceLog::stop() noexcept {
  const std::lock_guard lock(log_mutex);
  if (trace::recording == this) trace::recording = nullptr;
}

void TraceLog::inspect(FunctionRef<void()> read) const {
  const std::lock_guard lock(log_mutex);
  read();
}

namespace trace {

std::int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void note_node(std::string name, Stream stream, std::int64_t start) {
  append([&](TraceLog& log) { log.nodes.push_back({std::move(name), stream, start, now()}); });
}

void note_wait(Stream waiter, Stream other, std::int64_t recorded) {
  if (current_purpose != Purpose::Program) per_thread<RecentWaits>().emplace_back(waiter, other);
  append([&](TraceLog& log) {
    log.waits.push_back({waiter, other, current_purpose, recorded, now()});
  });
}

void forget_waits() { per_thread<RecentWaits>().clear(); }

void note_sum(std::string_view target, bool into_leaf, Action action, const char* reason,
              Stream stream) {
  std::vector<Stream> waits;
  for (const auto& [waiter, other] : std::exchange(per_thread<RecentWaits>(), {})) {
    if (waiter == stream) waits.push_back(other);
  }
  autograd::Accumulation what{action, intern(target), into_leaf, reason, stream, std::move(waits)};
  append([&](TraceLog& log) { log.sums.push_back({std::move(what), now()}); });
}

}  // namespace trace
}  // namespace accrue::detail
