#include <accrue/data/samplers.h>
#include <accrue/ops.h>

#include <algorithm>
#include <random>

#include "runtime/core/check.h"

namespace accrue {

void detail::check_sampler_rank(std::size_t rank, std::size_t num_replicas) {
  ACCRUE_CHECK(rank < num_replicas, "DistributedSampler: rank is ", rank, " and num_replicas is ",
               num_replicas, ". The rank must be the smaller.");
}

namespace data::samplers {
namespace {

using Indices = std::vector<std::size_t>;

/// Moves `given` on by one batch, and returns `index_at(place)` for each place that it passed.
template <class IndexAt>
std::optional<Indices> next_indices(std::size_t& given, std::size_t size, std::size_t batch_size,
                                    IndexAt index_at) {
  if (given >= size) return std::nullopt;
  Indices indices(std::min(batch_size, size - given));
  for (std::size_t& index : indices) index = index_at(given++);
  return indices;
}

}  // namespace

void SequentialSampler::reset(std::optional<std::size_t> new_size) {
  size_ = new_size.value_or(size_);
  index_ = 0;
}

std::optional<Indices> SequentialSampler::next(std::size_t batch_size) {
  return next_indices(index_, size_, batch_size, [](std::size_t place) { return place; });
}

RandomSampler::RandomSampler(std::int64_t size, ScalarType index_dtype) {
  ACCRUE_CHECK(size >= 0, "RandomSampler: the size is ", size, ". It cannot be negative.");
  indices_ = randperm(size, index_dtype);
}

void RandomSampler::reset(std::optional<std::size_t> new_size) {
  indices_ = randperm(new_size.value_or(indices_.numel()), indices_.options());
  index_ = 0;
}

std::optional<Indices> RandomSampler::next(std::size_t batch_size) {
  const std::size_t left = indices_.numel() - index_;
  if (left == 0) return std::nullopt;
  const Tensor batch = indices_.narrow(0, index_, std::min(batch_size, left)).to(kInt64);
  index_ += batch.numel();
  const std::int64_t* const first = batch.data_ptr<std::int64_t>();
  return Indices(first, first + batch.numel());
}

void DistributedSequentialSampler::reset(std::optional<std::size_t> new_size) {
  size_ = new_size.value_or(size_);
  given_ = 0;
}

std::optional<Indices> DistributedSequentialSampler::next(std::size_t batch_size) {
  const std::size_t share = local_sample_count();
  return next_indices(given_, share, batch_size,
                      [&](std::size_t place) { return (rank_ * share + place) % size_; });
}

DistributedRandomSampler::DistributedRandomSampler(std::size_t size, std::size_t num_replicas,
                                                   std::size_t rank, bool allow_duplicates)
    : DistributedSampler(size, num_replicas, rank, allow_duplicates) {
  DistributedRandomSampler::reset();
}

void DistributedRandomSampler::reset(std::optional<std::size_t> new_size) {
  size_ = new_size.value_or(size_);
  const std::size_t share = local_sample_count();
  Indices all(share * num_replicas_);
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = i % size_;
  // Not the library's generator: every process must get the same order, whatever its seed.
  std::shuffle(all.begin(), all.end(), std::mt19937(epoch_));
  share_.assign(all.begin() + rank_ * share, all.begin() + (rank_ + 1) * share);
  given_ = 0;
}

std::optional<Indices> DistributedRandomSampler::next(std::size_t batch_size) {
  return next_indices(given_, share_.size(), batch_size,
                      [&](std::size_t place) { return share_[place]; });
}

void StreamSampler::reset(std::optional<std::size_t> new_size) {
  size_ = new_size.value_or(size_);
  given_ = 0;
}

std::optional<BatchSize> StreamSampler::next(std::size_t batch_size) {
  if (given_ >= size_) return std::nullopt;
  BatchSize batch(std::min(batch_size, size_ - given_));
  given_ += batch;
  return batch;
}

}  // namespace data::samplers
}  // namespace accrue
