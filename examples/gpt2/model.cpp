// The layers of GPT-2.
#include "examples/gpt2/model.h"

namespace gpt2 {

namespace nn = accrue::nn;
using accrue::Tensor;

namespace {

constexpr double kInitialDeviation = 0.02;

// nn::Linear, but with the weight stored as [in, out].
struct ProjectionImpl : nn::Module {
  ProjectionImpl(int64_t in, int64_t out)
      : weight(register_parameter("weight", accrue::empty({in, out}))),
        bias(register_parameter("bias", accrue::zeros({out}))) {
    nn::init::normal_(weight, 0, kInitialDeviation);
  }

  Tensor forward(const Tensor& x) const { return accrue::linear(x, weight.t(), bias); }

  Tensor weight, bias;
};
ACCRUE_MODULE(Projection);

struct AttentionImpl : nn::Module {
  explicit AttentionImpl(const Config& config)
      : heads(config.heads),
        in(register_module("c_attn", Projection(config.width, 3 * config.width))),
        out(register_module("c_proj", Projection(config.width, config.width))) {}

  Tensor forward(const Tensor& x) const {
    const std::vector<Tensor> parts =
        in->forward(x).view({x.size(0), x.size(1), 3 * heads, -1}).transpose(1, 2).chunk(3, 1);
    const Tensor mixed = accrue::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, 0,
                                                              /*is_causal=*/true);
    return out->forward(mixed.transpose(1, 2).reshape(x.sizes()));
  }

  int64_t heads;
  Projection in, out;
};
ACCRUE_MODULE(Attention);

struct MlpImpl : nn::Module {
  explicit MlpImpl(const Config& config)
      : in(register_module("c_fc", Projection(config.width, config.inner_width))),
        out(register_module("c_proj", Projection(config.inner_width, config.width))) {}

  Tensor forward(const Tensor& x) const {
    return out->forward(accrue::gelu(in->forward(x), "tanh"));
  }

  Projection in, out;
};
ACCRUE_MODULE(Mlp);

nn::LayerNorm make_norm(const Config& config) {
  return nn::LayerNorm(nn::LayerNormOptions({config.width}).eps(config.epsilon));
}

nn::Embedding make_table(int64_t rows, const Config& config) {
  nn::Embedding table(rows, config.width);
  table->weight.detach().mul_(kInitialDeviation);
  return table;
}

}  // namespace

class BlockImpl : public nn::Module {
 public:
  explicit BlockImpl(const Config& config)
      : attention_norm_(register_module("ln_1", make_norm(config))),
        attention_(register_module("attn", Attention(config))),
        mlp_norm_(register_module("ln_2", make_norm(config))),
        mlp_(register_module("mlp", Mlp(config))) {}

  Tensor forward(const Tensor& input) const {
    const Tensor x = input + attention_->forward(attention_norm_->forward(input));
    return x + mlp_->forward(mlp_norm_->forward(x));
  }

 private:
  nn::LayerNorm attention_norm_;
  Attention attention_;
  nn::LayerNorm mlp_norm_;
  Mlp mlp_;
};

ModelImpl::ModelImpl(const Config& config) : config_(config) {
  tokens_ = register_module("wte", make_table(config.vocabulary, config));
  positions_ = register_module("wpe", make_table(config.positions, config));
  const auto list = register_module("h", nn::ModuleList());
  for (int64_t i = 0; i < config.layers; ++i) {
    list->push_back(blocks_.emplace_back(std::make_shared<BlockImpl>(config)));
  }
  norm_ = register_module("ln_f", make_norm(config));
}

Tensor ModelImpl::forward(const Tensor& ids) const {
  Tensor x =
      tokens_->forward(ids) + positions_->forward(accrue::arange(ids.size(1), ids.options()));
  for (const auto& block : blocks_) x = block->forward(x);
  // The output layer is tied to the token embeddings, so their gradient is the sum of both uses.
  return accrue::linear(norm_->forward(x), tokens_->weight);
}

}  // namespace gpt2
