// Absent keys have the defaults that transformers gives them.
#include "examples/llama/architecture.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>

namespace llama {
namespace {

void refuse_other_variants(const lm::Config& config, const std::string& type, int64_t layers) {
  config.choice("hidden_act", {"silu", "swish"});
  config.require("attention_dropout", "0");
  config.require("rope_interleaved", "false");
  config.require("partial_rotary_factor", "1");
  config.require("quantization_config", "null");
  config.require("use_sliding_window", "false");
  // Qwen2's files give a window even though they turn it off.
  if (type != "qwen2") config.require("sliding_window", "null");
  if (type == "mistral" && !config.mentions("sliding_window")) {
    config.reject("sliding_window", "given as null, since Mistral's default is not implemented");
  }
  for (int64_t i = 0; i < layers; ++i) {
    config.choice("layer_types/" + std::to_string(i), {"full_attention"});
  }
}

// Llama 3 slows the pairs that turn few times within the length that it was first trained on,
// leaves those that turn many times, and blends those between.
void stretch_slow_pairs(std::vector<float>& frequencies, const lm::Config& config,
                        const std::string& rope) {
  const double factor = config.positive(rope + "factor");
  const double length = config.positive(rope + "original_max_position_embeddings");
  const double few = config.positive(rope + "low_freq_factor");
  const double many = config.positive(rope + "high_freq_factor");
  if (many <= few) config.reject(rope + "high_freq_factor", "above low_freq_factor");
  for (float& frequency : frequencies) {
    const double turns = length * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - few) / (many - few), 0.0, 1.0);
    frequency = static_cast<float>(frequency * std::lerp(1 / factor, 1.0, kept));
  }
}

// In float32, as the published models had them in training.
std::vector<float> read_frequencies(const lm::Config& config, int64_t head_width) {
  // transformers 5 moved these keys, and rope_theta, into rope_parameters.
  const std::string group = config.has("rope_scaling") ? "rope_scaling" : "rope_parameters";
  if (config.has(group) && !config.is_object(group)) config.reject(group, "an object");
  const std::string rope = group + "/";
  config.require(rope + "partial_rotary_factor", "1");
  config.require(rope + "full_attention", "null");
  const std::string type =
      config.choice(rope + (config.has(rope + "rope_type") ? "rope_type" : "type"),
                    {"default", "linear", "llama3"});
  const double base = config.positive(rope + "rope_theta", config.positive("rope_theta", 10000));
  const auto slowdown = static_cast<float>(type == "linear" ? config.positive(rope + "factor") : 1);

  std::vector<float> frequencies;
  for (int64_t i = 0; i < head_width; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(head_width);
    frequencies.push_back(1 / std::pow(static_cast<float>(base), exponent) / slowdown);
  }
  if (type == "llama3") stretch_slow_pairs(frequencies, config, rope);
  return frequencies;
}

}  // namespace

Architecture read_architecture(const lm::Config& config) {
  const std::string type = config.choice("model_type", {"llama", "mistral", "qwen2"});
  const int64_t layers = config.integer("num_hidden_layers", 1, lm::kMostLayers);
  refuse_other_variants(config, type, layers);

  const int64_t vocabulary = config.size("vocab_size");
  const int64_t width = config.size("hidden_size");
  const int64_t heads = config.size("num_attention_heads");
  const int64_t key_heads = config.size("num_key_value_heads", heads);
  if (heads % key_heads != 0) {
    config.reject("num_attention_heads", "a multiple of num_key_value_heads");
  }
  const int64_t head_width = config.size("head_dim", width / heads);
  if (head_width == 0 || head_width % 2 != 0) {
    config.reject("head_dim", "even and above 0; it defaults to hidden_size / num_attention_heads");
  }
  int64_t padding = config.integer("pad_token_id", -vocabulary, vocabulary - 1, -1);
  if (config.has("pad_token_id") && padding < 0) padding += vocabulary;
  const bool attention_bias = config.flag("attention_bias", false);

  return {.limits = {vocabulary, config.integer("max_position_embeddings", 1, 1 << 24, 2048)},
          .width = width,
          .inner_width = config.size("intermediate_size"),
          .layers = layers,
          .heads = heads,
          .key_heads = key_heads,
          .head_width = head_width,
          .epsilon = config.positive("rms_norm_eps", 1e-6),
          .tied = config.flag("tie_word_embeddings", false),
          .qkv_bias = attention_bias || type == "qwen2",
          .out_bias = attention_bias && type != "qwen2",
          .mlp_bias = config.flag("mlp_bias", false),
          .padding = padding,
          .frequencies = read_frequencies(config, head_width)};
}

}  // namespace llama
