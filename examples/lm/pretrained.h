// A model's folder in Hugging Face's layout: config.json, and safetensors files.
#pragma once

#include <filesystem>
#include <string>

#include "examples/lm/model.h"

namespace lm {

inline constexpr const char* kModelConfig = "config.json";
inline constexpr const char* kChooseAnotherOutput = "Pass another folder with --output.";

// An error names the file, the cause and the remedy.
std::shared_ptr<Model> load_pretrained(const std::filesystem::path& folder, MakeModel make,
                                       accrue::TensorOptions options = {});

// Writes the weights to `folder`, with the configuration and the tokenizer of `source`.
void save_pretrained(const Model& model, const std::filesystem::path& source,
                     const std::filesystem::path& folder);

// These write a safetensors file, under the published names of the parameters that are trained.
void save_trainable(const Model& model, const std::filesystem::path& path,
                    const std::string& prefix = "");
void save_gradients(const Model& model, const std::filesystem::path& path);

}  // namespace lm
