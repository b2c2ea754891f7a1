// Operands that differ in type or in layout, and values at the edges of a domain.
#include <algorithm>
#include <cmath>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"
#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

void mix_types(const Tensor& a, const Tensor& b) {
  OBSERVE(a + b);
  OBSERVE(a - b);
  OBSERVE(a * b);
  OBSERVE(a / b);
  OBSERVE(a.pow(b * b));
  OBSERVE(torch::max(a, b));
  OBSERVE(a < b);
  OBSERVE(a == b);
  OBSERVE(torch::where(a > 0, a, b));
  OBSERVE(torch::cat({a.view({-1}), b.view({-1})}));
  OBSERVE(torch::mse_loss(a, b));
  OBSERVE(a.clone().add_(b));
  OBSERVE(a.clone().sub_(b));
  OBSERVE(a.clone().mul_(b));
  OBSERVE(a.clone().div_(b));
  OBSERVE(a.clone().copy_(b * b));
  OBSERVE(torch::equal(a, b));
}

void mix_with_number(const Tensor& a, const Scalar& n) {
  OBSERVE(a + n);
  OBSERVE(a - n);
  OBSERVE(n - a);
  OBSERVE(a * n);
  OBSERVE(a / n);
  OBSERVE(n / a);
  OBSERVE(a.add(a, n));
  OBSERVE(a.pow(n));
  OBSERVE(torch::pow(n, a));
  OBSERVE(a < n);
  OBSERVE(a == n);
  OBSERVE(torch::where(a > 0, a, n));
  OBSERVE(torch::where(a > 0, n, a));
  OBSERVE(a.clone().add_(n));
  OBSERVE(a.clone().sub_(n));
  OBSERVE(a.clone().mul_(n));
  OBSERVE(a.clone().div_(n));
  OBSERVE(a.clone().fill_(n));
}

void mix_result_type(const Tensor& a, ScalarType type) {
  OBSERVE((a * a).to(type));
  OBSERVE((a * a).sum(type));
  OBSERVE(a.mean(type));
  OBSERVE(a.softmax(0, type));
  OBSERVE(torch::ones_like(a, type));
  if (!a.is_floating_point() || !isFloatingType(type)) return;
  const Tensor x = a.clone().requires_grad_();
  const Tensor y = sample_leaf({3}, 1, type);
  OBSERVE(autograd::grad({(x * y + x).sum()}, {x, y}));
  OBSERVE(autograd::grad({torch::cat({x, y}).sum()}, {x, y}));
}

/// Every order of three dimensions, with and without gaps and broadcasting.
Tensors in_every_layout() {
  Tensors all;
  Sizes order = {0, 1, 2};
  do {
    const Tensor x = sample({2, 2, 2}, static_cast<int>(all.size())).permute(order);
    all.insert(all.end(), {x, x[0], x.narrow(1, 0, 1), x.narrow(2, 0, 1).expand({2, 2, 2})});
  } while (std::next_permutation(order.begin(), order.end()));
  return all;
}

void mix_layouts(const Tensor& a) {
  OBSERVE(a.clone());
  OBSERVE(a.to(kFloat64));
  OBSERVE(a.exp());
  OBSERVE(a * 2);
  OBSERVE(2 - a);
  OBSERVE(a.pow(2));
  OBSERVE(torch::pow(2, a));
  OBSERVE(a.isfinite());
  OBSERVE(torch::gelu(a));
  OBSERVE(torch::zeros_like(a));
  OBSERVE(torch::randn_like(a).zero_());
  OBSERVE(torch::dropout(a, 0.5, true).zero_());
  OBSERVE(a.sum(0));
  OBSERVE(a.softmax(-1));
  OBSERVE(a.reshape({2, -1}));
  OBSERVE(a.view({-1, 2}));
  OBSERVE(torch::cat({a, a}));
  OBSERVE(torch::stack({a, a}, 1));
  for (const Tensor& b : in_every_layout()) {
    scenario(text_of("with ", b.sizes(), " by ", b.strides()), [&] {
      OBSERVE(a + b);
      OBSERVE(a > b);
      OBSERVE(torch::mse_loss(a, b, Reduction::None));
      OBSERVE(torch::where(b > 0, a, a));
    });
  }
}

void at_edges(const char* name, Tensor (*op)(In), const Tensors& values) {
  scenario(name, [&] {
    Tensors leaves;
    for (const Tensor& each : values) leaves.push_back(each.clone().requires_grad_());
    const Tensor result = op(leaves);
    note("result", result);
    note("grads", autograd::grad({result}, leaves, {torch::ones_like(result)}));
  });
}

void observe_edges() {
  const Tensor line = tensor_of({{7}, {-HUGE_VAL, -1, 0, 1, 30, HUGE_VAL, NAN}}, kFloat64);
  const Tensors grid = {line.view({7, 1}).expand({7, 7}), line.expand({7, 7})};
  const Tensor ties = tensor_of({{3, 3}, {2, -2, 2, 0, 0, 0, 0, 1, 1}}, kFloat64);
  const Tensor masked = tensor_of({{2, 2}, {-HUGE_VAL, 1, 1e4, -1e4}}, kFloat64);
#define AT_EDGES(values, ...) \
  at_edges(                   \
      #__VA_ARGS__, [](In x) { return __VA_ARGS__; }, values)
  AT_EDGES({line}, x[0].abs());
  AT_EDGES({line}, x[0].exp());
  AT_EDGES({line}, x[0].log());
  AT_EDGES({line}, x[0].sqrt());
  AT_EDGES({line}, x[0].sin());
  AT_EDGES({line}, x[0].cos());
  AT_EDGES({line}, x[0].tanh());
  AT_EDGES({line}, x[0].sigmoid());
  AT_EDGES({line}, x[0].relu());
  AT_EDGES({line}, torch::gelu(x[0]));
  AT_EDGES({line}, torch::gelu(x[0], "tanh"));
  AT_EDGES({line}, x[0].pow(0));
  AT_EDGES({line}, x[0].pow(0.5));
  AT_EDGES({line}, x[0].pow(-1));
  AT_EDGES({line}, torch::pow(0, x[0]));
  AT_EDGES({line}, x[0].max());
  AT_EDGES({line}, std::get<0>(x[0].max(0)));
  AT_EDGES(grid, x[0] * x[1]);
  AT_EDGES(grid, x[0] / x[1]);
  AT_EDGES(grid, x[0].pow(x[1]));
  AT_EDGES(grid, torch::max(x[0], x[1]));
  AT_EDGES({ties}, x[0].max());
  AT_EDGES({ties}, std::get<0>(x[0].max(1)));
  AT_EDGES({ties}, x[0].norm(0, {1}));
  AT_EDGES({ties}, x[0].norm(0.5, {1}));
  AT_EDGES({ties}, x[0].norm(1, {1}));
  AT_EDGES({ties}, x[0].norm(2, {1}));
  AT_EDGES({ties}, x[0].norm(3, {1}));
  AT_EDGES({ties}, x[0].norm(HUGE_VAL, {1}));
  AT_EDGES({ties}, torch::layer_norm(x[0], {3}));
  AT_EDGES({ties}, torch::nll_loss(x[0], torch::full({3}, -100)));
  AT_EDGES({masked}, x[0].softmax(1));
  AT_EDGES({masked}, x[0].log_softmax(1));
  AT_EDGES({masked}, torch::cross_entropy_loss(x[0], torch::tensor({1, 1})));
#undef AT_EDGES
}

}  // namespace

void observe_mixtures() {
  for (const ScalarType first : kAllTypes) {
    const Tensor a = sample({3}, 0, first);
    scenario(name_of(first), [&] {
      for (const ScalarType second : kAllTypes) {
        scenario(name_of(second), [&] {
          scenario("[3] with [3]", [&] { mix_types(a, sample({3}, 2, second)); });
          scenario("[3] with []", [&] { mix_types(a, sample({}, 2, second)); });
          scenario("[] with []", [&] { mix_types(a[1], sample({}, 2, second)); });
          mix_result_type(a, second);
        });
      }
      for (const Scalar& number : {Scalar(true), Scalar(2), Scalar(-3), Scalar(300), Scalar(0.5)}) {
        scenario(text_of("n = ", number.toDouble()), [&] { mix_with_number(a, number); });
      }
    });
  }
  for (const Tensor& a : in_every_layout()) {
    scenario(text_of(a.sizes(), " by ", a.strides()), [&] { mix_layouts(a); });
  }
  scenario("channels last", [] { mix_layouts(sample({2, 2, 2, 2}).permute({0, 3, 1, 2})); });
  scenario("edges", [] { observe_edges(); });
}

}  // namespace accrue::test
