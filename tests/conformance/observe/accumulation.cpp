// InputBuffer and AccumulateGrad: which memory holds a sum, and in which layout.
#include <accrue/compat/add.h>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

/// A [4, 2] gradient, and whatever else keeps its memory alive.
struct Arrival {
  Tensor grad;
  Tensor witness;
};

constexpr const char* kArrivals[] = {"fresh",  "transposed", "gaps",      "expanded", "held",
                                     "shared", "sparse",     "undefined", "recorded"};

Arrival arrive(std::string_view kind, int salt) {
  const Tensor x = sample({4, 2}, salt);
  if (kind == "fresh") return {x};
  if (kind == "transposed")
    return {tensor_of({{4, 2}, Values(8, salt)}, kFloat, Layout::ColumnMajor)};
  if (kind == "gaps") return {tensor_of({{4, 2}, Values(8, salt)}, kFloat, Layout::Gaps)};
  if (kind == "expanded") return {x[0].expand({4, 2}).detach()};
  if (kind == "held") return {x, x};
  if (kind == "shared") return {x.detach(), x};
  if (kind == "sparse") return {sparse_sample(salt)};
  return {kind == "recorded" ? sample_leaf({4, 2}, salt) + 1 : Tensor()};
}

const void* address_of(const Tensor& x) {
  return !x.defined() ? nullptr : x.is_sparse() ? x._values().data_ptr() : x.data_ptr();
}

/// A freed address may be handed out again, but not to a sum that was made while it was in use.
const char* whose(const Tensor& sum, const void* first, const void* second) {
  return address_of(sum) == first ? "first" : address_of(sum) == second ? "second" : "new";
}

void sum_in_buffer(Arrival a, Arrival b) {
  const void* const first = address_of(a.grad);
  const void* const second = address_of(b.grad);
  autograd::InputBuffer buffer(2);
  compat::add(buffer, 1, std::move(a.grad));
  compat::add(buffer, 1, std::move(b.grad));
  note("memory", whose(buffer[1], first, second));
  note("slots", std::vector{buffer[0], buffer[1]});
  note("witnesses", std::vector{a.witness, b.witness});
}

void feed(const Tensor& leaf, Tensor grad) {
  autograd::variable_list grads;
  grads.push_back(std::move(grad));
  (*autograd::impl::grad_accumulator(leaf))(std::move(grads));
}

void accumulate_first(Layout layout, Arrival a) {
  const Tensor leaf = tensor_of({{4, 2}, Values(8)}, kFloat, layout).requires_grad_();
  const void* const address = address_of(a.grad);
  feed(leaf, std::move(a.grad));
  note("adopted", address_of(leaf.grad()) == address);
  note("grad", leaf.grad());
}

void accumulate_second(const Arrival& a, Arrival b) {
  const Tensor leaf = sample_leaf({4, 2});
  if (a.grad.defined()) leaf.mutable_grad() = a.grad.clone();
  const Tensor before = leaf.grad();  // NOLINT(performance-unnecessary-copy-initialization)
  const std::int64_t version = before.defined() ? before._version() : 0;
  feed(leaf, std::move(b.grad));
  note("grad", leaf.grad());
  if (!before.defined()) return;
  note("same", before.is_same(leaf.grad()));
  note("changes", before._version() - version);
}

void accumulate_in_pass(const char* name, Tensor (*use)(const Tensor&)) {
  scenario(name, [&] {
    const Tensor leaf = sample_leaf({4, 2});
    const void* address = nullptr;
    leaf.register_hook([&](const Tensor& grad) { address = address_of(grad); });
    use(leaf).sum().backward();
    note("adopted", address_of(leaf.grad()) == address);
    const Tensor unhooked = sample_leaf({4, 2});
    use(unhooked).sum().backward();
    const Tensor before = unhooked.grad();  // NOLINT(*-copy-initialization)
    const std::int64_t version = before._version();
    use(unhooked).sum().backward();
    note("grad", unhooked.grad());
    note("same", before.is_same(unhooked.grad()));
    note("changed", before._version() > version);
  });
}

Tensor look_up(const Tensor& table, bool sparse, std::int64_t padding = -1, bool scale = false) {
  return torch::embedding(table, torch::tensor({{3, 1}, {3, 0}}), padding, scale, sparse).sin();
}

void in_each_mode() {
  for (const char* first : kArrivals) {
    scenario(first, [&] {
      for (const Layout layout :
           {Layout::RowMajor, Layout::ColumnMajor, Layout::Gaps, Layout::Broadcast}) {
        scenario(text_of("into a leaf of layout ", static_cast<int>(layout)),
                 [&] { accumulate_first(layout, arrive(first, 1)); });
      }
      for (const char* second : kArrivals) {
        scenario(text_of("then ", second), [&] {
          scenario("InputBuffer", [&] { sum_in_buffer(arrive(first, 1), arrive(second, 2)); });
          scenario("AccumulateGrad",
                   [&] { accumulate_second(arrive(first, 1), arrive(second, 2)); });
        });
      }
    });
  }
}

}  // namespace

void observe_accumulation() {
  scenario("grad mode", [] { in_each_mode(); });
  scenario("no grad", [] {
    const NoGradGuard no_grad;
    in_each_mode();
  });

#define IN_PASS(...) accumulate_in_pass(#__VA_ARGS__, [](const Tensor& x) { return __VA_ARGS__; })
  IN_PASS(x);
  IN_PASS(x * 2);
  IN_PASS(x * x + x);
  IN_PASS(x.t().contiguous().sin());
  IN_PASS(x.view({8}).sin());
  IN_PASS(x[1]);
  IN_PASS(x.to(kDouble));
  IN_PASS(torch::mm(x, sample({2, 3})));
  IN_PASS(torch::linear(sample({3, 2}), x));
  IN_PASS(torch::linear(torch::linear(sample({3, 2}), x), x.t()));
  IN_PASS(x.index_select(0, torch::tensor({1, 1})));
  IN_PASS(look_up(x, false, 1));
  IN_PASS(look_up(x, false, -1, true));
  IN_PASS(look_up(x, true, 1));
  IN_PASS(look_up(x, true, -1, true));
  IN_PASS(look_up(x, true) + look_up(x, true));
  IN_PASS(look_up(x, true) + look_up(x, false));
#undef IN_PASS

  autograd::InputBuffer buffer(1);
  ATTEMPT(compat::add(buffer, 1, Tensor()));
  const Tensor leaf = sample_leaf({2});
  const Tensor result = leaf * leaf;
  const autograd::Edge edge = result.grad_fn()->next_edge(1);
  OBSERVE(edge == autograd::impl::gradient_edge(leaf));
  OBSERVE(text_of(edge.input_nr, edge.function->num_inputs(), edge.function->num_outputs()));
  OBSERVE(dynamic_cast<autograd::AccumulateGrad&>(*edge.function).variable.is_same(leaf));
  OBSERVE(autograd::impl::gradient_edge(sample({2})).is_valid());
  OBSERVE(autograd::impl::gradient_edge(leaf.split(1)[1]).input_nr);
  OBSERVE((*result.grad_fn())({sample({2}, 1)}));
}

}  // namespace accrue::test
