// Saving a training run, and resuming it.
#pragma once

#include <accrue/nn/module.h>
#include <accrue/optim.h>
#include <accrue/safetensors.h>
#include <accrue/train.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace accrue {

namespace detail {

struct SavedValueAccess;

/// A string of either libstdc++ ABI.
struct TextVariable {
  void* object;
  std::string_view (*get)(const void* object);
  void (*set)(void* object, std::string_view text);
};

}  // namespace detail

/// One of your own variables, such as the position in the data. Text must be UTF-8. The key is
/// copied, and the variable must outlive this.
class SavedValue {
 public:
  SavedValue(std::string_view key, std::int64_t& value)
      : name_(key.begin(), key.end()), variable_(&value) {}
  SavedValue(std::string_view key, double& value)
      : name_(key.begin(), key.end()), variable_(&value) {}
  SavedValue(std::string_view key, std::string& value)
      : name_(key.begin(), key.end()),
        variable_(detail::TextVariable{
            &value,
            [](const void* self) {
              return std::string_view(*static_cast<const std::string*>(self));
            },
            [](void* self, std::string_view text) { *static_cast<std::string*>(self) = text; }}) {}

 private:
  friend struct detail::SavedValueAccess;

  std::vector<char> name_;
  std::variant<std::int64_t*, double*, detail::TextVariable> variable_;
};

/// What to save, or to load into. It owns none of its parts, and any may be left out.
///
///     std::int64_t batch = 0;
///     const TrainingState state{model.get(), &optimizer, &accumulator, {{"batch", batch}}};
///     if (std::filesystem::exists(path)) load_checkpoint(path, state);
struct TrainingState {
  nn::Module* model = nullptr;
  optim::Optimizer* optimizer = nullptr;  ///< One of the built-in ones.
  Accumulator* accumulator = nullptr;     ///< Its window may be open.
  std::vector<SavedValue> values = {};
  bool random = true;  ///< The state of the random number generator.
};

/// Writes a safetensors file, as `safetensors::save` does. Gradients are saved only as part of an
/// open window, so once a window has ended, take the optimizer's step first.
void save_checkpoint(std::string_view path, const TrainingState& state);

/// Makes the run continue as the saved one would have, bit for bit. The file must hold every part
/// that `state` has, with the same names, types and sizes; for a model alone, a plain state dict
/// will do. If it does not, or is damaged, the error leaves everything as it was.
void load_checkpoint(std::string_view path, const TrainingState& state);

}  // namespace accrue
