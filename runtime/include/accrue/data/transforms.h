// What a dataset's `map` applies to each sample or batch.
#pragma once

#include <accrue/data/example.h>
#include <accrue/ops.h>

#include <functional>
#include <utility>
#include <vector>

namespace accrue::data::transforms {

/// The base class of a transform that is applied to a whole batch.
template <class InputBatch, class OutputBatch>
class BatchTransform {
 public:
  using InputBatchType = InputBatch;
  using OutputBatchType = OutputBatch;

  virtual ~BatchTransform() = default;
  virtual OutputBatch apply_batch(InputBatch batch) = 0;
};

/// The base class of a transform that is applied to each sample of a batch.
template <class Input, class Output>
class Transform : public BatchTransform<std::vector<Input>, std::vector<Output>> {
 public:
  using InputType = Input;
  using OutputType = Output;

  virtual Output apply(Input input) = 0;

  std::vector<Output> apply_batch(std::vector<Input> inputs) override {
    std::vector<Output> outputs;
    outputs.reserve(inputs.size());
    for (auto&& input : inputs) outputs.push_back(apply(std::move(input)));
    return outputs;
  }
};

/// The base class of a transform that is applied to each sample's `data`, and keeps its target.
template <class Target = Tensor>
class TensorTransform : public Transform<Example<Tensor, Target>, Example<Tensor, Target>> {
 public:
  using E = Example<Tensor, Target>;
  using InputType = E;
  using OutputType = E;

  virtual Tensor operator()(Tensor input) = 0;

  E apply(E sample) override {
    sample.data = (*this)(std::move(sample.data));
    return sample;
  }
};

/// A `BatchTransform` made from a function.
template <class Input, class Output = Input>
class BatchLambda : public BatchTransform<Input, Output> {
 public:
  using FunctionType = std::function<Output(Input)>;

  explicit BatchLambda(FunctionType function) : function_(std::move(function)) {}
  Output apply_batch(Input batch) override { return function_(std::move(batch)); }

 private:
  FunctionType function_;
};

/// A `Transform` made from a function.
template <class Input, class Output = Input>
class Lambda : public Transform<Input, Output> {
 public:
  using FunctionType = std::function<Output(Input)>;

  explicit Lambda(FunctionType function) : function_(std::move(function)) {}
  Output apply(Input input) override { return function_(std::move(input)); }

 private:
  FunctionType function_;
};

/// A `TensorTransform` made from a function.
template <class Target = Tensor>
class TensorLambda : public TensorTransform<Target> {
 public:
  using FunctionType = std::function<Tensor(Tensor)>;

  explicit TensorLambda(FunctionType function) : function_(std::move(function)) {}
  Tensor operator()(Tensor input) override { return function_(std::move(input)); }

 private:
  FunctionType function_;
};

/// `(image - mean) / stddev` for an image [channels, height, width]. Each list has one number for
/// each channel, or one for all.
template <class Target = Tensor>
struct Normalize : TensorTransform<Target> {
  Normalize(ArrayRef<double> means, ArrayRef<double> deviations)
      : mean(accrue::tensor(means, kFloat32).unsqueeze(1).unsqueeze(2)),
        stddev(accrue::tensor(deviations, kFloat32).unsqueeze(1).unsqueeze(2)) {}

  Tensor operator()(Tensor image) override { return (image - mean) / stddev; }

  Tensor mean, stddev;
};

/// A transform that combines a batch's samples into one `T`.
template <class T, class Batch = std::vector<T>>
using Collation = BatchTransform<Batch, T>;

/// A `Collation` made from a function.
template <class T, class Batch = std::vector<T>>
using Collate = BatchLambda<Batch, T>;

/// Stacks the samples' tensors along a new first dimension. `T` is `Example<>` or `TensorExample`.
template <class T = Example<>>
struct Stack;

template <>
struct Stack<Example<>> : Collation<Example<>> {
  Example<> apply_batch(std::vector<Example<>> samples) override;
};

template <>
struct Stack<TensorExample> : Collation<TensorExample> {
  TensorExample apply_batch(std::vector<TensorExample> samples) override;
};

}  // namespace accrue::data::transforms
