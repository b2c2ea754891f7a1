// What an autograd::Trace collects. With none recording, each hook costs one load.
#pragma once

#include <accrue/trace.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <string>

#include "runtime/device/activity.h"

namespace accrue::detail {

using Action = autograd::Accumulation::Action;

/// Times are nanoseconds of the host's steady clock.
class TraceLog {
 public:
  struct NodeRun {
    std::string name;
    Stream stream;
    std::int64_t start;
    std::int64_t end;
  };
  struct Wait {
    Stream waiter;
    Stream other;
    Purpose purpose;
    std::int64_t recorded;  ///< 0 if that was before the trace.
    std::int64_t time;
  };
  struct Sum {
    autograd::Accumulation what;
    std::int64_t time;
  };

  /// It is an error if another log is recording.
  void start();
  void stop() noexcept;
  /// Calls `read` while no thread adds to the log. Entries never move.
  void inspect(FunctionRef<void()> read) const;

  std::int64_t started = 0;
  std::deque<NodeRun> nodes;
  std::deque<Wait> waits;
  std::deque<Sum> sums;
};

namespace trace {

ACCRUE_SHARED inline std::atomic<TraceLog*> recording = nullptr;

inline bool is_on() { return recording.load(std::memory_order_relaxed) != nullptr; }

// Call these only if `is_on()`.

std::int64_t now();
void note_node(std::string name, Stream stream, std::int64_t start);
void note_wait(Stream waiter, Stream other, std::int64_t recorded);
/// Starts the list of waits that this thread's next accumulation is said to follow.
void forget_waits();
/// `reason` is a literal.
void note_sum(std::string_view target, bool into_leaf, Action action, const char* reason,
              Stream stream);

}  // namespace trace
}  // namespace accrue::detail
