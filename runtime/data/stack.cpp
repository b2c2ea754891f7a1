#include <accrue/data/transforms.h>

namespace accrue::data::transforms {
namespace {

template <class Sample>
Tensor stack_member(std::vector<Sample>& samples, Tensor Sample::*member) {
  std::vector<Tensor> tensors;
  tensors.reserve(samples.size());
  for (Sample& sample : samples) tensors.push_back(std::move(sample.*member));
  return stack(tensors);
}

}  // namespace

Example<> Stack<Example<>>::apply_batch(std::vector<Example<>> samples) {
  return {stack_member(samples, &Example<>::data), stack_member(samples, &Example<>::target)};
}

TensorExample Stack<TensorExample>::apply_batch(std::vector<TensorExample> samples) {
  return stack_member(samples, &TensorExample::data);
}

}  // namespace accrue::data::transforms
