// The work that is measured, described without any library's types.
#pragma once

#include <functional>
#include <span>

#include "bench/worker/protocol.h"

namespace worker {

using Step = std::function<void()>;

struct Accuracy {
  double error;
  bool repeats;
};

struct Job {
  /// One repeatable unit of work.
  Step step;
  /// Called before any step. It does the work, and throws unless the result is the one that
  /// mathematics gives. An accumulation leaves its result in the arena, for the driver to verify.
  Step check;
  /// For work whose error is itself a result.
  std::function<Accuracy()> accuracy;
  /// The steps that must go before timed ones, to put the caches in their state.
  std::int64_t warm_up = 1;
  /// Returns the seconds that its argument takes. Without one, the host's clock is used.
  std::function<double(const Step&)> stopwatch;
  /// For work on a device: runs it, and returns the most memory that was in use there.
  std::function<std::int64_t()> peak_bytes;
  /// For work on CUDA: CudaServices::profile.
  std::function<void(const char* name)> profile;
  bool simulated = false;
};

/// What one library can do.
struct Library {
  std::string description;
  std::function<Job(const Arguments&)> make;
  /// Only accrue's worker loads kernels.
  std::function<Message(const std::string& library)> list_kernels;
};

/// Answers requests until the other side goes. Returns the exit status.
int serve(const Library& library);

/// Throws unless `found` is within `tolerance` of `expected`, relative to that one's norm.
void require_close(const std::string& what, std::span<const float> found,
                   std::span<const double> expected, double tolerance);

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

/// The norm of the difference, over that of `expected`.
double relative_error(std::span<const float> found, std::span<const double> expected);

}  // namespace worker
