// The part of a data loader that does not depend on its types: threads, order and random numbers.
#pragma once

#include <accrue/data/options.h>

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <optional>

namespace accrue::detail {

/// The making of one batch.
struct BatchJob {
  virtual ~BatchJob() = default;
  /// Returns false if a stateful dataset had no more batches.
  virtual bool run(std::size_t worker) = 0;

  std::exception_ptr worker_error;
};

template <class Batch>
struct BatchJobFor : BatchJob {
  std::optional<Batch> batch;
};

class LoaderEpoch;
class LoaderWorkers;

class Prefetcher {
 public:
  /// Returns null when the epoch has no more jobs.
  using NextJob = std::function<std::unique_ptr<BatchJob>()>;

  /// Checks the options.
  explicit Prefetcher(const data::FullDataLoaderOptions& options);
  ~Prefetcher();

  /// Drops the jobs that have not begun, and waits for those that have.
  void end_epoch();
  /// Call `end_epoch` first. The result expires when the epoch is ended.
  std::weak_ptr<LoaderEpoch> start_epoch(NextJob next_job);
  /// Ends the epoch and the threads.
  void join();

  /// The next finished job, or null after the last.
  static std::unique_ptr<BatchJob> take(const std::weak_ptr<LoaderEpoch>& epoch);

 private:
  data::FullDataLoaderOptions options_;
  std::unique_ptr<LoaderWorkers> workers_;
  std::shared_ptr<LoaderEpoch> epoch_;
};

}  // namespace accrue::detail
