// One sample of a dataset, or one batch.
#pragma once

#include <accrue/tensor.h>

#include <utility>

namespace accrue::data {

namespace example {
using NoTarget = void;
}

/// An input and its target.
template <class Data = Tensor, class Target = Tensor>
struct Example {
  using DataType = Data;
  using TargetType = Target;

  Example() = default;
  Example(Data input, Target label) : data(std::move(input)), target(std::move(label)) {}

  Data data;
  Target target;
};

/// An input without a target. It converts to and from its `data`.
template <class Data>
struct Example<Data, example::NoTarget> {
  using DataType = Data;
  using TargetType = example::NoTarget;

  Example() = default;
  Example(Data input) : data(std::move(input)) {}

  operator Data&() { return data; }
  operator const Data&() const { return data; }

  Data data;
};

using TensorExample = Example<Tensor, example::NoTarget>;

}  // namespace accrue::data
