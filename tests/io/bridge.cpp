// C functions through which io_against_pytorch.py calls accrue. Each returns null, or an error.
#include <accrue/accrue.h>
#include <accrue/checkpoint.h>
#include <accrue/dlpack.h>
#include <accrue/serialize.h>

namespace {

using namespace accrue;

Tensor held;

template <class Action>
const char* guarded(const Action& action) {
  static std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

struct TiedModel : nn::Module {
  TiedModel() { register_parameter("tied", layer->weight); }

  nn::Linear layer = register_module("layer", nn::Linear(3, 2));
  Tensor input = register_buffer("input", empty({4, 3}));
};

}  // namespace

extern "C" {

const char* hold(DLManagedTensor* source) {
  return guarded([&] { held = from_dlpack(source); });
}
const char* hold_versioned(DLManagedTensorVersioned* source) {
  return guarded([&] { held = from_dlpack(source); });
}
const char* hold_from_file(const char* path, const char* name) {
  return guarded([&] { held = safetensors::File(path).read(name); });
}
const char* lend(DLManagedTensor** result) {
  return guarded([&] { *result = to_dlpack(held); });
}
const char* lend_versioned(DLManagedTensorVersioned** result) {
  return guarded([&] { *result = to_dlpack_versioned(held); });
}
const char* save_held(const char* path, const char* name, const char* note) {
  return guarded([&] { safetensors::save(path, {{name, held}}, {{"note", note}}); });
}
const char* double_held() {
  return guarded([] { held *= 2; });
}
const char* drop_held() {
  return guarded([] { held.reset(); });
}

const char* train_three_steps(const char* weights, const char* checkpoint) {
  return guarded([&] {
    TiedModel model;
    load_checkpoint(weights, {&model});
    optim::AdamW optimizer(model.parameters(), 0.1);
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      model.layer(model.input).pow(2).mean().backward();
      optimizer.step();
    }
    save_checkpoint(checkpoint, {&model, &optimizer});
  });
}

const char* load_and_save_model(const char* from, const char* to) {
  return guarded([&] {
    const auto model = std::make_shared<TiedModel>();
    load(model, from);
    save(model, to);
  });
}

const char* load_and_save_list(const char* from, const char* to) {
  return guarded([&] {
    std::vector<Tensor> list;
    load(list, from);
    save(list, to);
  });
}

}  // extern "C"
