// Backward passes: their arguments, what they run, and the order of their hooks.
#include <stdexcept>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

using autograd::variable_list;

struct LoggedPreHook : autograd::FunctionPreHook {
  LoggedPreHook(std::string& text, std::string name) : log(text), entry(std::move(name)) {}
  variable_list operator()(const variable_list& grads) override {
    log += entry;
    return {grads[0] * 3};
  }
  std::string& log;
  std::string entry;
};

struct LoggedPostHook : autograd::FunctionPostHook {
  LoggedPostHook(std::string& text, std::string name) : log(text), entry(std::move(name)) {}
  variable_list operator()(const variable_list& outputs, const variable_list& /*inputs*/) override {
    log += entry;
    return outputs;
  }
  std::string& log;
  std::string entry;
};

/// A diamond, with every kind of hook on every tensor. Hooks scale the gradient, and do not
/// commute.
struct Diamond {
  Diamond() {
    watch(a, "a");
    watch(b, "b");
    watch(left, "left");
    watch(right, "right");
  }

  void watch(const Tensor& x, const std::string& name) {
    const auto node = autograd::impl::gradient_edge(x).function;
    node->add_post_hook(std::make_unique<LoggedPostHook>(log, name + ".post "));
    node->add_pre_hook(std::make_unique<LoggedPreHook>(log, name + ".pre "));
    if (x.is_leaf()) {
      after_accumulation(x, [this, name](const Tensor&) { log += name + ".accumulated "; });
    }
    x.register_hook([this, name](const Tensor& grad) {
      log += name + ".first ";
      return grad + 1;
    });
    x.retain_grad();
    x.register_hook([this, name](const Tensor& grad) {
      log += name + ".second ";
      return grad * 2;
    });
  }

  std::string log;
  Tensor a = sample_leaf({2});
  Tensor b = sample_leaf({2}, 1);
  Tensor unused = sample_leaf({2}, 2);
  Tensor left = a.sin();
  Tensor right = left * b;
  Tensor loss = (left + right).sum();
};

void on_diamond(const char* name, void (*pass)(Diamond&)) {
  scenario(name, [&] {
    Diamond d;
    scenario("pass", [&] { pass(d); });
    note("order", d.log);
    note("grads", std::vector{d.a.grad(), d.b.grad(), d.left.grad(), d.right.grad()});
  });
}

void entry_points() {
  using autograd::backward;
  using autograd::grad;
#define PASS(...) on_diamond(#__VA_ARGS__, [](Diamond& d) { __VA_ARGS__; })
  PASS(d.loss.backward());
  PASS(d.loss.backward({}, true); d.loss.backward());
  PASS(d.loss.backward(); d.loss.backward());
  PASS(d.loss.backward({}, {}, false, TensorList(d.b)));
  PASS(d.loss.backward({}, {}, false, TensorList(d.right)));
  PASS(d.loss.backward({}, {}, false, TensorList(d.unused)));
  PASS(d.loss.backward({}, {}, false, TensorList()));
  PASS(d.loss.backward({}, {}, false, TensorList(sample({2}))));
  PASS(d.loss.view({1, 1}).backward());
  PASS(d.loss.detach().backward());
  PASS(d.right.backward());
  PASS(d.right.backward(sample({2}, 0, kDouble)));
  PASS(d.right.backward(sample({2}, 0, kInt64)));
  PASS(d.right.backward(sample({3})));
  PASS(d.right.backward(sample({3, 2})));
  PASS(d.right.backward(sample({})));
  PASS(d.a.backward(sample({2})));
  PASS(d.b.requires_grad_(false); d.loss.backward());
  PASS(d.b.detach().add_(1); d.loss.backward());
  PASS(d.right.mul_(2).sum().backward());
  PASS(d.right[0].mul_(2); d.right.sum().backward());
  PASS(d.right.remove_hook(0); d.loss.backward());
  PASS(d.right.remove_hook(7));
  PASS(d.left.register_hook([](const Tensor&) { throw std::range_error(""); }); d.loss.backward());
  PASS(const NoGradGuard no_grad; d.loss.backward());
  PASS(backward({d.loss, d.right}, {Tensor(), sample({2})}));
  PASS(backward({d.loss, d.loss}));
  PASS(backward({d.loss, d.right}, {sample({})}));
  PASS(note("value", grad({d.loss}, {d.b})));
  PASS(note("value", grad({d.loss}, {d.right})));
  PASS(note("value", grad({d.loss}, {d.left, d.a})));
  PASS(note("value", grad({d.loss}, {d.a, d.a})));
  PASS(note("value", grad({d.loss}, {d.loss})));
  PASS(note("value", grad({d.loss}, {d.unused})));
  PASS(note("value", grad({d.loss}, {d.unused, d.b}, {}, {}, false, true)));
  PASS(note("value", grad({d.loss}, {d.a, d.b}, {}, {}, true)));
  PASS(note("value", grad({d.loss}, {sample({2})})));
  PASS(note("value", grad({d.loss}, {})));
#undef PASS
}

void higher_orders() {
  const Tensor x = sample_leaf({3}, 0, kDouble);
  x.pow(4).sum().backward({}, {}, true);
  const Tensor first = x.grad();  // NOLINT(performance-unnecessary-copy-initialization)
  x.sin().sum().backward({}, {}, true);
  note("grads", std::vector{first, x.grad()});
  const Tensor second = autograd::grad({x.grad().sum()}, {x}, {}, {}, true)[0];
  note("third", autograd::grad({second.sum()}, {x}));
  x.mutable_grad().reset();
}

void odd_hooks() {
  const auto with_hook = [](const std::function<Tensor(Tensor)>& hook) {
    const Tensor x = sample_leaf({2});
    const Tensor y = x * 2;
    y.register_hook(hook);
    y.sum().backward();
    return x.grad();
  };
  OBSERVE(with_hook([](const Tensor&) { return Tensor(); }));
  OBSERVE(with_hook([](const Tensor& grad) { return grad.to(kDouble); }));
  OBSERVE(with_hook([](const Tensor&) { return sample({3}); }));
  OBSERVE(with_hook([](const Tensor& grad) { return grad * torch::GradMode::is_enabled(); }));
  ATTEMPT(sample({2}).register_hook([](const Tensor&) {}));
  ATTEMPT(sample({2}).retain_grad());
}

void anomalies() {
  const Tensor x = sample_leaf({2});
  ATTEMPT(x.sqrt().sum().backward());
  const autograd::DetectAnomalyGuard guard;
  ATTEMPT(x.sqrt().sum().backward());
  ATTEMPT((x / 0).sum().backward());
}

}  // namespace

void observe_passes() {
  entry_points();
  scenario("higher orders", [] { higher_orders(); });
  scenario("odd hooks", [] { odd_hooks(); });
  scenario("anomalies", [] { anomalies(); });
}

}  // namespace accrue::test
