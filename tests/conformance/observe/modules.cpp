// Modules, and the functions that take options.
#include <cmath>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

namespace F = nn::functional;

template <class Layer>
void run_layer(Layer layer, const Tensor& input) {  // NOLINT(*-value-param)
  int salt = 0;
  for (const auto& each : layer->named_parameters()) {
    each.value().detach().copy_(sample_like(each.value(), ++salt));
    note(each.key(), each.value());
  }
  const Tensor x = input.clone().requires_grad_(input.is_floating_point());
  const Tensor result = layer->forward(x.clone());
  note("result", result);
  result.backward(sample_like(result));
  note("input's grad", x.grad());
  for (const Tensor& each : layer->parameters()) note("grad", each.grad());
}

void layers() {
  const Tensor x = sample({2, 2, 3});
  const Tensor ids = torch::tensor({{3, 1}, {3, 0}});
  ATTEMPT(run_layer(nn::Linear(3, 2), x));
  ATTEMPT(run_layer(nn::Linear(nn::LinearOptions(3, 2).bias(false)), x[0]));
  ATTEMPT(run_layer(nn::Linear(2, 2), x));
  ATTEMPT(run_layer(nn::Embedding(4, 2), ids));
  ATTEMPT(run_layer(nn::Embedding(nn::EmbeddingOptions(4, 2).padding_idx(-1)), ids));
  ATTEMPT(run_layer(nn::Embedding(nn::EmbeddingOptions(4, 2).padding_idx(4)), ids));
  ATTEMPT(run_layer(nn::Embedding(nn::EmbeddingOptions(4, 2).scale_grad_by_freq(true)), ids));
  ATTEMPT(run_layer(nn::Embedding(nn::EmbeddingOptions(4, 2).sparse(true)), ids));
  ATTEMPT(run_layer(nn::LayerNorm(nn::LayerNormOptions({2, 3}).eps(0.1)), x));
  ATTEMPT(run_layer(nn::LayerNorm(nn::LayerNormOptions({3}).elementwise_affine(false)), x));
  ATTEMPT(run_layer(nn::Dropout(1), x));
  ATTEMPT(run_layer(nn::Dropout(nn::DropoutOptions(2)), x));
  ATTEMPT(run_layer(nn::ReLU(), x));
  ATTEMPT(run_layer(nn::ReLU(nn::ReLUOptions(true)), x));
  ATTEMPT(run_layer(nn::GELU(), x));
  ATTEMPT(run_layer(nn::GELU(nn::GELUOptions().approximate("tanh")), x));
  ATTEMPT(run_layer(nn::Sequential(nn::Linear(3, 4), nn::GELU(), nn::Linear(4, 2)), x));
  ATTEMPT(run_layer(nn::Sequential(), x));
}

void starting_values() {
  const nn::Linear wide(400, 50);
  OBSERVE(std::round(wide->weight.abs().max().item<double>() * 200));
  OBSERVE(wide->bias.abs().max().item<double>() <= 0.05);
  OBSERVE(std::round(nn::Embedding(400, 50)->weight.pow(2).mean().item<double>() * 5));
  OBSERVE(nn::Embedding(nn::EmbeddingOptions(4, 2).padding_idx(1))->weight[1]);
  OBSERVE(nn::LayerNorm(nn::LayerNormOptions({2}))->parameters());
  OBSERVE(nn::Dropout()->options.p());
}

template <class Dict>
std::string keys_of(const Dict& dict) {
  std::string text;
  for (const auto& each : dict) text += each.key() + ' ';
  return text;
}

void tree() {
  nn::Module root;
  const auto body = root.register_module("body", nn::Sequential(nn::Linear(3, 2), nn::Dropout()));
  const Tensor scale = root.register_parameter("scale", sample({2}));
  OBSERVE(root.register_parameter("frozen", sample_leaf({2}), false));
  OBSERVE(root.register_parameter("tied", scale));
  OBSERVE(root.register_parameter("absent", Tensor(), false));
  OBSERVE(root.register_parameter("scale", sample({2})));
  OBSERVE(root.register_parameter("a.b", sample({2})));
  OBSERVE(root.register_parameter("", sample({2})));
  OBSERVE(root.register_parameter("whole", sample({2}, 0, kInt64)));
  ATTEMPT(root.register_module("body", nn::ReLU()));
  OBSERVE(keys_of(root.named_parameters()));
  OBSERVE(keys_of(root.named_parameters(false)));
  OBSERVE(root.parameters().size());
  OBSERVE(root.named_parameters()["missing"]);

  OBSERVE(body->is_training());
  root.eval();
  OBSERVE(body->is_training());
  OBSERVE(torch::equal(body->forward(sample({9, 3})), body->forward(sample({9, 3}))));
  root.train();
  OBSERVE(body->is_training());

  (scale * scale).sum().backward();
  root.zero_grad(false);
  OBSERVE(scale.grad());
  root.zero_grad();
  OBSERVE(scale.grad());
  root.to(kDouble);
  OBSERVE(scale);
  root.to(Device(kCPU), kHalf);
  OBSERVE(body->parameters()[0].scalar_type());
}

void functions_with_options() {
  const Tensor x = sample_leaf({4, 3});
  const Tensor labels = torch::tensor({2, 0, 1, 2});
  using Entropy = F::CrossEntropyFuncOptions;
  OBSERVE(F::cross_entropy(x, labels));
  OBSERVE(F::cross_entropy(x, labels, Entropy().ignore_index(2)));
  OBSERVE(F::cross_entropy(x, labels, Entropy().reduction(torch::kNone)));
  OBSERVE(F::cross_entropy(x, labels, Entropy().reduction(torch::kSum).weight(sample({3}))));
  OBSERVE(F::nll_loss(x, labels, F::NLLLossFuncOptions().ignore_index(0)));
  OBSERVE(F::nll_loss(x.view({2, 3, 2}), labels.view({2, 2})));
  OBSERVE(F::mse_loss(x, x[0], F::MSELossFuncOptions(torch::kSum)));
  OBSERVE(F::linear(x, x, x.t()[0]));
  OBSERVE(F::embedding(labels, x, F::EmbeddingFuncOptions().padding_idx(-2)));
  OBSERVE(F::layer_norm(x, F::LayerNormFuncOptions({3}).weight(x[0]).bias(x[1])));
  OBSERVE(F::dropout(x, F::DropoutFuncOptions().training(false)));
  OBSERVE(F::softmax(x, F::SoftmaxFuncOptions(0).dtype(kDouble)));
  OBSERVE(F::log_softmax(x, 1));
}

}  // namespace

void observe_modules() {
  layers();
  starting_values();
  scenario("tree", [] { tree(); });
  functions_with_options();
}

}  // namespace accrue::test
