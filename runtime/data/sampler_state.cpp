// Saving and loading where a sampler is in its epoch. The keys are libtorch's.
#include <accrue/data/samplers.h>
#include <accrue/ops.h>
#include <accrue/serialize.h>

#include "runtime/core/check.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::data::samplers {
namespace {

using serialize::InputArchive, serialize::OutputArchive;

void write_count(OutputArchive& archive, const char* key, std::size_t count) {
  archive.write(key, tensor(static_cast<std::int64_t>(count)), /*is_buffer=*/true);
}

Tensor read_tensor(InputArchive& archive, const char* key) {
  Tensor value;
  archive.read(key, value, /*is_buffer=*/true);
  return value;
}

std::size_t read_count(const char* op, InputArchive& archive, const char* key, std::size_t least,
                       std::size_t most) {
  const Tensor value = read_tensor(archive, key);
  ACCRUE_CHECK(value.defined() && value.scalar_type() == kInt64 && value.numel() == 1, op, ": \"",
               key, "\" is ", detail::Describe{value}, ", but must be one int64.");
  const auto saved = value.item<std::int64_t>();
  const auto count = static_cast<std::size_t>(saved);
  ACCRUE_CHECK(count >= least && count <= most, op, ": \"", key, "\" is ", saved,
               ", but this sampler needs one from ", least, " to ", most, ".");
  return count;
}

}  // namespace

void SequentialSampler::save(OutputArchive& archive) const {
  write_count(archive, "index", index_);
}

void SequentialSampler::load(InputArchive& archive) {
  index_ = read_count("SequentialSampler::load", archive, "index", 0, size_);
}

void RandomSampler::save(OutputArchive& archive) const {
  write_count(archive, "index", index_);
  archive.write("indices", indices_, /*is_buffer=*/true);
}

void RandomSampler::load(InputArchive& archive) {
  static constexpr const char* kOp = "RandomSampler::load";
  const Tensor saved = read_tensor(archive, "indices");
  const Tensor indices = saved.defined() && saved.dim() == 1 ? saved.detach().cpu() : Tensor();
  ACCRUE_CHECK(indices.defined() && indices.ge(0).all().item<bool>() &&
                   indices.to(kInt64).lt(indices.numel()).all().item<bool>(),
               kOp, ": \"indices\" is ", detail::Describe{saved},
               ", but must be a list of indices below its own length.");
  index_ = read_count(kOp, archive, "index", 0, indices.numel());
  indices_ = indices;
}

void DistributedSequentialSampler::save(OutputArchive& archive) const {
  write_count(archive, "sample_index_", index());
}

void DistributedSequentialSampler::load(InputArchive& archive) {
  const std::size_t share = local_sample_count(), first = rank_ * share;
  given_ = read_count("DistributedSequentialSampler::load", archive, "sample_index_", first,
                      first + share) -
           first;
}

void DistributedRandomSampler::save(OutputArchive& archive) const {
  write_count(archive, "sample_index_", index());
  write_count(archive, "epoch_", epoch_);
}

void DistributedRandomSampler::load(InputArchive& archive) {
  static constexpr const char* kOp = "DistributedRandomSampler::load";
  const std::size_t share = local_sample_count(), first = rank_ * share;
  const std::size_t place = read_count(kOp, archive, "sample_index_", first, first + share);
  epoch_ = read_count(kOp, archive, "epoch_", 0, SIZE_MAX);
  reset();
  given_ = place - first;
}

void StreamSampler::save(OutputArchive& archive) const {
  write_count(archive, "examples_retrieved_so_far", given_);
}

void StreamSampler::load(InputArchive& archive) {
  given_ = read_count("StreamSampler::load", archive, "examples_retrieved_so_far", 0, size_);
}

}  // namespace accrue::data::samplers
