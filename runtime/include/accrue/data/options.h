// The settings of a data loader.
#pragma once

#include <accrue/detail/setting.h>

#include <chrono>
#include <cstddef>
#include <optional>

namespace accrue::data {

struct DataLoaderOptions {
  DataLoaderOptions() = default;
  DataLoaderOptions(std::size_t samples) : batch_size_(samples) {}

  ACCRUE_SETTING(std::size_t, batch_size, 1);
  /// The number of threads that load batches in advance. With 0, the calling thread loads them.
  ACCRUE_SETTING(std::size_t, workers, 0);
  /// How many batches may be loaded in advance. The default is twice the number of workers.
  ACCRUE_SETTING(std::optional<std::size_t>, max_jobs);
  /// How long the iterator waits for a worker's batch before it throws Error.
  ACCRUE_SETTING(std::optional<std::chrono::milliseconds>, timeout);
  /// If true, batches arrive in the sampler's order. If false, each arrives as soon as it is ready.
  ACCRUE_SETTING(bool, enforce_ordering, true);
  /// Whether a short last batch is left out.
  ACCRUE_SETTING(bool, drop_last, false);
};

/// A loader's settings, with the defaults filled in.
struct FullDataLoaderOptions {
  explicit FullDataLoaderOptions(const DataLoaderOptions& given)
      : batch_size(given.batch_size()),
        workers(given.workers()),
        max_jobs(given.max_jobs().value_or(2 * given.workers())),
        timeout(given.timeout()),
        enforce_ordering(given.enforce_ordering()),
        drop_last(given.drop_last()) {}

  std::size_t batch_size;
  std::size_t workers;
  std::size_t max_jobs;
  std::optional<std::chrono::milliseconds> timeout;
  bool enforce_ordering;
  bool drop_last;
};

}  // namespace accrue::data
