#include "runtime/data/workers.h"

#include <algorithm>

#include "kernels/per_thread.h"
#include "runtime/core/scoped_value.h"

namespace accrue::detail {
namespace {

/// One step of SplitMix64, which sends nearby numbers far apart.
std::uint64_t scramble(std::uint64_t x) {
  x += 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

}  // namespace

BatchTape::BatchTape(RandomTicket epoch, std::uint64_t batch)
    : next_{
          static_cast<std::int64_t>(scramble(scramble(scramble(epoch.seed) + epoch.call) + batch)),
          0} {}

void BatchTask::run(std::size_t worker) {
  const ScopedValue own_numbers(random_tape, &tape);
  has_batch = job->run(worker);
}

LoaderWorkers::LoaderWorkers(const data::FullDataLoaderOptions& options) : options_(options) {
  try {
    for (std::size_t i = 0; i < options.workers; ++i) threads_.emplace_back([this, i] { work(i); });
  } catch (const std::exception& error) {
    stop();
    fail({"DataLoader: only ", threads_.size(), " of ", options.workers,
          " worker threads could be started: ", error.what(), "."});
  }
}

LoaderWorkers::~LoaderWorkers() { stop(); }

void LoaderWorkers::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_all();
  for (std::thread& each : threads_) each.join();
}

void LoaderWorkers::push(BatchTask task) {
  Entry entry{std::move(task)};
  fegetmode(&entry.float_mode);
  {
    const std::lock_guard lock(mutex_);
    entries_.push_back(std::move(entry));
  }
  has_work_.notify_all();
}

BatchTask LoaderWorkers::pop() {
  std::unique_lock lock(mutex_);
  auto found = entries_.begin();
  const auto is_ready = [&] {
    found = std::ranges::find(entries_, Stage::Done, &Entry::stage);
    return options_.enforce_ordering ? found == entries_.begin() : found != entries_.end();
  };
  // A longer time would overflow the clock.
  if (options_.timeout && *options_.timeout < std::chrono::years(100)) {
    ACCRUE_CHECK(has_result_.wait_for(lock, *options_.timeout, is_ready),
                 "DataLoader: the next batch was not ready within the timeout of ",
                 options_.timeout->count(), " ms.");
  } else {
    has_result_.wait(lock, is_ready);
  }
  BatchTask task = std::move(found->task);
  entries_.erase(found);
  return task;
}

void LoaderWorkers::clear() {
  std::list<Entry> dropped;  // Destroyed without the lock, since that runs the program's code.
  std::unique_lock lock(mutex_);
  const ScopedValue pause(paused_, true);
  has_result_.wait(
      lock, [&] { return std::ranges::count(entries_, Stage::Running, &Entry::stage) == 0; });
  dropped.swap(entries_);
}

/// Ordered batches are dealt out in turn, so that a dataset's copy always gets the same ones.
LoaderWorkers::Entry* LoaderWorkers::entry_for(std::size_t worker) {
  if (paused_) return nullptr;
  for (Entry& entry : entries_) {
    const bool is_own =
        !options_.enforce_ordering || entry.task.number % options_.workers == worker;
    if (entry.stage == Stage::Waiting && is_own) return &entry;
  }
  return nullptr;
}

void LoaderWorkers::work(std::size_t worker) {
  works_alone = true;
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    Entry* const entry = entry_for(worker);
    if (!entry) {
      has_work_.wait(lock);
      continue;
    }
    entry->stage = Stage::Running;
    lock.unlock();
    fesetmode(&entry->float_mode);
    try {
      entry->task.run(worker);
    } catch (...) {
      entry->task.job->worker_error = std::current_exception();
    }
    lock.lock();
    entry->stage = Stage::Done;
    has_result_.notify_one();
  }
}

}  // namespace accrue::detail
