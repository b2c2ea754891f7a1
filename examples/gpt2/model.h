// GPT-2 without dropout. Its parameters have the names and shapes of the published files.
#pragma once

#include <accrue/accrue.h>

#include <vector>

namespace gpt2 {

struct Config {
  int64_t vocabulary = 0;
  int64_t positions = 0;
  int64_t width = 0;
  int64_t inner_width = 0;
  int64_t heads = 0;
  int64_t layers = 0;
  double epsilon = 1e-5;
};

class BlockImpl;

class ModelImpl : public accrue::nn::Module {
 public:
  explicit ModelImpl(const Config& config);

  // From [rows, length] ids, the [rows, length, vocabulary] logits of the token after each.
  accrue::Tensor forward(const accrue::Tensor& ids) const;

  const Config& config() const { return config_; }

 private:
  Config config_;
  accrue::nn::Embedding tokens_{nullptr}, positions_{nullptr};
  std::vector<std::shared_ptr<BlockImpl>> blocks_;
  accrue::nn::LayerNorm norm_{nullptr};
};
ACCRUE_MODULE(Model);

}  // namespace gpt2
