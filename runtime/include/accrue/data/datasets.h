// Datasets.
#pragma once

#include <accrue/data/example.h>
#include <accrue/error.h>
#include <accrue/ops.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace accrue::serialize {
class InputArchive;
class OutputArchive;
}  // namespace accrue::serialize

namespace accrue::detail {

template <class T>
inline constexpr bool kIsOptionalBatch = false;
template <class T>
inline constexpr bool kIsOptionalBatch<std::optional<T>> = true;

/// The transform's batch, in an optional if the dataset's is.
template <class Dataset, class Transform>
using MappedBatch =
    std::conditional_t<Dataset::is_stateful, std::optional<typename Transform::OutputBatchType>,
                       typename Transform::OutputBatchType>;

}  // namespace accrue::detail

namespace accrue::data {
namespace datasets {

template <class SourceDataset, class AppliedTransform>
class MapDataset;

/// The base class of a dataset that returns whole batches. `Self` is your derived class.
template <class Self, class Batch = std::vector<Example<>>,
          class BatchRequest = ArrayRef<std::size_t>>
class BatchDataset {
 public:
  using SelfType = Self;
  using BatchType = Batch;
  using BatchRequestType = BatchRequest;
  /// Whether the dataset, and not a sampler, says when an epoch ends.
  static constexpr bool is_stateful = detail::kIsOptionalBatch<Batch>;

  virtual ~BatchDataset() = default;

  virtual Batch get_batch(BatchRequest request) = 0;
  /// The number of samples, if it is known.
  virtual std::optional<std::size_t> size() const = 0;

  /// Returns a dataset that applies `transform` to each batch of this one, which it copies or
  /// moves.
  template <class Transform>
  MapDataset<Self, Transform> map(Transform transform) & {
    return {static_cast<Self&>(*this), std::move(transform)};
  }
  template <class Transform>
  MapDataset<Self, Transform> map(Transform transform) && {
    return {static_cast<Self&&>(*this), std::move(transform)};
  }
};

/// The base class of a dataset that returns one sample at a time, by index.
template <class Self, class SingleExample = Example<>>
class Dataset : public BatchDataset<Self, std::vector<SingleExample>> {
 public:
  using ExampleType = SingleExample;

  virtual ExampleType get(std::size_t index) = 0;

  std::vector<ExampleType> get_batch(ArrayRef<std::size_t> indices) override {
    std::vector<ExampleType> examples;
    examples.reserve(indices.size());
    for (const std::size_t index : indices) examples.push_back(get(index));
    return examples;
  }
};

/// A dataset whose `get_batch` takes a number of samples instead of indices. Use it with
/// `StreamSampler`.
template <class Self, class Batch = std::vector<Example<>>>
using StreamDataset = BatchDataset<Self, Batch, std::size_t>;

/// A dataset that needs no sampler: `get_batch` returns `std::nullopt` at the end of an epoch. A
/// loader's workers share one object, so it must be thread-safe if there are any.
template <class Self, class Batch = std::vector<Example<>>, class BatchRequest = std::size_t>
class StatefulDataset : public BatchDataset<Self, std::optional<Batch>, BatchRequest> {
 public:
  /// Starts an epoch.
  virtual void reset() = 0;

  virtual void save(serialize::OutputArchive& archive) const = 0;
  virtual void load(serialize::InputArchive& archive) = 0;
};

template <class Self, class Batch, class Request>
serialize::OutputArchive& operator<<(serialize::OutputArchive& archive,
                                     const StatefulDataset<Self, Batch, Request>& dataset) {
  dataset.save(archive);
  return archive;
}
template <class Self, class Batch, class Request>
serialize::InputArchive& operator>>(serialize::InputArchive& archive,
                                    StatefulDataset<Self, Batch, Request>& dataset) {
  dataset.load(archive);
  return archive;
}

/// What `map` returns.
template <class SourceDataset, class AppliedTransform>
class MapDataset : public BatchDataset<MapDataset<SourceDataset, AppliedTransform>,
                                       detail::MappedBatch<SourceDataset, AppliedTransform>,
                                       typename SourceDataset::BatchRequestType> {
 public:
  using DatasetType = SourceDataset;
  using TransformType = AppliedTransform;
  using BatchRequestType = typename SourceDataset::BatchRequestType;
  using OutputBatchType = detail::MappedBatch<SourceDataset, AppliedTransform>;

  MapDataset(DatasetType source, TransformType applied)
      : dataset_(std::move(source)), transform_(std::move(applied)) {
    using Input = typename AppliedTransform::InputBatchType;
    static_assert(
        std::is_same_v<typename SourceDataset::BatchType,
                       std::conditional_t<SourceDataset::is_stateful, std::optional<Input>, Input>>,
        "map: the transform's InputBatchType is not the dataset's BatchType");
  }

  OutputBatchType get_batch(BatchRequestType request) override {
    auto batch = dataset_.get_batch(std::move(request));
    if constexpr (SourceDataset::is_stateful) {
      if (!batch) return std::nullopt;
      return transform_.apply_batch(std::move(*batch));
    } else {
      return transform_.apply_batch(std::move(batch));
    }
  }
  std::optional<std::size_t> size() const override { return dataset_.size(); }
  /// Call this only if the underlying dataset is stateful.
  void reset() { dataset_.reset(); }

  const SourceDataset& dataset() const noexcept { return dataset_; }
  const AppliedTransform& transform() const noexcept { return transform_; }

 private:
  SourceDataset dataset_;
  AppliedTransform transform_;
};

template <class SourceDataset, class AppliedTransform>
MapDataset<SourceDataset, AppliedTransform> map(SourceDataset dataset, AppliedTransform transform) {
  return {std::move(dataset), std::move(transform)};
}

/// A shared handle to a dataset, so that a loader's workers use one object instead of a copy each.
/// The dataset must be thread-safe.
template <class UnderlyingDataset>
class SharedBatchDataset : public BatchDataset<SharedBatchDataset<UnderlyingDataset>,
                                               typename UnderlyingDataset::BatchType,
                                               typename UnderlyingDataset::BatchRequestType> {
 public:
  using BatchType = typename UnderlyingDataset::BatchType;
  using BatchRequestType = typename UnderlyingDataset::BatchRequestType;

  SharedBatchDataset(std::shared_ptr<UnderlyingDataset> shared) : shared_(std::move(shared)) {
    if (!shared_) throw Error("SharedBatchDataset: the pointer is null.");
  }

  BatchType get_batch(BatchRequestType request) override {
    return shared_->get_batch(std::move(request));
  }
  std::optional<std::size_t> size() const override { return shared_->size(); }
  /// Call this only if the underlying dataset is stateful.
  void reset() { shared_->reset(); }

  UnderlyingDataset& operator*() { return *shared_; }
  const UnderlyingDataset& operator*() const { return *shared_; }
  UnderlyingDataset* operator->() { return shared_.get(); }
  const UnderlyingDataset* operator->() const { return shared_.get(); }

 private:
  std::shared_ptr<UnderlyingDataset> shared_;
};

template <class UnderlyingDataset, class... Arguments>
SharedBatchDataset<UnderlyingDataset> make_shared_dataset(Arguments&&... arguments) {
  return std::make_shared<UnderlyingDataset>(std::forward<Arguments>(arguments)...);
}

/// A dataset whose samples are the slices of one tensor along its first dimension.
struct TensorDataset : Dataset<TensorDataset, TensorExample> {
  explicit TensorDataset(Tensor samples) : tensor(std::move(samples)) {}
  explicit TensorDataset(const std::vector<Tensor>& samples) : tensor(accrue::stack(samples)) {}

  TensorExample get(std::size_t index) override;
  std::optional<std::size_t> size() const override;

  Tensor tensor;
};

/// MNIST, or a set with the same files and sizes, such as Fashion-MNIST.
class MNIST : public Dataset<MNIST> {
 public:
  enum class Mode { kTrain, kTest };

  /// Reads `train-images-idx3-ubyte` and `train-labels-idx1-ubyte` from the folder `root`. The test
  /// set's names start with `t10k`.
  explicit MNIST(const std::string& root, Mode mode = Mode::kTrain) { read(root, mode); }

  Example<> get(std::size_t index) override;
  std::optional<std::size_t> size() const override;
  bool is_train() const noexcept { return is_train_; }

  /// All the images: float32 [samples, 1, 28, 28], with values from 0 to 1.
  const Tensor& images() const { return images_; }
  /// All the labels: int64 [samples].
  const Tensor& targets() const { return targets_; }

 private:
  void read(std::string_view root, Mode mode);

  Tensor images_, targets_;
  bool is_train_ = true;
};

}  // namespace datasets

using datasets::BatchDataset;
using datasets::Dataset;

}  // namespace accrue::data
