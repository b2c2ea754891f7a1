// A model's folder in Hugging Face's layout: config.json and model.safetensors.
#pragma once

#include <filesystem>

#include "examples/gpt2/model.h"

namespace gpt2 {

// Gives a float32 model on the CPU. An error names the file, the cause and the remedy.
Model load_pretrained(const std::filesystem::path& folder);

// Makes `folder`, with the config.json of `source`. Call it before training, to fail early.
void make_model_folder(const std::filesystem::path& source, const std::filesystem::path& folder);
void save_weights(const Model& model, const std::filesystem::path& folder);

// Writes each parameter's gradient to a safetensors file, under the parameter's published name.
void save_gradients(const Model& model, const std::filesystem::path& path);

}  // namespace gpt2
