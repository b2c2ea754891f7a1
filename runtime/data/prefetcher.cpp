#include <accrue/detail/prefetcher.h>

#include <tuple>
#include <utility>

#include "runtime/core/scoped_value.h"
#include "runtime/data/workers.h"

namespace accrue::detail {

/// Asks for an epoch's jobs, keeps the workers supplied with them, and hands them back finished.
class LoaderEpoch {
 public:
  LoaderEpoch(Prefetcher::NextJob next_job, LoaderWorkers* workers, std::size_t max_jobs)
      : next_job_(std::move(next_job)), workers_(workers) {
    while (workers_ && in_flight_ < max_jobs && !exhausted_) prefetch();
  }

  std::unique_ptr<BatchJob> take() { return workers_ ? take_from_workers() : run_here(); }

 private:
  /// A sampler that draws random numbers as it goes gets the batch's too, since it runs ahead of
  /// the loop by as many batches as the workers do.
  std::optional<BatchTask> next_task() {
    if (exhausted_) return std::nullopt;
    BatchTask task{asked_, BatchTape(ticket_, asked_)};
    ++asked_;
    exhausted_ = true;  // Also if the sampler throws.
    {
      const ScopedValue own_numbers(random_tape, &task.tape);
      task.job = next_job_();
    }
    if (!task.job) return std::nullopt;
    exhausted_ = false;
    return task;
  }

  std::unique_ptr<BatchJob> run_here() {
    std::optional<BatchTask> task = next_task();
    if (!task) return nullptr;
    task->run(0);
    return task->has_batch ? std::move(task->job) : nullptr;
  }

  void prefetch() {
    try {
      if (std::optional<BatchTask> task = next_task()) {
        workers_->push(std::move(*task));
        ++in_flight_;
      }
    } catch (...) {
      exhausted_ = true;
      sampler_error_ = std::current_exception();
    }
  }

  std::unique_ptr<BatchJob> take_from_workers() {
    ACCRUE_CHECK(!workers_->is_inherited(),
                 "DataLoader: this epoch began before fork, and its workers are in the parent "
                 "process. Call begin() again.");
    while (in_flight_ > 0) {
      BatchTask task = workers_->pop();
      --in_flight_;
      // A stateful dataset has run out, but other workers may still hold its last batches.
      if (!task.has_batch && !task.job->worker_error) continue;
      prefetch();
      return std::move(task.job);
    }
    if (sampler_error_) std::rethrow_exception(std::exchange(sampler_error_, nullptr));
    return nullptr;
  }

  const Prefetcher::NextJob next_job_;
  LoaderWorkers* const workers_;
  const RandomTicket ticket_ = draw_random("DataLoader", kCPU);
  std::uint64_t asked_ = 0;
  std::size_t in_flight_ = 0;
  bool exhausted_ = false;
  std::exception_ptr sampler_error_;  // Thrown after the batches that came before it.
};

Prefetcher::Prefetcher(const data::FullDataLoaderOptions& options) : options_(options) {
  constexpr std::size_t kMostWorkers = 4096;
  const auto batch_size = static_cast<std::int64_t>(options.batch_size);
  ACCRUE_CHECK(batch_size > 0, "DataLoader: batch_size is ", batch_size,
               ". It must be at least 1.");
  ACCRUE_CHECK(options.workers <= kMostWorkers, "DataLoader: workers is ",
               static_cast<std::int64_t>(options.workers), ". It must be from 0 to ", kMostWorkers,
               ".");
  ACCRUE_CHECK(options.workers == 0 || options.max_jobs > 0, "DataLoader: max_jobs is 0, with ",
               options.workers, " workers. It must be at least 1.");
  ACCRUE_CHECK(!options.timeout || options.timeout->count() >= 0, "DataLoader: timeout is ",
               options.timeout->count(), " ms. It cannot be negative.");
}

Prefetcher::~Prefetcher() { join(); }

void Prefetcher::end_epoch() {
  epoch_.reset();
  if (workers_ && workers_->is_inherited()) std::ignore = workers_.release();
  if (workers_) workers_->clear();
}

std::weak_ptr<LoaderEpoch> Prefetcher::start_epoch(NextJob next_job) {
  if (!workers_ && options_.workers > 0) workers_ = std::make_unique<LoaderWorkers>(options_);
  epoch_ = std::make_shared<LoaderEpoch>(std::move(next_job), workers_.get(), options_.max_jobs);
  return epoch_;
}

void Prefetcher::join() {
  end_epoch();
  workers_.reset();
}

std::unique_ptr<BatchJob> Prefetcher::take(const std::weak_ptr<LoaderEpoch>& epoch) {
  const std::shared_ptr<LoaderEpoch> current = epoch.lock();
  ACCRUE_CHECK(current,
               "DataLoader: this iterator's epoch is over, because the loader has begun another, "
               "was joined or was destroyed.");
  return current->take();
}

}  // namespace accrue::detail
