#include "examples/lm/lora.h"

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "examples/lm/files.h"
#include "examples/lm/pretrained.h"

namespace lm {
namespace {

using LinearLayers = std::map<std::string, std::vector<LinearImpl*>>;

// By the last part of their names.
LinearLayers linear_layers(const Model& model) {
  LinearLayers layers;
  for (const auto& each : model.named_modules("", /*include_self=*/false)) {
    if (LinearImpl* layer = each.value()->as<Linear>()) {
      layers[each.key().substr(each.key().rfind('.') + 1)].push_back(layer);
    }
  }
  return layers;
}

}  // namespace

void add_adapters(Model& model, const Lora& lora) {
  const LinearLayers layers = linear_layers(model);
  for (const std::string& target : lora.targets) {
    if (layers.contains(target)) continue;
    std::string message = "--lora-targets: the model has no layer '" + target + "'. Choose from";
    for (const auto& each : layers) message += " " + each.first;
    throw std::runtime_error(message + ".");
  }
  for (const accrue::Tensor& parameter : model.parameters()) parameter.requires_grad_(false);
  for (const std::string& target : std::set(lora.targets.begin(), lora.targets.end())) {
    for (LinearImpl* layer : layers.at(target)) {
      layer->add_adapter(lora.rank, lora.alpha / static_cast<double>(lora.rank));
    }
  }
}

void save_adapters(const Model& model, const Lora& lora, const std::string& base,
                   const std::filesystem::path& folder) {
  const nlohmann::ordered_json config = {
      {"peft_type", "LORA"},
      {"task_type", "CAUSAL_LM"},
      {"base_model_name_or_path", base},
      {"r", lora.rank},
      {"lora_alpha", lora.alpha},
      {"lora_dropout", 0.0},
      {"bias", "none"},
      {"target_modules", lora.targets},
      {"fan_in_fan_out", linear_layers(model).begin()->second.front()->shape().transposed}};
  save_trainable(model, folder / "adapter_model.safetensors", "base_model.model.");
  write_file(folder / kAdapterConfig, config.dump(2) + "\n", kChooseAnotherOutput);
}

}  // namespace lm
