// Calls with bad or doubtful arguments. Whether they throw is compared, but not the message.
#include <cmath>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {

void observe_errors() {
  const Tensor x = sample({2, 3});
  const Tensor w = sample_leaf({2, 3}, 1);
  const Tensor nothing = sample({2, 0});
  const Tensor labels = torch::tensor({1, 0});

  OBSERVE(x + x.t());
  OBSERVE(x.gt(x.t()));
  OBSERVE(torch::where(x.t() > 0, x, x));
  OBSERVE(torch::where(x, x, x));
  OBSERVE(torch::mse_loss(w, x.t()));
  OBSERVE(torch::allclose(x, x.t()));
  OBSERVE(torch::allclose(x, x.to(kDouble)));
  OBSERVE(torch::allclose(x, x, -1));
  OBSERVE(x.clone().copy_(x.t()));
  OBSERVE(x[0].clone().copy_(x.narrow(0, 0, 1)));
  OBSERVE(x[0].clone().add_(x));
  OBSERVE(x.clone().fill_(labels));
  OBSERVE(x + Tensor());
  OBSERVE(torch::mm(x, w));
  OBSERVE(torch::mm(x, w[0]));
  OBSERVE(torch::matmul(x[0][0], x));
  OBSERVE(torch::matmul(x.expand({4, 2, 3}), x.t().expand({5, 3, 2})));
  OBSERVE(torch::matmul(x.to(kDouble), w.t()));
  OBSERVE(torch::linear(x.t(), w));
  OBSERVE(torch::linear(x, w, x[0]));
  OBSERVE(torch::linear(x, w, x.t()[0].to(kDouble)));
  OBSERVE(torch::embedding(x[0], labels));
  OBSERVE(torch::embedding(w, x));
  OBSERVE(torch::embedding(w, labels + 1));
  OBSERVE(torch::embedding(w, labels - 1));
  OBSERVE(x.index_select(0, labels.view({1, 2})));
  OBSERVE(x.index_select(0, x[0]));
  OBSERVE(x.index_select(1, labels + 2));
  OBSERVE(x.index_select(1, labels - 1));
  for (const ScalarType type : {kBool, kUInt8, kInt8, kInt32}) {
    scenario(name_of(type), [&] {
      OBSERVE(torch::embedding(w, labels.to(type)));
      OBSERVE(x.index_select(1, labels.to(type)));
      OBSERVE(x[labels[0].to(type)]);
    });
  }

  OBSERVE(x.view({4}));
  OBSERVE(x.reshape({-1, 4}));
  OBSERVE(x.reshape({-1, -1}));
  OBSERVE(x.reshape({-2, -3}));
  OBSERVE(nothing.view({0, -1}));
  OBSERVE(x.t().view({6}));
  OBSERVE(x.expand({4, 3}));
  OBSERVE(x.expand({3}));
  OBSERVE(x.expand({-1, 2, 3}));
  OBSERVE(x.permute({0, -2}));
  OBSERVE(x.permute({0}));
  OBSERVE(x.unsqueeze(0).t());
  OBSERVE(x.flatten(1, 0));
  OBSERVE(x.slice(0, 0, 2, -1));
  OBSERVE(x[0][0].slice());
  OBSERVE(x.narrow(1, 2, 2));
  OBSERVE(x.narrow(1, -4, 1));
  OBSERVE(x.narrow(1, 0, -1));
  OBSERVE(x.split({1, 1}, 1));
  OBSERVE(x.split({4, -1}, 1));
  OBSERVE(x.split(0));
  OBSERVE(x.chunk(0));
  OBSERVE(x[2]);
  OBSERVE(x[0][0][0]);
  OBSERVE(x.select(1, -4));
  OBSERVE(x.transpose(0, -3));
  OBSERVE(x.unsqueeze(3));
  OBSERVE(x.squeeze(2));
  OBSERVE(torch::cat({x, w, x.t()}));
  OBSERVE(torch::cat({x, x[0]}));
  OBSERVE(torch::cat({x[0][0], x[0][0]}));
  OBSERVE(torch::cat({x, x}, 2));
  OBSERVE(torch::cat(std::vector<Tensor>()));
  OBSERVE(torch::stack({x, x.t()}));
  OBSERVE(torch::stack({x, x}, -4));

  OBSERVE(x.sum(5));
  OBSERVE(x.mean({1, -1}));
  OBSERVE(x.norm(2, {0, 0}));
  OBSERVE(x.argmax(2));
  OBSERVE(x.all(2));
  OBSERVE(x.log_softmax(2));
  OBSERVE(nothing.max());
  ATTEMPT(nothing.max(1));
  OBSERVE(nothing.argmax());
  OBSERVE(nothing.argmax(0));
  OBSERVE(nothing.norm(HUGE_VAL));
  OBSERVE(nothing.norm(-1));
  OBSERVE(torch::layer_norm(x, {2}));
  OBSERVE(torch::layer_norm(x, {}));
  OBSERVE(torch::layer_norm(x, {3}, w));
  OBSERVE(torch::layer_norm(x, {3}, x[0].to(kDouble)));
  OBSERVE(torch::layer_norm(x.to(kBFloat16), {3}, x[0], x[1]));
  OBSERVE(torch::cross_entropy_loss(x.t(), labels));
  OBSERVE(torch::cross_entropy_loss(x, labels.view({2, 1})));
  OBSERVE(torch::cross_entropy_loss(x, labels - 7));
  OBSERVE(torch::cross_entropy_loss(x, labels.to(kFloat)));
  OBSERVE(torch::cross_entropy_loss(x, labels.to(kUInt8)));
  OBSERVE(torch::cross_entropy_loss(x, labels.to(kInt32)));
  OBSERVE(torch::cross_entropy_loss(x, x.abs(), {}, Reduction::Mean, 1));
  OBSERVE(torch::nll_loss(x, labels + 2));
  OBSERVE(torch::nll_loss(x.unsqueeze(2), labels));
  OBSERVE(torch::nll_loss(x, labels, x.t()[0]));
  OBSERVE(torch::nll_loss(x, labels, x[0].to(kDouble)));
  OBSERVE(torch::nll_loss(x, labels, w[0]));
  OBSERVE(torch::scaled_dot_product_attention(x, x.t(), x.t()));
  OBSERVE(torch::scaled_dot_product_attention(x, x, x.t()));
  OBSERVE(torch::scaled_dot_product_attention(x, x, x, x));
  OBSERVE(torch::scaled_dot_product_attention(x, x.to(kDouble), x));
  OBSERVE(torch::scaled_dot_product_attention(x[0], x[0], x[0]));
  OBSERVE(torch::scaled_dot_product_attention(x, x, x, labels));
  OBSERVE(torch::scaled_dot_product_attention(x, x, x, x.mm(x.t()), 0, true));
  OBSERVE(torch::dropout(x, 1.5, true));
  OBSERVE(torch::dropout(x, -1, false));
  OBSERVE(torch::gelu(x, "fast"));

  OBSERVE(labels.requires_grad_());
  OBSERVE(torch::zeros({2, -3}));
  OBSERVE(torch::ones({1LL << 40, 1LL << 40}));
  OBSERVE(torch::arange(0, 5, 0));
  OBSERVE(torch::arange(5, 2));
  OBSERVE(torch::arange(HUGE_VAL));
  OBSERVE(torch::randint(4, 4, {1}));
  OBSERVE(torch::randint(300, {1}, kUInt8));
  OBSERVE(torch::randperm(-1));
  OBSERVE(torch::randperm(3000, kHalf));
  OBSERVE(torch::tensor({{1, 2}, {3}}));
  OBSERVE(torch::tensor({300}, kUInt8));
  OBSERVE(torch::full({1}, 300, kUInt8));
  OBSERVE(torch::full({1}, 1LL << 31, kInt32));
  OBSERVE(torch::randperm(129, kInt8));
  OBSERVE(torch::full({1}, 1e6, kHalf));
  OBSERVE(torch::full({2}, 1e6, kHalf));
  OBSERVE(labels.clone().fill_(NAN));
  OBSERVE(torch::tensor(1e10).item<int>());
  OBSERVE(Device("cpus"));
  OBSERVE(w.mul_(2));
  OBSERVE(w[0].zero_());
  OBSERVE(w.copy_(x));
  OBSERVE((w * 1).split(1)[0].relu_());
  OBSERVE((w * 1).chunk(2)[1].add_(1));
  OBSERVE(x.expand({2, 2, 3}).add_(1));
  OBSERVE(x.expand({2, 2, 3}).copy_(x));
  OBSERVE(x.coalesce());
  OBSERVE(sparse_sample().exp());
  OBSERVE(sparse_sample().view({8}));
  OBSERVE(sparse_sample().values());
  ATTEMPT(sparse_sample().data_ptr());
  note("unharmed", std::vector{x, w, labels});
}

}  // namespace accrue::test
