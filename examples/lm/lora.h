// Low-rank adaptation: training small additions to a frozen model, and saving them for peft.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "examples/lm/model.h"

namespace lm {

inline constexpr const char* kAdapterConfig = "adapter_config.json";

struct Lora {
  int64_t rank = 8;
  double alpha = 16;                 // The addition is scaled by alpha / rank.
  std::vector<std::string> targets;  // The last parts of the layers' names, such as q_proj.
};

// Freezes the model, and gives each target an adapter. An unknown target changes nothing.
void add_adapters(Model& model, const Lora& lora);

// `base` is the folder or Hub name from which peft will load the frozen model.
void save_adapters(const Model& model, const Lora& lora, const std::string& base,
                   const std::filesystem::path& folder);

}  // namespace lm
