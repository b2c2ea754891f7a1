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

/// Refers to a `std::string` in a way that works with both of libstdc++'s string ABIs.
struct TextVariable {
  void* object;
  std::string_view (*get)(const void* object);
  void (*set)(void* object, std::string_view text);
};

}  // namespace detail

/// Refers to a variable of yours that a checkpoint saves and restores under `key`, such as the
/// position in the data. The variable must outlive this object; the key is copied. Strings must be
/// UTF-8.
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

/// The parts of a training run to save, or to load into. It owns none of them, and any may be left
/// out.
///
///     std::int64_t batch = 0;
///     const TrainingState state{model.get(), &optimizer, &accumulator, {{"batch", batch}}};
///     if (std::filesystem::exists(path)) load_checkpoint(path, state);
struct TrainingState {
  nn::Module* model = nullptr;
  optim::Optimizer* optimizer = nullptr;  ///< Must be one of the built-in optimizers.
  Accumulator* accumulator = nullptr;     ///< May be in the middle of a window.
  std::vector<SavedValue> values = {};
  bool random = true;  ///< Whether to include the default random generator's state.
};

/// Writes `state` to a safetensors file, atomically, as `safetensors::save` does. Gradients are
/// saved only while the Accumulator's window is open. So when a window has ended, call
/// `optimizer.step()` before you save.
void save_checkpoint(std::string_view path, const TrainingState& state);

/// Restores `state`, so that the run continues bit for bit as the saved one would have. The file
/// must hold every part that `state` has, with the same names, dtypes and shapes. If `state` has
/// only a model, a plain state dict in safetensors format works too. Throws Error, and changes
/// nothing, if the file does not match or is damaged.
void load_checkpoint(std::string_view path, const TrainingState& state);

}  // namespace accrue
