// Uses each part of accrue's interface that carries text. It is built under both of libstdc++'s
// std::string ABIs against one build of accrue.
#include <accrue/accrue.h>
#include <unistd.h>

#include <cstdio>
#include <sstream>
#include <stdexcept>
#include <string>

#include "other_library.h"

namespace {

using accrue::Tensor;
using namespace accrue::autograd;

// Too long for the small-string buffer, so that a wrong layout is not missed.
constexpr const char* kLongName = "a_name_that_has_to_live_on_the_heap";

struct Scale : Function<Scale> {
  static Tensor forward(AutogradContext* ctx, const Tensor& x, double factor) {
    ctx->saved_data[std::string(kLongName)] = factor;
    return x * factor;
  }
  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    return {grads[0] * ctx->saved_data[kLongName].toDouble(), Tensor()};
  }
};

struct Model : accrue::nn::Module {
  Model() { register_module(std::string(kLongName), accrue::nn::Linear(2, 2)); }
};

std::string gradient_at_3(Tensor (*function)(const Tensor&)) {
  const Tensor w = accrue::full({}, 3.0).requires_grad_();
  function(w).backward();
  return std::to_string(w.grad().item<double>());
}

template <class Caught>
std::string shape_error() {
  try {
    accrue::mm(accrue::ones({2, 3}), accrue::ones({45, 6}));
  } catch (const Caught& error) {
    return error.what();
  }
  return "no error";
}

int count_failures() {
  const Tensor w = accrue::ones({2}).requires_grad_();
  int failures = 0;
  const auto expect = [&](const std::string& text, const std::string& wanted) {
    if (!report(text, wanted)) ++failures;
  };
  expect(gradient_at_3([](const Tensor& x) { return x * x; }), "6.0");
  expect(gradient_at_3([](const Tensor& x) { return Scale::apply(x, 2.5); }), "2.5");
  expect(shape_error<accrue::Error>(), "45");
  expect(shape_error<std::runtime_error>(), "45");
  expect((w * w).grad_fn()->name(), "MulBackward0");
  expect(Scale::apply(w, 2.0).grad_fn()->name(), "Scale");
  expect(Model().named_parameters().keys().at(1), std::string(kLongName) + ".bias");
  expect(accrue::Device(std::string("cpu")).str(), "cpu");

  const std::string path = "weights" + std::to_string(::getpid()) + ".safetensors";
  accrue::safetensors::save(path, {{kLongName, w}});
  Model model;
  expect(accrue::load_weights(path, model, {.strict = false}).unused.at(0), kLongName);
  std::remove(path.c_str());

  // Large enough to start the threads, whose run-time library must therefore be linked.
  accrue::set_num_threads(2);
  std::ostringstream printed;
  printed << accrue::mm(accrue::ones({256, 256}), accrue::ones({256, 256}))[255];
  expect(printed.str().substr(0, 20), "256");
  return failures;
}

}  // namespace

int main() { return count_failures(); }
