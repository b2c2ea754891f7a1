// The layers of a Llama-style model.
#include "examples/llama/model.h"

#include "examples/llama/architecture.h"

namespace llama {
namespace {

namespace nn = accrue::nn;
using accrue::Tensor;
using accrue::TensorOptions;

lm::Linear make_linear(int64_t in, int64_t out, bool bias, TensorOptions options) {
  return lm::Linear(lm::LinearShape{in, out, bias}, options);
}

struct RmsNormImpl : nn::Module {
  RmsNormImpl(const Architecture& arch, TensorOptions options)
      : epsilon(arch.epsilon),
        weight(register_parameter("weight", accrue::empty({arch.width}, options))) {}

  Tensor forward(const Tensor& x) const {
    return accrue::rms_norm(x.to(weight.scalar_type()), weight.sizes(), weight, epsilon);
  }

  double epsilon;
  Tensor weight;
};
ACCRUE_MODULE(RmsNorm);

// Float32 tables of shape [length, 1, head_width / 2], which all layers and heads share.
struct Rotation {
  Tensor cos, sin;
};

struct AttentionImpl : nn::Module {
  AttentionImpl(const Architecture& arch, TensorOptions options) : head_width(arch.head_width) {
    const auto projection = [&](int64_t heads) {
      return make_linear(arch.width, heads * head_width, arch.qkv_bias, options);
    };
    query = register_module("q_proj", projection(arch.heads));
    key = register_module("k_proj", projection(arch.key_heads));
    value = register_module("v_proj", projection(arch.key_heads));
    out = register_module("o_proj",
                          make_linear(arch.heads * head_width, arch.width, arch.out_bias, options));
  }

  // The operands stay in memory as [rows, length, heads, head_width], so none is copied.
  Tensor forward(const Tensor& x, const Rotation& rotation) const {
    const auto heads = [&](const lm::Linear& projection) {
      return projection(x).view({x.size(0), x.size(1), -1, head_width});
    };
    const Tensor queries = accrue::rotary_embedding(heads(query), rotation.cos, rotation.sin);
    const Tensor keys = accrue::rotary_embedding(heads(key), rotation.cos, rotation.sin);
    const Tensor mixed = accrue::scaled_dot_product_attention(
        queries.transpose(1, 2), keys.transpose(1, 2), heads(value).transpose(1, 2), {}, 0,
        /*is_causal=*/true, {}, /*enable_gqa=*/true);
    return out(mixed.transpose(1, 2).flatten(2));
  }

  int64_t head_width;
  lm::Linear query{nullptr}, key{nullptr}, value{nullptr}, out{nullptr};
};
ACCRUE_MODULE(Attention);

struct MlpImpl : nn::Module {
  MlpImpl(const Architecture& arch, TensorOptions options) {
    const auto projection = [&](int64_t in, int64_t out) {
      return make_linear(in, out, arch.mlp_bias, options);
    };
    gate = register_module("gate_proj", projection(arch.width, arch.inner_width));
    up = register_module("up_proj", projection(arch.width, arch.inner_width));
    down = register_module("down_proj", projection(arch.inner_width, arch.width));
  }

  Tensor forward(const Tensor& x) const { return down(accrue::swiglu(gate(x), up(x))); }

  lm::Linear gate{nullptr}, up{nullptr}, down{nullptr};
};
ACCRUE_MODULE(Mlp);

struct BlockImpl : nn::Module {
  BlockImpl(const Architecture& arch, TensorOptions options)
      : attention_norm(register_module("input_layernorm", RmsNorm(arch, options))),
        attention(register_module("self_attn", Attention(arch, options))),
        mlp_norm(register_module("post_attention_layernorm", RmsNorm(arch, options))),
        mlp(register_module("mlp", Mlp(arch, options))) {}

  Tensor forward(const Tensor& input, const Rotation& rotation) const {
    const Tensor x = input + attention(attention_norm(input), rotation);
    return x + mlp(mlp_norm(x));
  }

  RmsNorm attention_norm;
  Attention attention;
  RmsNorm mlp_norm;
  Mlp mlp;
};
ACCRUE_MODULE(Block);

class Llama : public lm::Model {
 public:
  Llama(const Architecture& arch, TensorOptions options)
      : limits_(arch.limits),
        padding_(arch.padding),
        frequencies_(accrue::tensor(arch.frequencies, options.dtype(accrue::kFloat32))) {
    nn::Module& body = lm::add_group(*this, "model");
    tokens_ = lm::add_weight(body, "embed_tokens", {limits_.vocabulary, arch.width}, options);
    const auto list = body.register_module("layers", nn::ModuleList());
    for (int64_t i = 0; i < arch.layers; ++i) list->push_back(blocks_.emplace_back(arch, options));
    norm_ = body.register_module("norm", RmsNorm(arch, options));
    head_ = arch.tied ? tokens_ : lm::add_weight(*this, "lm_head", tokens_.sizes(), options);
  }

  Tensor forward(const Tensor& ids) const override {
    const Tensor angles =
        accrue::arange(ids.size(1), frequencies_.options()).view({-1, 1, 1}) * frequencies_;
    const Rotation rotation{angles.cos(), angles.sin()};
    // The layers' outputs are summed in float32. Some of them are large and later cancel, so a
    // bfloat16 sum would cause more error than all other rounding together.
    Tensor x = accrue::embedding(tokens_, ids, padding_).to(accrue::kFloat32);
    for (const Block& block : blocks_) x = block(x, rotation);
    return norm_(x);
  }

  Tensor head() const override { return head_; }
  lm::Limits limits() const override { return limits_; }

 private:
  lm::Limits limits_;
  int64_t padding_;
  Tensor frequencies_, tokens_, head_;
  std::vector<Block> blocks_;
  RmsNorm norm_{nullptr};
};

}  // namespace

std::shared_ptr<lm::Model> make_model(const lm::Config& config, TensorOptions options) {
  return std::make_shared<Llama>(read_architecture(config), options);
}

}  // namespace llama
