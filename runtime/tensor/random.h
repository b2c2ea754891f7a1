// The random number generator's state.
#pragma once

#include <accrue/generator.h>

#include <optional>

#include "kernels/families/generators.h"
#include "runtime/core/check.h"

namespace accrue::detail {

using kernel::RandomTicket;

/// Stands between a thread and the generator, to record tickets or to replay them.
class RandomTape {
 public:
  /// Returns whether the tape has taken `manual_seed`'s new state, in place of the generator.
  virtual bool reseed(RandomTicket /*state*/) { return false; }

  /// Whether the thread is repeating earlier work, which has set its seeds already.
  virtual bool is_repeating() const { return false; }

  virtual RandomTicket draw() = 0;
  /// For a call that was given a generator of its own.
  virtual RandomTicket draw_from(const Generator& generator);

 protected:
  ~RandomTape() = default;
};

ACCRUE_THREAD_LOCAL extern RandomTape* random_tape;

/// Reserves the numbers for one call. It happens when work is queued, so schedules do not matter.
RandomTicket draw_random();
RandomTicket draw_random(const Generator& generator);
/// The same, for a tensor on `device`.
RandomTicket draw_random(const char* op, Device device,
                         const std::optional<Generator>& generator = {});
/// Reserves those of `count` calls at once, and returns the ticket of the first.
RandomTicket reserve_random(std::int64_t count);

/// The ticket that the generator would give next.
RandomTicket random_state();
void set_random_state(RandomTicket state);

// Ranks that load one checkpoint must not all draw the same dropout masks.

/// This process's rank among all of the job, once it has joined a group.
std::optional<int> job_rank();
void set_job_rank(int rank);
/// Sets a state that was saved by rank `owner`. Any other `rank` gets numbers of its own: at once,
/// or if the rank is not known yet, when the process joins a job.
void restore_random_state(RandomTicket state, std::int64_t owner, std::optional<int> rank);

}  // namespace accrue::detail
