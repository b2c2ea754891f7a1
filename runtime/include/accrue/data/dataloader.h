// The data loader, which turns a dataset into batches, optionally on worker threads.
#pragma once

#include <accrue/data/iterator.h>
#include <accrue/data/options.h>
#include <accrue/data/samplers.h>
#include <accrue/detail/prefetcher.h>
#include <accrue/error.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace accrue::data {

/// An iterable range of batches. Each loop over it is one epoch. Use it from one thread at a time.
template <class Dataset, class Batch, class BatchRequest>
class DataLoaderBase {
 public:
  using BatchType = Batch;
  using BatchRequestType = BatchRequest;

  DataLoaderBase(const DataLoaderBase&) = delete;
  DataLoaderBase& operator=(const DataLoaderBase&) = delete;
  virtual ~DataLoaderBase() = default;

  /// Starts a new epoch. If the previous one is unfinished, it is abandoned, and advancing its
  /// iterators throws Error.
  Iterator<Batch> begin() {
    prefetcher_.end_epoch();
    reset();
    return Iterator<Batch>(prefetcher_.start_epoch([this]() -> std::unique_ptr<detail::BatchJob> {
      std::optional<BatchRequest> request = get_batch_request();
      return request ? std::make_unique<Job>(datasets_, std::move(*request)) : nullptr;
    }));
  }
  Iterator<Batch> end() { return {}; }

  /// Ends the epoch and stops the worker threads, as the destructor does. It waits for the batches
  /// that they have already started.
  void join() { prefetcher_.join(); }

  const FullDataLoaderOptions& options() const noexcept { return options_; }

 protected:
  /// @private
  explicit DataLoaderBase(const DataLoaderOptions& given) : options_(given) {}

  /// @private
  virtual void reset() = 0;
  /// @private
  virtual std::optional<BatchRequest> get_batch_request() = 0;

  /// @private One for each worker, or one for all.
  std::vector<std::unique_ptr<Dataset>> datasets_;

 private:
  struct Job : detail::BatchJobFor<Batch> {
    Job(const std::vector<std::unique_ptr<Dataset>>& all, BatchRequest wanted)
        : datasets(all), request(std::move(wanted)) {}

    bool run(std::size_t worker) override {
      auto made = datasets[worker % datasets.size()]->get_batch(std::move(request));
      if constexpr (Dataset::is_stateful) {
        if (made) this->batch.emplace(std::move(*made));
      } else {
        this->batch.emplace(std::move(made));
      }
      return this->batch.has_value();
    }

    const std::vector<std::unique_ptr<Dataset>>& datasets;
    BatchRequest request;
  };

  const FullDataLoaderOptions options_;
  detail::Prefetcher prefetcher_{options_};  // Last, so that its threads end before the datasets.
};

/// A loader whose sampler chooses each batch. Each worker has its own copy of the dataset.
template <class Dataset, class Sampler>
class StatelessDataLoader : public DataLoaderBase<Dataset, typename Dataset::BatchType,
                                                  typename Sampler::BatchRequestType> {
 public:
  using BatchRequestType = typename Sampler::BatchRequestType;

  StatelessDataLoader(Dataset dataset, Sampler sampler, DataLoaderOptions given)
      : StatelessDataLoader::DataLoaderBase(given), sampler_(std::move(sampler)) {
    for (std::size_t i = 0; i < given.workers(); ++i) {
      this->datasets_.push_back(std::make_unique<Dataset>(dataset));
    }
    if (given.workers() == 0) {
      this->datasets_.push_back(std::make_unique<Dataset>(std::move(dataset)));
    }
  }

 private:
  void reset() override { sampler_.reset(); }

  std::optional<BatchRequestType> get_batch_request() override {
    const FullDataLoaderOptions& settings = this->options();
    auto request = sampler_.next(settings.batch_size);
    if (!request || (settings.drop_last && request->size() < settings.batch_size)) return {};
    if (request->size() == 0) {
      throw Error("DataLoader: the sampler gave an empty batch. End an epoch with std::nullopt.");
    }
    return request;
  }

  Sampler sampler_;
};

/// A loader whose dataset chooses each batch. All workers share the one dataset object.
template <class Dataset>
class StatefulDataLoader : public DataLoaderBase<Dataset, typename Dataset::BatchType::value_type,
                                                 typename Dataset::BatchRequestType> {
 public:
  using BatchRequestType = typename Dataset::BatchRequestType;

  StatefulDataLoader(Dataset dataset, DataLoaderOptions given)
      : StatefulDataLoader::DataLoaderBase(given) {
    if (given.drop_last()) {
      throw Error(
          "DataLoader: drop_last needs a sampler. Let the stateful dataset drop the batch.");
    }
    this->datasets_.push_back(std::make_unique<Dataset>(std::move(dataset)));
  }

 private:
  void reset() override { this->datasets_[0]->reset(); }
  std::optional<BatchRequestType> get_batch_request() override {
    return this->options().batch_size;
  }
};

template <class Dataset, class Sampler>
std::enable_if_t<!Dataset::is_stateful, std::unique_ptr<StatelessDataLoader<Dataset, Sampler>>>
make_data_loader(Dataset dataset, Sampler sampler, DataLoaderOptions options) {
  return std::make_unique<StatelessDataLoader<Dataset, Sampler>>(std::move(dataset),
                                                                 std::move(sampler), options);
}

/// Constructs the sampler from the dataset's size. Throws Error if the dataset has no size.
template <class Sampler = samplers::RandomSampler, class Dataset>
std::enable_if_t<!Dataset::is_stateful && std::is_constructible_v<Sampler, std::size_t>,
                 std::unique_ptr<StatelessDataLoader<Dataset, Sampler>>>
make_data_loader(Dataset dataset, DataLoaderOptions options = {}) {
  const std::optional<std::size_t> size = dataset.size();
  if (!size) throw Error("make_data_loader: the dataset's size is unknown. Pass a sampler.");
  return data::make_data_loader(std::move(dataset), Sampler(*size), options);
}

template <class Dataset>
std::enable_if_t<Dataset::is_stateful, std::unique_ptr<StatefulDataLoader<Dataset>>>
make_data_loader(Dataset dataset, DataLoaderOptions options = {}) {
  return std::make_unique<StatefulDataLoader<Dataset>>(std::move(dataset), options);
}

}  // namespace accrue::data
