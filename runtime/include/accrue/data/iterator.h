// The iterator over one epoch of a data loader.
#pragma once

#include <accrue/detail/prefetcher.h>
#include <accrue/error.h>

#include <cstddef>
#include <exception>
#include <iterator>
#include <memory>
#include <string>
#include <utility>

namespace accrue::data {

/// Thrown by the iterator in place of a batch for which a worker thread threw an exception.
struct WorkerException : std::exception {
  explicit WorkerException(std::exception_ptr original) : original_exception(std::move(original)) {
    try {
      std::rethrow_exception(original_exception);
    } catch (const std::exception& error) {
      message.append("DataLoader: a worker thread threw: ").append(error.what());
    }
  }

  const char* what() const noexcept override { return message.c_str(); }

  std::exception_ptr original_exception;
  std::string message;
};

/// An input iterator over batches. Its copies share one position.
template <class Batch>
class Iterator {
 public:
  using difference_type = std::ptrdiff_t;
  using value_type = Batch;
  using pointer = Batch*;
  using reference = Batch&;
  using iterator_category = std::input_iterator_tag;

  /// The end of any epoch.
  Iterator() = default;
  /// @private
  explicit Iterator(std::weak_ptr<detail::LoaderEpoch> epoch) : position_(new Position) {
    position_->epoch = std::move(epoch);
  }

  Batch& operator*() const {
    if (at_end()) throw Error("DataLoader: the iterator is at the end, and has no batch.");
    return *static_cast<detail::BatchJobFor<Batch>&>(*position_->job).batch;
  }
  Batch* operator->() const { return std::addressof(**this); }

  /// If fetching a batch has thrown, the iterator's next use (`++`, `*` or `==`) goes on to the
  /// next batch.
  Iterator& operator++() {
    if ((!position_ || position_->stage != Stage::Failed) && at_end()) {
      throw Error("DataLoader: the iterator is at the end, and cannot advance.");
    }
    advance();
    return *this;
  }

  bool operator==(const Iterator& other) const {
    if (position_ && other.position_) return position_ == other.position_;
    return at_end() && other.at_end();
  }

 private:
  enum class Stage { Unstarted, Fetched, Failed };

  struct Position {
    std::weak_ptr<detail::LoaderEpoch> epoch;
    std::unique_ptr<detail::BatchJob> job;
    Stage stage = Stage::Unstarted;
  };

  /// The first batch is fetched only when it is needed.
  bool at_end() const {
    if (position_ && position_->stage != Stage::Fetched) advance();
    return !position_ || !position_->job;
  }

  void advance() const {
    position_->stage = Stage::Failed;
    auto job = detail::Prefetcher::take(position_->epoch);
    if (job && job->worker_error) throw WorkerException(job->worker_error);
    position_->job = std::move(job);
    position_->stage = Stage::Fetched;
  }

  std::shared_ptr<Position> position_;
};

}  // namespace accrue::data
