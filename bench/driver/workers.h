// The processes that do the work. Each library has its own, so that none shares a thread pool or an
// allocator with another, and a crash costs one row.
#pragma once

#include <sys/types.h>

#include <compare>

#include "bench/worker/protocol.h"
#include "cli/support/text.h"
#include "runtime/support/files.h"

namespace cli::bench {

struct Worker {
  /// A peer's program and its first arguments, or empty for accrue's worker.
  Strings command;
  /// Workers that differ only in this are separate processes. A user's kernel has one to itself.
  std::string pool;
  std::string device = "cpu";
  int threads = 1;

  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the implicit comparison with 0 for a pointer.
  auto operator<=>(const Worker&) const = default;
};

/// A worker answered that its work went wrong.
struct WorkFailed : std::runtime_error {
  WorkFailed(const std::string& what, std::string lines)
      : runtime_error(what), traceback(std::move(lines)) {}
  std::string traceback;  ///< Python's, or empty.
};

/// The process crashed or hung, and its jobs are lost.
struct WorkerLost : std::runtime_error {
  using runtime_error::runtime_error;
};
struct WorkerHung : WorkerLost {
  using WorkerLost::WorkerLost;
};

/// Only the one that was last asked runs; the others are stopped, so their idle threads cannot
/// spin.
class Workers {
 public:
  explicit Workers(double timeout_seconds);
  ~Workers() { end_all(); }

  /// The memory that all of them share.
  int arena() const { return arena_.get(); }

  /// Starts the process if need be. Throws worker::Skipped, WorkFailed, WorkerLost or Interrupted.
  worker::Message ask(const Worker& who, const worker::Message& request);

  /// From now on no process is stopped or has a time limit, and each is left to exit by itself, so
  /// that a profiler can write what it has recorded.
  void allow_for_profiler() { profiled_ = true; }

  /// Drops every job.
  void clear();
  /// Returns how the process ended, if there was one.
  std::string end(const Worker& who);
  void end_all();

 private:
  struct Process {
    pid_t id;
    int channel;
    bool has_jobs = false;
  };

  Process& resume(const Worker& who);
  Process start(const Worker& who) const;
  static bool answers_in_time(const Process& process, double seconds);

  double timeout_seconds_;
  bool profiled_ = false;
  accrue::detail::Descriptor arena_;
  std::map<Worker, Process> processes_;
  pid_t running_ = 0;
};

}  // namespace cli::bench
