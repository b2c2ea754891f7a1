// The order in which a loader visits a dataset.
#pragma once

#include <accrue/tensor.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace accrue::serialize {
class InputArchive;
class OutputArchive;
}  // namespace accrue::serialize

namespace accrue::detail {
void check_sampler_rank(std::size_t rank, std::size_t num_replicas);
}

namespace accrue::data::samplers {

/// The base class of samplers. A sampler chooses each batch's samples, by default as a list of
/// indices.
template <class BatchRequest = std::vector<std::size_t>>
class Sampler {
 public:
  using BatchRequestType = BatchRequest;

  virtual ~Sampler() = default;

  /// Starts an epoch, over `new_size` samples if that is given.
  virtual void reset(std::optional<std::size_t> new_size) = 0;
  /// The next batch, which may be short, or `std::nullopt` at the end of the epoch.
  virtual std::optional<BatchRequest> next(std::size_t batch_size) = 0;

  /// These save and restore the sampler's position in the epoch.
  virtual void save(serialize::OutputArchive& archive) const = 0;
  virtual void load(serialize::InputArchive& archive) = 0;
};

template <class BatchRequest>
serialize::OutputArchive& operator<<(serialize::OutputArchive& archive,
                                     const Sampler<BatchRequest>& sampler) {
  sampler.save(archive);
  return archive;
}
template <class BatchRequest>
serialize::InputArchive& operator>>(serialize::InputArchive& archive,
                                    Sampler<BatchRequest>& sampler) {
  sampler.load(archive);
  return archive;
}

/// Gives 0, 1, 2 and so on.
class SequentialSampler : public Sampler<> {
 public:
  explicit SequentialSampler(std::size_t size) : size_(size) {}

  void reset(std::optional<std::size_t> new_size = std::nullopt) override;
  std::optional<std::vector<std::size_t>> next(std::size_t batch_size) override;
  void save(serialize::OutputArchive& archive) const override;
  void load(serialize::InputArchive& archive) override;
  /// The number of indices returned so far in this epoch.
  std::size_t index() const noexcept { return index_; }

 private:
  std::size_t size_;
  std::size_t index_ = 0;
};

/// Gives a new `randperm` in each epoch, so `manual_seed` sets the order.
class RandomSampler : public Sampler<> {
 public:
  explicit RandomSampler(std::int64_t size, ScalarType index_dtype = kInt64);

  void reset(std::optional<std::size_t> new_size = std::nullopt) override;
  std::optional<std::vector<std::size_t>> next(std::size_t batch_size) override;
  void save(serialize::OutputArchive& archive) const override;
  void load(serialize::InputArchive& archive) override;
  /// The number of indices returned so far in this epoch.
  std::size_t index() const noexcept { return index_; }

 private:
  Tensor indices_;
  std::size_t index_ = 0;
};

/// The base class of samplers that give each of `num_replicas` processes an equal share of the
/// samples. If the samples do not divide evenly, the first few are used twice, or if
/// `allow_duplicates` is false, the last few are dropped.
template <class BatchRequest = std::vector<std::size_t>>
class DistributedSampler : public Sampler<BatchRequest> {
 public:
  DistributedSampler(std::size_t size, std::size_t num_replicas = 1, std::size_t rank = 0,
                     bool allow_duplicates = true)
      : size_(size), num_replicas_(num_replicas), rank_(rank), allow_duplicates_(allow_duplicates) {
    detail::check_sampler_rank(rank, num_replicas);
  }

  /// Sets the seed of a random sampler's order. It takes effect at the next `reset`.
  void set_epoch(std::size_t epoch) { epoch_ = epoch; }
  std::size_t epoch() const { return epoch_; }

 protected:
  std::size_t local_sample_count() const {
    return size_ / num_replicas_ + (allow_duplicates_ && size_ % num_replicas_ != 0);
  }

  std::size_t size_;
  std::size_t num_replicas_;
  std::size_t rank_;
  std::size_t epoch_ = 0;
  bool allow_duplicates_;
};

/// Gives each process a run of consecutive indices.
class DistributedSequentialSampler : public DistributedSampler<> {
 public:
  using DistributedSampler::DistributedSampler;

  void reset(std::optional<std::size_t> new_size = std::nullopt) override;
  std::optional<std::vector<std::size_t>> next(std::size_t batch_size) override;
  void save(serialize::OutputArchive& archive) const override;
  void load(serialize::InputArchive& archive) override;
  /// The sampler's position in the concatenation of all processes' indices.
  std::size_t index() const noexcept { return rank_ * local_sample_count() + given_; }

 private:
  std::size_t given_ = 0;
};

/// Gives each process its part of one shuffled list. The order depends only on `set_epoch`.
class DistributedRandomSampler : public DistributedSampler<> {
 public:
  DistributedRandomSampler(std::size_t size, std::size_t num_replicas = 1, std::size_t rank = 0,
                           bool allow_duplicates = true);

  void reset(std::optional<std::size_t> new_size = std::nullopt) override;
  std::optional<std::vector<std::size_t>> next(std::size_t batch_size) override;
  void save(serialize::OutputArchive& archive) const override;
  void load(serialize::InputArchive& archive) override;
  /// The sampler's position in the concatenation of all processes' indices.
  std::size_t index() const noexcept { return rank_ * local_sample_count() + given_; }

 private:
  std::vector<std::size_t> share_;
  std::size_t given_ = 0;
};

/// A base for requests that are not lists of indices.
struct CustomBatchRequest {
  virtual ~CustomBatchRequest() = default;
  /// The number of samples asked for.
  virtual std::size_t size() const = 0;
};

/// A request for a number of samples.
struct BatchSize : CustomBatchRequest {
  explicit BatchSize(std::size_t count) : size_(count) {}

  std::size_t size() const noexcept override { return size_; }
  operator std::size_t() const noexcept { return size_; }

  std::size_t size_;
};

/// Asks a `StreamDataset` for `epoch_size` samples in each epoch.
class StreamSampler : public Sampler<BatchSize> {
 public:
  explicit StreamSampler(std::size_t epoch_size) : size_(epoch_size) {}

  void reset(std::optional<std::size_t> new_size = std::nullopt) override;
  std::optional<BatchSize> next(std::size_t batch_size) override;
  void save(serialize::OutputArchive& archive) const override;
  void load(serialize::InputArchive& archive) override;

 private:
  std::size_t size_;
  std::size_t given_ = 0;
};

}  // namespace accrue::data::samplers
