// Small language models, drawn from a seed, with every kind of parameter that a window can sum.
#pragma once

#include <accrue/accrue.h>

#include <random>
#include <string>

namespace accrue::test {

class RandomModel {
 public:
  /// A large one has products of several blocks, and enough work for several threads.
  RandomModel(int seed, ScalarType type, Device device, bool is_large = false);

  std::int64_t samples() const { return ids_.size(0); }
  const std::vector<Tensor>& parameters() const { return parameters_; }
  SummedLoss loss(std::int64_t first, std::int64_t count) const;
  BatchLoss losses() const {
    return [this](std::int64_t first, std::int64_t count) { return loss(first, count); };
  }

  /// The bytes of every gradient.
  std::string gradient_bits() const;

 private:
  using Layer = std::function<Tensor(const Tensor&)>;

  std::int64_t draw(std::int64_t least, std::int64_t most);
  Tensor parameter(IntArrayRef sizes, std::optional<ScalarType> type = {});
  Layer projection(std::int64_t in, std::int64_t out);
  Layer broadcast_layer();
  Layer attention_layer();
  Layer convolution_layer();
  Layer any_layer();

  std::mt19937 random_;
  TensorOptions options_;
  std::int64_t length_, width_;
  std::vector<Tensor> parameters_;
  Tensor ids_, labels_, counts_;
  Tensor table_, head_;
  bool is_fused_, is_sparse_;
  std::vector<Layer> layers_;
};

}  // namespace accrue::test
