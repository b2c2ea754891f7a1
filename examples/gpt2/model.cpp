// The configuration and the layers of GPT-2.
#include "examples/gpt2/model.h"

namespace gpt2 {
namespace {

namespace nn = accrue::nn;
using accrue::Tensor;
using accrue::TensorOptions;

struct Architecture {
  lm::Limits limits;
  int64_t width, inner_width, heads, layers;
  double epsilon;
};

Architecture read_architecture(const lm::Config& config) {
  config.choice("model_type", {"gpt2"});
  config.choice("activation_function", {"gelu_new"});
  config.require("scale_attn_weights", "true");
  config.require("scale_attn_by_inverse_layer_idx", "false");
  config.require("add_cross_attention", "false");
  config.require("tie_word_embeddings", "true");
  config.require("quantization_config", "null");

  const int64_t width = config.size("n_embd");
  const int64_t heads = config.size("n_head");
  if (width % heads != 0) config.reject("n_embd", "a multiple of n_head");
  return {.limits = {config.size("vocab_size"), config.size("n_positions")},
          .width = width,
          .inner_width = config.size("n_inner", 4 * width),
          .heads = heads,
          .layers = config.integer("n_layer", 1, lm::kMostLayers),
          .epsilon = config.positive("layer_norm_epsilon", 1e-5)};
}

lm::Linear make_linear(int64_t in, int64_t out, TensorOptions options) {
  return lm::Linear(lm::LinearShape{in, out, /*bias=*/true, /*transposed=*/true}, options);
}

nn::LayerNorm make_norm(const Architecture& arch, TensorOptions options) {
  nn::LayerNorm norm(nn::LayerNormOptions({arch.width}).eps(arch.epsilon));
  norm->to(options.device(), options.dtype());
  return norm;
}

struct AttentionImpl : nn::Module {
  AttentionImpl(const Architecture& arch, TensorOptions options)
      : heads(arch.heads),
        in(register_module("c_attn", make_linear(arch.width, 3 * arch.width, options))),
        out(register_module("c_proj", make_linear(arch.width, arch.width, options))) {}

  Tensor forward(const Tensor& x) const {
    // Split before transposing, so that backward joins the gradients in the product's layout.
    const std::vector<Tensor> parts = in(x).view({x.size(0), x.size(1), 3 * heads, -1}).chunk(3, 2);
    const Tensor mixed = accrue::scaled_dot_product_attention(
        parts[0].transpose(1, 2), parts[1].transpose(1, 2), parts[2].transpose(1, 2), {}, 0,
        /*is_causal=*/true);
    return out(mixed.transpose(1, 2).reshape(x.sizes()));
  }

  int64_t heads;
  lm::Linear in, out;
};
ACCRUE_MODULE(Attention);

struct MlpImpl : nn::Module {
  MlpImpl(const Architecture& arch, TensorOptions options)
      : in(register_module("c_fc", make_linear(arch.width, arch.inner_width, options))),
        out(register_module("c_proj", make_linear(arch.inner_width, arch.width, options))) {}

  Tensor forward(const Tensor& x) const { return out(accrue::gelu(in(x), "tanh")); }

  lm::Linear in, out;
};
ACCRUE_MODULE(Mlp);

struct BlockImpl : nn::Module {
  BlockImpl(const Architecture& arch, TensorOptions options)
      : attention_norm(register_module("ln_1", make_norm(arch, options))),
        attention(register_module("attn", Attention(arch, options))),
        mlp_norm(register_module("ln_2", make_norm(arch, options))),
        mlp(register_module("mlp", Mlp(arch, options))) {}

  Tensor forward(const Tensor& input) const {
    const Tensor x = input + attention(attention_norm(input));
    return x + mlp(mlp_norm(x));
  }

  nn::LayerNorm attention_norm;
  Attention attention;
  nn::LayerNorm mlp_norm;
  Mlp mlp;
};
ACCRUE_MODULE(Block);

class Gpt2 : public lm::Model {
 public:
  Gpt2(const Architecture& arch, TensorOptions options) : limits_(arch.limits) {
    nn::Module& body = lm::add_group(*this, "transformer");
    tokens_ = lm::add_weight(body, "wte", {limits_.vocabulary, arch.width}, options);
    positions_ = lm::add_weight(body, "wpe", {limits_.positions, arch.width}, options);
    const auto list = body.register_module("h", nn::ModuleList());
    for (int64_t i = 0; i < arch.layers; ++i) list->push_back(blocks_.emplace_back(arch, options));
    norm_ = body.register_module("ln_f", make_norm(arch, options));
  }

  Tensor forward(const Tensor& ids) const override {
    Tensor x = accrue::embedding(tokens_, ids) +
               accrue::embedding(positions_, accrue::arange(ids.size(1), ids.options()));
    for (const Block& block : blocks_) x = block(x);
    return norm_(x);
  }

  // The output layer is tied to the token embeddings, so their gradient is the sum of both uses.
  Tensor head() const override { return tokens_; }
  lm::Limits limits() const override { return limits_; }

 private:
  lm::Limits limits_;
  Tensor tokens_, positions_;
  std::vector<Block> blocks_;
  nn::LayerNorm norm_{nullptr};
};

}  // namespace

std::shared_ptr<lm::Model> make_model(const lm::Config& config, TensorOptions options) {
  return std::make_shared<Gpt2>(read_architecture(config), options);
}

}  // namespace gpt2
