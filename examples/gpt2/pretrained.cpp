// Matches the published tensors with the model's parameters.
#include "examples/gpt2/pretrained.h"

#include <accrue/safetensors.h>

#include <map>
#include <sstream>

#include "examples/gpt2/config.h"
#include "examples/gpt2/files.h"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;
using accrue::Tensor;

constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "model.safetensors";
// distilgpt2's names have it, and those of the original GPT-2 do not.
constexpr const char* kPrefix = "transformer.";

accrue::safetensors::File open_weights(const fs::path& path) {
  try {
    return accrue::safetensors::File(path.string());
  } catch (const accrue::Error& error) {
    throw std::runtime_error(std::string(error.what()) + "\n" + kHowToGetTheModel);
  }
}

void save(const Model& model, const fs::path& path, Tensor (*part)(const Tensor&)) {
  std::map<std::string, Tensor> tensors;
  for (const auto& parameter : model->named_parameters()) {
    tensors[kPrefix + parameter.key()] = part(parameter.value());
  }
  // Some versions of transformers refuse a file without this entry.
  accrue::safetensors::save(path.string(), tensors, {{"format", "pt"}});
}

}  // namespace

Model load_pretrained(const fs::path& folder) {
  const Config config = read_config(folder / kConfig);
  const accrue::safetensors::File file = open_weights(folder / kWeights);
  const std::string prefix = file.contains("wte.weight") ? "" : kPrefix;
  const auto mismatch = [&](const std::string& cause) {
    return FileError(folder / kWeights, cause,
                     "Check that it and config.json belong to the same GPT-2 model.");
  };
  const auto expect = [&](const std::string& name, accrue::IntArrayRef sizes) {
    if (!file.contains(name)) throw mismatch("it lacks " + name);
    if (file.sizes(name) == sizes) return;
    std::ostringstream cause;
    cause << name << " is " << file.sizes(name) << ", not " << sizes;
    throw mismatch(cause.str());
  };
  const auto block = [&](int64_t index) { return prefix + "h." + std::to_string(index); };

  // These come first, so that a wrong config.json cannot ask for a huge model.
  expect(prefix + "wte.weight", {config.vocabulary, config.width});
  expect(prefix + "wpe.weight", {config.positions, config.width});
  expect(block(config.layers - 1) + ".mlp.c_fc.weight", {config.width, config.inner_width});
  if (file.contains(block(config.layers) + ".mlp.c_fc.weight")) {
    throw mismatch("it has more layers than the " + std::to_string(config.layers) +
                   " of config.json");
  }

  Model model(config);
  for (const auto& parameter : model->named_parameters()) {
    expect(prefix + parameter.key(), parameter.value().sizes());
    parameter.value().detach().copy_(file.read(prefix + parameter.key()));
  }
  return model;
}

void make_model_folder(const fs::path& source, const fs::path& folder) {
  try {
    fs::create_directories(folder);
    if (fs::equivalent(source, folder)) {
      throw FileError(folder, "this is the folder of the model being read",
                      "Pass another with --output.");
    }
    fs::remove(folder / kConfig);  // It may be a link, or read-only like its source.
    fs::copy_file(source / kConfig, folder / kConfig);
  } catch (const fs::filesystem_error& error) {
    throw FileError(folder, "cannot write there: " + error.code().message(),
                    "Pass another folder with --output.");
  }
}

void save_weights(const Model& model, const fs::path& folder) {
  save(model, folder / kWeights, [](const Tensor& parameter) { return parameter.detach(); });
}

void save_gradients(const Model& model, const fs::path& path) {
  save(model, path, [](const Tensor& parameter) { return parameter.grad(); });
}

}  // namespace gpt2
