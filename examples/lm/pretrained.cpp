// Matches the published tensors with the model's parameters.
#include "examples/lm/pretrained.h"

#include <accrue/safetensors.h>

#include <map>

#include "examples/lm/files.h"

namespace lm {

namespace fs = std::filesystem;
using accrue::Tensor;

namespace {

constexpr const char* kSameModel =
    "Check that config.json and the weights are of the same model, or fetch it into a new folder "
    "with examples/lm/prepare.py.";

// What transformers needs beside the weights in order to tokenize and generate.
constexpr const char* kCompanions[] = {
    "added_tokens.json", "chat_template.jinja",     "generation_config.json",
    "merges.txt",        "special_tokens_map.json", "tokenizer.json",
    "tokenizer.model",   "tokenizer_config.json",   "vocab.json"};

// The same tensors under every name that a file may give them. The original GPT-2's names lack
// their first part, and a tied output layer may be stored under its own name.
accrue::nn::Module with_aliases(const Model& model) {
  accrue::nn::Module names;
  const auto body = model.named_children().items().front();
  names.register_module(body.key(), body.value());
  for (const auto& each : body.value()->named_children()) {
    names.register_module(each.key(), each.value());
  }
  add_group(names, "lm_head").register_parameter("weight", model.head());
  return names;
}

// Older files hold causal masks and rotary frequencies, which the models work out for themselves.
bool is_derived(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with(".rotary_emb.inv_freq");
}

void save_each(const Model& model, const fs::path& path, const std::string& prefix,
               Tensor (*part)(const Tensor&)) {
  std::map<std::string, Tensor> tensors;
  for (const auto& each : model.named_parameters()) {
    if (each.value().requires_grad()) tensors[prefix + each.key()] = part(each.value());
  }
  // Some versions of transformers refuse a file without this entry.
  accrue::safetensors::save(path.string(), tensors, {{"format", "pt"}});
}

}  // namespace

std::shared_ptr<Model> load_pretrained(const fs::path& folder, MakeModel make,
                                       accrue::TensorOptions options) {
  std::shared_ptr<Model> model;
  try {
    model = make(Config(folder / kModelConfig), options);
  } catch (const accrue::Error& error) {
    throw FileError(folder / kModelConfig, "cannot make a model of these sizes",
                    std::string(error.what()) + "\nCheck them, or choose a smaller model.");
  }

  accrue::nn::Module names = with_aliases(*model);
  accrue::LoadReport report;
  try {
    report = accrue::load_weights(folder, names, {.strict = false});
  } catch (const accrue::Error& error) {
    throw std::runtime_error(error.what() + std::string("\n") + kSameModel);
  }
  if (!report.missing.empty()) {
    throw FileError(folder, "its weights lack " + report.missing.front(), kSameModel);
  }
  std::erase_if(report.unused, is_derived);
  if (!report.unused.empty()) {
    throw FileError(
        folder, "its weights include " + report.unused.front() + ", which the model does not have",
        kSameModel);
  }
  return model;
}

void save_pretrained(const Model& model, const fs::path& source, const fs::path& folder) {
  save_trainable(model, folder / "model.safetensors");
  const char* dtype = model.head().dtype() == accrue::kBFloat16 ? "bfloat16" : "float32";
  write_file(folder / kModelConfig, Config(source / kModelConfig).text_with_dtype(dtype),
             kChooseAnotherOutput);
  for (const char* name : kCompanions) {
    if (!fs::exists(source / name)) continue;
    write_file(folder / name, read_file(source / name, kHowToGetTheModel), kChooseAnotherOutput);
  }
}

void save_trainable(const Model& model, const fs::path& path, const std::string& prefix) {
  save_each(model, path, prefix, [](const Tensor& parameter) { return parameter.detach(); });
}

void save_gradients(const Model& model, const fs::path& path) {
  save_each(model, path, "", [](const Tensor& parameter) { return parameter.grad(); });
}

}  // namespace lm
