// The keys of config.json that decide what the model computes.
#include "examples/gpt2/config.h"

#include <nlohmann/json.hpp>

#include "examples/gpt2/files.h"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr int64_t kLargestSize = 1 << 20;

void check_variant(const fs::path& path, const json& keys) {
  const json supported = {{"model_type", "gpt2"},
                          {"activation_function", "gelu_new"},
                          {"scale_attn_weights", true},
                          {"scale_attn_by_inverse_layer_idx", false},
                          {"tie_word_embeddings", true}};
  for (const auto& [key, wanted] : supported.items()) {
    if (!keys.contains(key) || keys[key] == wanted) continue;
    throw FileError(
        path, key + " is " + keys[key].dump() + ", but only " + wanted.dump() + " is implemented",
        kHowToGetTheModel);
  }
}

}  // namespace

Config read_config(const fs::path& path) {
  const json keys = json::parse(read_file(path, kHowToGetTheModel), nullptr, false);
  if (!keys.is_object()) throw FileError(path, "this is not a JSON object", kHowToGetTheModel);
  check_variant(path, keys);

  const auto size = [&](const std::string& key) {
    const json value = keys.value(key, json());
    if (value.is_number_integer() && value >= 1 && value <= kLargestSize)
      return value.get<int64_t>();
    throw FileError(path,
                    key + " is " + (value.is_null() ? "missing" : value.dump()) +
                        ", but must be a whole number from 1 to " + std::to_string(kLargestSize),
                    kHowToGetTheModel);
  };
  Config config{.vocabulary = size("vocab_size"),
                .positions = size("n_positions"),
                .width = size("n_embd"),
                .heads = size("n_head"),
                .layers = size("n_layer")};
  config.inner_width = keys.value("n_inner", json()).is_null() ? 4 * config.width : size("n_inner");
  if (config.width % config.heads != 0) {
    throw FileError(path, "n_embd is not a multiple of n_head", kHowToGetTheModel);
  }
  const json epsilon = keys.value("layer_norm_epsilon", json(config.epsilon));
  if (!epsilon.is_number() || epsilon <= 0) {
    throw FileError(path, "layer_norm_epsilon is " + epsilon.dump() + ", not a number above 0",
                    kHowToGetTheModel);
  }
  config.epsilon = epsilon.get<double>();
  return config;
}

}  // namespace gpt2
