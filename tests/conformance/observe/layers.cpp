// Activations, losses, attention and containers as modules, and the new ways to make tensors.
#include <cmath>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

namespace F = nn::functional;

void give_sample_values(const nn::Module& module) {
  int salt = 0;
  for (const auto& each : module.named_parameters()) {
    each.value().detach().copy_(sample_like(each.value(), ++salt) / 2);
    note(each.key(), each.value());
  }
}

/// A clone of the layer is what runs.
template <class Layer, class... Others>
void run_clone(const Layer& original, const Tensor& input, const Others&... others) {
  give_sample_values(*original);
  Layer layer(std::dynamic_pointer_cast<typename Layer::ContainedType>(original->clone()));
  const Tensor x = input.clone().requires_grad_();
  const Tensor operand = x.clone();
  const Tensor result = layer->forward(operand, others...);
  note_values("result", result, kFloat32);
  note("sizes", result.sizes());
  note("in place", result.is_same(operand));
  result.backward(sample_like(result));
  note_values("input's grad", x.grad(), kFloat32);
  for (const Tensor& each : layer->parameters()) note("grad", each.grad());
}

void stateless_layers() {
  const Tensor x = sample({2, 2, 3, 4}) * 4;
  ATTEMPT(run_clone(nn::LeakyReLU(), x));
  ATTEMPT(run_clone(nn::LeakyReLU(nn::LeakyReLUOptions().negative_slope(0.2).inplace(true)), x));
  ATTEMPT(run_clone(nn::ELU(nn::ELUOptions().alpha(2)), x));
  ATTEMPT(run_clone(nn::SELU(true), x));
  ATTEMPT(run_clone(nn::ReLU6(), x));
  ATTEMPT(run_clone(nn::Hardtanh(nn::HardtanhOptions().max_val(3)), x));
  ATTEMPT(run_clone(nn::Softplus(nn::SoftplusOptions().beta(3)), x));
  ATTEMPT(run_clone(nn::GLU(1), x));
  ATTEMPT(run_clone(nn::SiLU(), x));
  ATTEMPT(run_clone(nn::Mish(), x));
  ATTEMPT(run_clone(nn::LogSigmoid(), x));
  ATTEMPT(run_clone(nn::Softmax(1), x));
  ATTEMPT(run_clone(nn::LogSoftmax(-1), x));
  ATTEMPT(run_clone(nn::PReLU(nn::PReLUOptions().num_parameters(2)), x));
  ATTEMPT(run_clone(nn::Flatten(), x));
  ATTEMPT(run_clone(nn::Unflatten(3, std::vector<std::int64_t>{2, 2}), x));
  ATTEMPT(run_clone(nn::ReflectionPad2d(2), x));
  ATTEMPT(run_clone(nn::ReplicationPad2d(nn::ReplicationPad2dOptions({1, 0, 2, 4})), x));
  ATTEMPT(run_clone(nn::ZeroPad2d(1), x));
  ATTEMPT(run_clone(nn::Dropout2d(1), x));
  ATTEMPT(run_clone(nn::Dropout(nn::DropoutOptions(1).inplace(true)), x));
  ATTEMPT(run_clone(nn::Sequential(nn::Linear(4, 3), nn::Functional(torch::leaky_relu, 0.5)), x));
  OBSERVE(F::normalize(x, F::NormalizeFuncOptions().p(1).dim(-1)));
  OBSERVE(F::cosine_similarity(x, x[0].flip({0})));
  OBSERVE(F::pad(x, F::PadFuncOptions({1, 1, 0, 2}).mode(torch::kCircular)));
}

void loss_layers() {
  const Tensor x = sample({4, 3});
  const Tensor y = sample({4, 3}, 1);
  const Tensor p = y.softmax(1);
  ATTEMPT(run_clone(nn::L1Loss(), x, y));
  ATTEMPT(run_clone(nn::SmoothL1Loss(nn::SmoothL1LossOptions(torch::kSum).beta(0.5)), x, y));
  ATTEMPT(run_clone(nn::HuberLoss(nn::HuberLossOptions(torch::kNone).delta(2)), x, y));
  ATTEMPT(run_clone(nn::KLDivLoss(nn::KLDivLossOptions(torch::kBatchMean)), x, p));
  ATTEMPT(run_clone(nn::BCELoss(nn::BCELossOptions().weight(p[0])), x.sigmoid(), p));
  ATTEMPT(run_clone(nn::BCELoss(), x, p));
  ATTEMPT(run_clone(nn::BCELoss(), p.view({12, 1}), p.view({12})));
  OBSERVE(torch::binary_cross_entropy(p.view({12, 1}), p.view({12})));
  ATTEMPT(run_clone(nn::BCEWithLogitsLoss(nn::BCEWithLogitsLossOptions().pos_weight(p[0])), x, p));
  ATTEMPT(run_clone(
      nn::CrossEntropyLoss(nn::CrossEntropyLossOptions().label_smoothing(0.1).ignore_index(1)),
      x.view({2, 3, 2}), torch::tensor({{2, 0}, {1, 2}})));
}

void attend(const nn::MultiheadAttentionOptions& options, bool masks, bool need_weights) {
  nn::MultiheadAttention layer(options);
  give_sample_values(*layer);
  const Tensor query = sample_leaf({2, 3, 4});
  const Tensor key = sample_leaf({4, 3, options.kdim()}, 1);
  const Tensor value = sample_leaf({4, 3, options.vdim()}, 2);
  const Tensor padding = masks ? torch::eye(3, 4, kBool) : Tensor();
  const auto [out, weights] = layer->forward(query, key, value, padding, need_weights,
                                             masks ? sample({2, 4}) : Tensor(), masks);
  note("result", out);
  note("probabilities", weights);
  out.backward(sample_like(out));
  for (const Tensor& each : {query, key, value}) note_values("grad", each.grad(), kFloat32);
  for (const Tensor& each : layer->parameters()) note_values("grad", each.grad(), kFloat32);
}

void attention_layers() {
  using Options = nn::MultiheadAttentionOptions;
  ATTEMPT(attend(Options(4, 2), false, true));
  ATTEMPT(attend(Options(4, 1).bias(false), true, false));
  ATTEMPT(attend(Options(4, 2).kdim(3).vdim(3), true, true));
  ATTEMPT(attend(Options(4, 2).add_bias_kv(true).add_zero_attn(true), true, true));
  ATTEMPT(attend(Options(4, 3), false, true));
}

void new_tensors() {
  OBSERVE(torch::linspace(-1, 2, 7));
  OBSERVE(torch::linspace(0, 10, 4, kInt64));
  OBSERVE(torch::linspace(3, 5, 1));
  OBSERVE(torch::linspace(3, 5, 0));
  OBSERVE(torch::linspace(3, 5, -1));
  OBSERVE(torch::eye(2, 3));
  OBSERVE(torch::scalar_tensor(2));
  OBSERVE(sample({2}, 0, kInt32).new_full({2}, 3));
  OBSERVE(sample({2}).new_zeros({1}, kFloat64));
  OBSERVE(sample({2}).type_as(sample({1}, 0, kInt8)));
  OBSERVE(sample({2}).eq_(sample({2})));
  OBSERVE(normal(sample_leaf({2}), 0));
  OBSERVE(normal(1, torch::zeros({2}, kFloat64)));
  OBSERVE(torch::bernoulli(torch::eye(2)));
  OBSERVE(nn::init::eye_(torch::empty({2, 3})));
  OBSERVE(nn::Embedding::from_pretrained(sample({3, 2}))->weight);
  OBSERVE(std::get<1>(nn::init::_calculate_fan_in_and_fan_out(sample({2, 3, 4}))));
}

void formats_and_outputs() {
  using torch::MemoryFormat;
  const Tensor x = sample({2, 2}).t();
  OBSERVE(x.to(kCPU, kInt32, false, false, MemoryFormat::Contiguous));
  OBSERVE(x.clone(MemoryFormat::Contiguous));
  OBSERVE(x.clone(MemoryFormat::Preserve));
  OBSERVE(x.contiguous(MemoryFormat::Contiguous));
  Tensor out = torch::empty({0});
  Tensor whole = torch::empty({2, 2}, kInt64);
  OBSERVE(torch::mm_out(out, x, x));
  OBSERVE(torch::add_out(out, x, out, 2));
  OBSERVE(torch::sub_out(out, x, x[0]));
  OBSERVE(torch::mul_out(out, x, x));
  OBSERVE(torch::div_out(out, x, x[0]));
  OBSERVE(torch::matmul_out(out, x, x));
  OBSERVE(torch::add_out(whole, x, x));
  OBSERVE(torch::add_out(out, x, sample_leaf({2})));
  scenario("out of another shape", [&] { torch::add_out(out, x[0], x[1]); });
}

void deliberate_in_layers() {
  scenario("inference tensor", [] {
    Tensor made;
    {
      const torch::InferenceMode guard;
      made = sample_leaf({1}) * 2;
    }
    note("requires grad", made.requires_grad());
    scenario("changed later", [&] { made.add_(1); });
  });
  scenario("mixed literals", [] { torch::tensor({1, 2.0}); });
  scenario("equal query and key", [] {
    nn::MultiheadAttention layer(2, 1);
    give_sample_values(*layer);
    const Tensor key = sample_leaf({2, 1, 2});
    std::get<0>(layer(sample_leaf({2, 1, 2}), key, key)).sum().backward();
    note("the key has a gradient", key.grad().defined());
  });
  scenario("bool attn_mask", [] {
    const Tensor x = sample({2, 1, 2});
    nn::MultiheadAttention(2, 1)->forward(x, x, x, {}, true, torch::eye(2, kBool));
  });
  scenario("clone of a subclass", [] {
    struct Adapted : nn::LinearImpl {
      using LinearImpl::LinearImpl;
    };
    Adapted(1, 1).clone();
  });
}

}  // namespace

void observe_layers() {
  stateless_layers();
  loss_layers();
  attention_layers();
  new_tensors();
  formats_and_outputs();
  deliberate_in_layers();
}

}  // namespace accrue::test
