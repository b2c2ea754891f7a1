// Models and token files are read as they are published, and bad ones are explained.
#include <map>

#include "tests/examples/lm_support.h"

namespace lm {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

using Cases = std::vector<std::pair<std::string, std::string>>;
using Tensors = std::map<std::string, accrue::Tensor>;

void expect_refusal(const ModelCopy& folder, const std::string& cause) {
  EXPECT_THAT([&] { folder.load(); }, ThrowsMessage<std::runtime_error>(AllOf(
                                          HasSubstr(cause), HasSubstr(folder.path().string()))));
}

void expect_refusals(const std::string& name, const Cases& cases) {
  const ModelCopy folder(name);
  for (const auto& [keys, cause] : cases) {
    folder.configure(keys);
    expect_refusal(folder, cause);
  }
}

Tensors weights_without_prefix(const ModelCopy& folder, const std::string& prefix) {
  Tensors tensors;
  for (const auto& each : folder.load()->named_parameters()) {
    tensors[each.key().substr(prefix.size())] = each.value();
  }
  return tensors;
}

TEST(LmFiles, ASavedModelLoadsUnchanged) {
  for (const std::string name : {"gpt2", "llama", "llama3"}) {
    const ModelCopy folder(name);
    folder.write("tokenizer.json", "{}");
    fs::create_directory(folder / "saved");
    save_pretrained(*folder.load(), folder.path(), folder / "saved");
    EXPECT_EQ(loss_on_text(*load_pretrained(folder / "saved", maker_of(name))),
              loss_on_text(*folder.load()));
    EXPECT_THAT(folder.read("saved/config.json"), HasSubstr(R"("dtype": "float32")"));
    EXPECT_EQ(folder.read("saved/tokenizer.json"), "{}");
  }
}

TEST(LmFiles, TheOriginalGpt2sNamesAreFound) {
  const ModelCopy folder("gpt2");
  Tensors tensors = weights_without_prefix(folder, "transformer.");
  tensors["h.0.attn.bias"] = accrue::ones({1, 1, 8, 8});
  accrue::safetensors::save((folder / "model.safetensors").string(), tensors);
  EXPECT_EQ(loss_on_text(*folder.load()), loss_on_text(*tiny_model("gpt2")));
}

TEST(LmFiles, ATiedOutputLayerMayBeStoredIfItIsEqual) {
  const ModelCopy folder("llama");
  Tensors tensors = weights_without_prefix(folder, "");
  tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"];
  accrue::safetensors::save((folder / "model.safetensors").string(), tensors);
  EXPECT_EQ(loss_on_text(*folder.load()), loss_on_text(*tiny_model("llama")));
  tensors["lm_head.weight"] = tensors["lm_head.weight"] + 1;
  accrue::safetensors::save((folder / "model.safetensors").string(), tensors);
  expect_refusal(folder, "differ");
}

TEST(LmFiles, TheOlderRopeKeysMeanTheSame) {
  const ModelCopy folder("mistral");
  folder.configure(R"("rope_parameters": null, "rope_theta": 50,
                      "rope_scaling": {"type": "linear", "factor": 2})");
  EXPECT_EQ(loss_on_text(*folder.load()), loss_on_text(*tiny_model("mistral")));
}

TEST(LmFiles, AGpt2ConfigThatDoesNotFitIsExplained) {
  expect_refusals("gpt2", {{R"("n_head": null)", "n_head is missing"},
                           {R"("n_head": 0)", "n_head is 0"},
                           {R"("n_head": "2")", "must be a whole number"},
                           {R"("n_head": 3)", "a multiple of n_head"},
                           {R"("layer_norm_epsilon": "small")", "a number above 0"},
                           {R"("model_type": "llama")", R"(only "gpt2" is implemented)"},
                           {R"("activation_function": "relu")", R"(only "gelu_new" is)"},
                           {R"("tie_word_embeddings": false)", "only true is implemented"},
                           {R"("add_cross_attention": true)", "add_cross_attention is true"},
                           {R"("n_layer": 1)", "include transformer.h.1."},
                           {R"("n_layer": 3)", "lack transformer.h.2."},
                           {R"("n_inner": 16)", "[8, 32] in the file, but [8, 16]"}});
}

TEST(LmFiles, ALlamaConfigThatDoesNotFitIsExplained) {
  expect_refusals(
      "llama",
      {{R"("model_type": "gemma")", R"(model_type is "gemma", but only "llama" or)"},
       {R"("hidden_act": "gelu")", R"(hidden_act is "gelu")"},
       {R"("attention_dropout": 0.1)", "attention_dropout is 0.1"},
       {R"("sliding_window": 4)", "sliding_window is 4"},
       {R"("model_type": "mistral")", "sliding_window is missing"},
       {R"("use_sliding_window": true)", "use_sliding_window is true"},
       {R"("layer_types": ["full_attention", "sliding_attention"])", "layer_types/1 is"},
       {R"("rope_interleaved": true)", "rope_interleaved is true"},
       {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is 0.5"},
       {R"("rope_parameters": {"partial_rotary_factor": 0.5})", "partial_rotary_factor is 0.5"},
       {R"("rope_parameters": {"rope_type": "yarn"})", R"(rope_parameters/rope_type is "yarn")"},
       {R"("rope_scaling": {"type": "dynamic"})", R"(rope_scaling/type is "dynamic")"},
       {R"("rope_scaling": {"type": "linear"})", "rope_scaling/factor is missing"},
       {R"("rope_scaling": "linear")", "must be an object"},
       {R"("quantization_config": {"bits": 4})", "quantization_config is"},
       {R"("num_key_value_heads": 3)", "a multiple of num_key_value_heads"},
       {R"("head_dim": 3)", "head_dim is 3"},
       {R"("pad_token_id": 11)", "pad_token_id is 11"},
       {R"("mlp_bias": 1)", "true or false"},
       {R"("attention_bias": true)", "lack model.layers.0.self_attn.q_proj.bias"},
       {R"("tie_word_embeddings": false)", "lack lm_head.weight"},
       {R"("vocab_size": 12)", "[11, 8] in the file, but [12, 8]"}});
  expect_refusals("llama3",
                  {{R"("mlp_bias": false)", "include model.layers.0.mlp.down_proj.bias"}});
}

TEST(LmFiles, AJsonErrorSaysWhereItIs) {
  const ModelCopy folder("llama");
  folder.write("config.json", "{\n  \"vocab_size\": 11,\n  oops\n}");
  expect_refusal(folder, "line 3, column 3");
  folder.write("config.json", "[]");
  expect_refusal(folder, "not a JSON object");
}

TEST(LmFiles, AMissingOrCutOffModelComesWithTheWayToGetOne) {
  const ModelCopy folder("gpt2");
  fs::remove(folder / "expected.safetensors");
  fs::resize_file(folder / "model.safetensors", 3000);
  expect_refusal(folder, "prepare.py");
  for (const char* name : {"model.safetensors", "config.json"}) {
    fs::remove(folder / name);
    expect_refusal(folder, "prepare.py");
  }
}

TEST(LmFiles, AMissingShardIsNamed) {
  const ModelCopy folder("llama3");
  ASSERT_TRUE(fs::remove(folder / "model-00002-of-00002.safetensors"));
  expect_refusal(folder, "model-00002-of-00002.safetensors");
}

TEST(LmFiles, TokensFromWindowsReadTheSame) {
  const ModelCopy folder("gpt2");
  folder.write("tokens.txt",
               "\xEF\xBB\xBF"
               "1 2 3\r\n\r\n4 5");
  EXPECT_EQ(read_sequences(folder / "tokens.txt", {11, 8}),
            (std::vector<Sequence>{{1, 2, 3}, {4, 5}}));
}

TEST(LmFiles, BadTokensAreFoundByLine) {
  const ModelCopy folder("gpt2");
  const Cases cases = {{" \n", "holds no tokens"},
                       {"1 2\nplain text", "word 1 of line 2"},
                       {"1 2x", "word 2 of line 1"},
                       {"1 -2", "word 2 of line 1"},
                       {"1 99999999999999999999", "word 2 of line 1"},
                       {"1 11", "from 0 to 10"},
                       {"1 2\n\n3", "line 3 has length 1"},
                       {"0 1 2 3 4 5 6 7 8 9", "takes 2 to 9 ids"}};
  for (const auto& [text, cause] : cases) {
    folder.write("tokens.txt", text);
    EXPECT_THAT(
        [&] {
          read_sequences(folder / "tokens.txt", {11, 8});
        },
        ThrowsMessage<FileError>(HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace lm
