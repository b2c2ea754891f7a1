// Reads the config.json that Hugging Face publishes with a model.
#pragma once

#include <filesystem>

#include "examples/gpt2/model.h"

namespace gpt2 {

inline constexpr const char* kHowToGetTheModel =
    "Run examples/gpt2/prepare.py to fetch distilgpt2, and pass its folder with --model.";

// Throws FileError, also for a variant of GPT-2 that Model would compute wrongly.
Config read_config(const std::filesystem::path& path);

}  // namespace gpt2
