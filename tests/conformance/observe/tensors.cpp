// Making tensors, looking at them, and the rules of views and versions.
#include <cmath>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

void making(const TensorOptions& options) {
  OBSERVE(torch::empty({2, 3}, options).detach().zero_());
  OBSERVE(torch::zeros({2, 0}, options));
  OBSERVE(torch::ones({}, options));
  OBSERVE(torch::full({2}, true, options));
  OBSERVE(torch::full({2}, 3, options));
  OBSERVE(torch::full({2}, 2.5, options));
  OBSERVE(torch::arange(4, options));
  OBSERVE(torch::arange(2, 2, options));
  OBSERVE(torch::arange(5, 0, -2, options));
  OBSERVE(torch::arange(0.5, 4, 1.25, options));
  OBSERVE(torch::tensor(3, options));
  OBSERVE(torch::tensor({1, 0}, options));
  OBSERVE(torch::tensor({true, false}, options));
  OBSERVE(torch::tensor({{1.5, 2.0}, {0.0, 4.25}}, options));
  OBSERVE(torch::tensor(Values{1.5, 2.0}, options));
  OBSERVE(torch::tensor(Sizes{1, 2}, options));
  OBSERVE(torch::zeros_like(sample({2, 3}, 0, kFloat64).t(), options));
  OBSERVE(torch::ones_like(sample_leaf({2}), options));
  OBSERVE(torch::rand({2, 3}, options) * 0);
  OBSERVE(torch::randn({2, 3}, options) * 0);
  OBSERVE(torch::randn_like(sample({2}), options) * 0);
  OBSERVE(torch::randint(1, 2, {3}, options));
  OBSERVE(torch::randperm(2, options).sum());
}

void drawing() {
  const auto near = [](const Tensor& statistic, double expected) {
    return std::abs(statistic.item<double>() - expected) < 0.05;
  };
  torch::manual_seed(3);
  const Tensor uniform = torch::rand({20000});
  const Tensor normal = torch::randn({20000});
  OBSERVE(near(uniform.mean(), 0.5) && (uniform >= 0).all().item<bool>());
  OBSERVE(near(normal.mean(), 0) && near((normal * normal).mean(), 1));
  OBSERVE(torch::randint(3, {2000}).max());
  OBSERVE((-torch::randint(-4, 3, {2000})).max());
  OBSERVE((torch::randperm(9).view({9, 1}) == torch::arange(9)).sum(0));
  OBSERVE(torch::equal(torch::rand({20000}), uniform));
  torch::manual_seed(3);
  OBSERVE(torch::equal(torch::rand({20000}), uniform));

  const Tensor x = torch::ones({20000}, torch::requires_grad());
  const Tensor kept = torch::dropout(x, 0.25, true);
  kept.sum().backward();
  OBSERVE(kept.max());
  OBSERVE(near(kept.mean(), 1) && torch::equal(x.grad(), kept));
}

void wrapping() {
  float memory[] = {1, 2, 3, 4, 5, 6};
  int deleted = 0;
  const auto deleter = [&](void*) { ++deleted; };
  OBSERVE(torch::from_blob(memory, {2, 3}));
  OBSERVE(torch::from_blob(memory, {2, 2}, {1, 3}));
  OBSERVE(torch::from_blob(memory, {3}, torch::requires_grad()));
  OBSERVE(torch::from_blob(memory, {6}, deleter).data_ptr() == memory);
  Tensor row = torch::from_blob(memory, {3, 2}, {1, 3}, deleter)[1];
  row.mul_(2);
  note("written", memory[4]);
  note("deleted", deleted);
  row.reset();
  note("deleted", deleted);
}

void looking(const Tensor& x) {
  OBSERVE(text_of(x.sizes(), x.dim(), ' ', x.numel(), ' ', x.device(), ' ', x.options().device()));
  OBSERVE(x.size(-1));
  OBSERVE(x.stride(0));
  OBSERVE(x.scalar_type());
  OBSERVE(x.dtype() == kFloat && x.options().dtype() == kFloat);
  OBSERVE(x.options().requires_grad());
  OBSERVE(x.is_contiguous());
  OBSERVE(x.is_sparse());
  OBSERVE(x.item<double>());
  OBSERVE(x.item<std::int64_t>());
  OBSERVE(x.item<bool>());
  OBSERVE(x.data_ptr<float>() == x.data_ptr());
  OBSERVE(x[-1]);
  OBSERVE(x[torch::tensor(0)]);
  OBSERVE(x.detach());
  OBSERVE(x.detach().is_alias_of(x));
  OBSERVE(x.contiguous().is_same(x));
  OBSERVE(x.to(kFloat).is_same(x));
  OBSERVE(x.to(kFloat, false, true).is_same(x));
  OBSERVE(x.to(Device("cpu")).is_same(x));
  OBSERVE(x.to(torch::device(kCPU).dtype(kDouble)));
  OBSERVE(x.to_dense().is_same(x));
  OBSERVE(x.equal(x.clone()));
  OBSERVE(x.equal(x.unsqueeze(0)));
  OBSERVE(x.allclose(x * 1.000001));
  OBSERVE(x.allclose(x * 1.001));
  OBSERVE(torch::allclose(x, x + 1, 0, 2));
  OBSERVE(torch::allclose(x * NAN, x * NAN, 0, 0, true));
  OBSERVE(text_of(x).empty());
}

void sparse_rows() {
  const Tensor rows = sparse_sample();
  OBSERVE(rows);
  OBSERVE(rows.to_dense());
  OBSERVE(rows.is_coalesced());
  OBSERVE(rows.coalesce().indices());
  OBSERVE(rows.coalesce().values());
  OBSERVE(rows.clone());
  OBSERVE(rows.to(kDouble));
  OBSERVE(rows * 2);
  OBSERVE(rows / 2);
  OBSERVE(rows + sparse_sample(1));
  OBSERVE(sample({4, 2}) - rows);
  OBSERVE(sample({4, 2}).add_(rows, 2));
  OBSERVE(rows.clone().mul_(2));
  OBSERVE(rows.clone().zero_());
}

void versions() {
  const Tensor x = sample({2, 3});
  const Tensor row = x[0];
  const Tensor detached = x.detach();
  const std::int64_t start = x._version();
  const auto after = [&](const Tensor& result) {
    return text_of(result._version() - start, ' ', row._version() - start, ' ',
                   detached._version() - start);
  };
  OBSERVE(after(x.add_(1)));
  OBSERVE(after(row.sub_(x[1])));
  OBSERVE(after(detached.mul_(2)));
  OBSERVE(after(x.t().div_(2)));
  OBSERVE(after(x.relu_()));
  OBSERVE(after(x.copy_(row.clone())));
  OBSERVE(after(x.copy_(x)));
  OBSERVE(after(x.fill_(2)));
  OBSERVE(after(x.zero_()));
  OBSERVE(after(x.slice(0, 2).zero_()));
  OBSERVE(x.clone()._version());
  OBSERVE((x + 1)._version());
}

void views_and_grad_mode() {
  const Tensor leaf = sample_leaf({2, 3});
  const Tensor result = leaf * 2;
  Tensor quiet_view;
  {
    const NoGradGuard no_grad;
    OBSERVE(leaf * 2);
    OBSERVE(leaf.clone());
    OBSERVE(leaf[0]);
    OBSERVE(result.t());
    OBSERVE(leaf[0].add_(1));
    OBSERVE(leaf.mul_(2));
    OBSERVE(torch::ones({1}, torch::requires_grad()));
    quiet_view = result[0];
  }
  OBSERVE(quiet_view.mul_(2));
  OBSERVE(result.detach().requires_grad_());
  OBSERVE(result.requires_grad_());
  OBSERVE(result.requires_grad_(false));
  OBSERVE(sample({2, 3})[0].requires_grad_());
  OBSERVE(sample({2, 3}).add_(leaf));
  OBSERVE(sample({2, 3}, 0, kInt64).copy_(leaf));
  OBSERVE(sample({2, 3}).split(1)[0].add_(1));
  OBSERVE(sample({2, 3}).split(1)[0].add_(leaf[0]));
  OBSERVE(result.grad());
  OBSERVE(leaf.to(kInt64));
  OBSERVE(leaf.split(2, 1));
  OBSERVE(leaf.chunk(5, 1));
}

}  // namespace

void observe_tensors() {
  scenario("no type", [] { making({}); });
  scenario("requiring grad", [] { making(torch::requires_grad()); });
  for (const ScalarType type : kAllTypes) {
    scenario(name_of(type), [&] { making(torch::dtype(type)); });
  }
  scenario("drawing", [] { drawing(); });
  scenario("wrapping", [] { wrapping(); });
  scenario("a leaf", [] { looking(sample_leaf({2, 3})); });
  scenario("a transpose", [] { looking(sample({2, 3}).t()); });
  scenario("a number", [] { looking(sample({})); });
  scenario("one integer", [] { looking(sample({1}, 0, kInt64)); });
  scenario("nothing", [] { looking(sample({2, 0})); });
  scenario("sparse", [] { sparse_rows(); });
  scenario("versions", [] { versions(); });
  scenario("grad mode", [] { views_and_grad_mode(); });
  OBSERVE(Tensor().defined());
  OBSERVE(Tensor().requires_grad());
  OBSERVE(text_of(Device(kCUDA, 1), ' ', Device("cuda"), ' ', Device("cuda:2").index() + 0));
  OBSERVE(kFloat == kFloat32 && kDouble == kFloat64 && kHalf == kFloat16 && kLong == kInt64);
  OBSERVE(kByte == kUInt8 && kChar == kInt8 && kInt == kInt32);
  OBSERVE(torch::get_num_threads());
}

}  // namespace accrue::test
