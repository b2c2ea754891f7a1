// The threads of a data loader, and the queue of batches that they work through.
#pragma once

#include <accrue/detail/prefetcher.h>

#include <cfenv>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <thread>
#include <vector>

#include "runtime/core/mutex.h"
#include "runtime/tensor/random.h"

namespace accrue::detail {

/// The random numbers of one batch. They depend only on the epoch's ticket and the batch's number.
class BatchTape final : public RandomTape {
 public:
  BatchTape(RandomTicket epoch, std::uint64_t batch);

  RandomTicket draw() override { return {next_.seed, next_.call++}; }
  bool reseed(RandomTicket state) override {
    next_ = state;
    return true;
  }

 private:
  RandomTicket next_;
};

struct BatchTask {
  /// Runs the job on the batch's own random numbers.
  void run(std::size_t worker);

  std::uint64_t number;
  BatchTape tape;
  std::unique_ptr<BatchJob> job;
  bool has_batch = false;
};

class LoaderWorkers {
 public:
  explicit LoaderWorkers(const data::FullDataLoaderOptions& options);
  ~LoaderWorkers();

  /// The threads do not exist in a forked child, which must neither use nor destroy this.
  bool is_inherited() const { return generation_ != locks::generation; }

  void push(BatchTask task);
  /// Waits for the oldest task, or for any if order does not matter. There must be one.
  BatchTask pop();
  /// Drops the tasks that have not begun, and waits for those that have.
  void clear();

 private:
  enum class Stage { Waiting, Running, Done };
  struct Entry {
    BatchTask task;
    femode_t float_mode;
    Stage stage = Stage::Waiting;
  };

  Entry* entry_for(std::size_t worker);
  void work(std::size_t worker);
  void stop();

  const data::FullDataLoaderOptions options_;
  const std::uint32_t generation_ = locks::generation;
  std::vector<std::thread> threads_;

  Mutex mutex_;
  std::condition_variable_any has_work_, has_result_;
  std::list<Entry> entries_;  // Oldest first.
  bool paused_ = false;
  bool stopping_ = false;
};

}  // namespace accrue::detail
