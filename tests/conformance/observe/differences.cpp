// Deliberate differences that no other file meets. deliberate.txt says what each library must do.
#include <cmath>
#include <thread>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

void show(const Tensor& result) { note_values("value", result, kFloat64); }

void wrong_in_pytorch() {
  scenario("views of one gradient", [] {
    const Tensor a = sample_leaf({1});
    const Tensor b = sample_leaf({1});
    for (int pass = 0; pass < 2; ++pass) ((a.view({1}) + b.view({1})) * 2).sum().backward();
    show(a.grad());
  });
  scenario("half embedding", [] {
    const Tensor table = sample_leaf({1, 1}, 0, kHalf);
    torch::embedding(table, torch::zeros({4096}, kLong)).sum().backward();
    show(table.grad());
  });
  scenario("half mean loss", [] {
    show(torch::nll_loss(torch::full({70000, 1}, -1, kHalf), torch::zeros({70000}, kLong)));
  });
  scenario("half mse_loss", [] {
    show(torch::mse_loss(torch::tensor({256, 0}, kHalf), torch::zeros({2}, kHalf)));
  });
  scenario("norm at zero", [] {
    const Tensor x = torch::zeros({1}, torch::requires_grad());
    show(autograd::grad({autograd::grad({x.norm()}, {x}, {}, true, true)[0]}, {x})[0]);
  });
  scenario("broadcast mse_loss", [] {
    const Tensor x = torch::ones({1}, torch::requires_grad());
    show(autograd::grad({torch::mse_loss(x, torch::zeros({2}))}, {x})[0]);
  });
  scenario("listed twice", [] {
    const Tensor x = torch::zeros({1}, torch::requires_grad());
    x.backward();
    optim::SGD({x, x}, 1).step();
    show(x);
    note("norm", nn::utils::clip_grad_norm_({x, x}, 10, 1));
  });
}

struct Nest : autograd::Function<Nest> {
  static Tensor forward(autograd::AutogradContext* ctx, const Tensor& x, std::int64_t depth) {
    ctx->saved_data["depth"] = depth;
    return x.clone();
  }
  static autograd::variable_list backward(autograd::AutogradContext* ctx,
                                          const autograd::variable_list& grads) {
    const std::int64_t depth = ctx->saved_data["depth"].toInt();
    const AutoGradMode record(true);
    if (depth > 0) apply(sample_leaf({}), depth - 1).backward();
    if (depth == 0) innermost = std::this_thread::get_id();
    return {grads[0], {}};
  }
  static inline std::thread::id innermost;
};

void in_the_engine() {
  scenario("order of a sum", [] {
    const Tensor w = torch::zeros({1, 1}, torch::requires_grad());
    const Tensor one = torch::ones({1, 1});
    w.mutable_grad() = one * 0x1p24;
    (torch::linear(one, w) + torch::linear(one, w)).backward();
    show(w.grad() - 0x1p24);
  });
  scenario("sum in foreign memory", [] {
    const NoGradGuard no_grad;
    float memory = 1;
    autograd::InputBuffer buffer(1);
    buffer.add(0, torch::from_blob(&memory, {1}), {}, {}, nullptr);
    buffer.add(0, torch::ones({1}), {}, {}, nullptr);
    note("value", memory);
  });
  scenario("sparse gradient for a view", [] {
    const Tensor table = sample_leaf({8});
    torch::embedding(table.view({4, 2}), torch::tensor({1}), -1, false, true).sum().backward();
  });
  scenario("nested passes", [] {
    Nest::apply(sample_leaf({}), 100).backward();
    note("on the caller's thread", Nest::innermost == std::this_thread::get_id());
  });
}

void in_tensors() {
  scenario("overlapping operand", [] {
    const Tensor x = torch::arange(3);
    x.slice(0, 1).add_(x.slice(0, 0, 2));
  });
  scenario("filling a broadcast", [] { torch::ones({1}).expand({2}).fill_(2); });
  scenario("earlier view", [] {
    const Tensor x = sample({2});
    const Tensor view = x[0];
    x.requires_grad_();
    note("requires grad", view.requires_grad());
  });
  scenario("view of a changed base", [] {
    const Tensor x = sample({2});
    const Tensor view = x[0];
    x.add_(sample_leaf({2}));
    note("is leaf", view.is_leaf());
  });
  scenario("change through data", [] {
    const Tensor x = sample_leaf({});
    const Tensor y = x.sin();
    x.data().add_(1);
    y.backward();
  });
  scenario("bitwise", [] { show(torch::tensor(6) & torch::tensor(3)); });
  scenario("sparse + dense", [] { show(sparse_sample() + sample({4, 2})); });
  scenario("two sparse dimensions", [] {
    torch::sparse_coo_tensor(torch::tensor({{0}, {1}}), torch::ones({1}), {2, 2});
  });
  scenario("17 dimensions", [] { torch::ones(Sizes(17, 1)); });
  scenario("first random numbers", [] {
    torch::manual_seed(0);
    show(torch::randint(1000, {3}));
  });
  scenario("printing", [] { note("value", text_of(torch::tensor({1, 2}))); });
  scenario("idle strides", [] { note("value", text_of(sample({3}).expand({1, 3}).strides())); });
  scenario("node names", [] {
    const Tensor x = sample_leaf({2, 2});
    for (const Tensor& result : {x + x, x * x, x.mm(x), x.relu(), x.sum(), x.t(), x[0]}) {
      note("simple", result.grad_fn()->name());
    }
    const auto node = torch::linear(x.detach(), x).grad_fn();
    note("behind linear", node->next_edge(1).function->name());
  });
  scenario("a post hook's key", [] {
    using torch::autograd::variable_list;
    struct Keep : torch::autograd::FunctionPostHook {
      variable_list operator()(const variable_list& outputs, const variable_list&) override {
        return outputs;
      }
    };
    auto hook = std::make_unique<Keep>();
    const auto address = reinterpret_cast<std::uintptr_t>(hook.get());
    const Tensor y = sample_leaf({}).sin();
    note("is its address", text_of(y.grad_fn()->add_post_hook(std::move(hook)) == address));
  });
}

void note_finite(const Tensor& result) {
  note("is finite", text_of(result.isfinite().all().item<bool>()));
}

void at_the_edges() {
  scenario("wide spread", [] { note_finite(torch::tensor({1e20F, -1e20F}).std()); });
  scenario("uint8 remainder", [] { show(torch::ones({1}, torch::kUInt8).remainder(-2)); });
  scenario("integer input", [] { torch::l1_loss(torch::ones({1}, kLong), torch::ones({1})); });
  scenario("empty index", [] { torch::ones({2, 3}).scatter(1, torch::empty({0}, kLong), 1); });
  scenario("every key masked", [] {
    const Tensor x = torch::ones({1, 1, 2});
    nn::MultiheadAttention layer(2, 1);
    note_finite(std::get<0>(layer(x, x, x, torch::ones({1, 1}, torch::kBool), false)));
  });
  scenario("kinks", [] {
    const auto gradient = [](const Tensor& at, const auto& function) {
      const Tensor x = at.clone().requires_grad_();
      return torch::autograd::grad({function(x).sum()}, {x})[0];
    };
    const Tensor zero = torch::zeros({1});
    const Tensor unit = torch::tensor({1.0F, 0.0F});
    scenario("smooth_l1_loss", [&] {
      show(gradient(zero, [&](const Tensor& x) { return torch::smooth_l1_loss(x, zero, 1, 0); }));
    });
    scenario("cosine_similarity", [&] {
      show(gradient(torch::full({2}, 0.25F), [&](const Tensor& x) {
             return nn::functional::cosine_similarity(
                 x, unit, nn::functional::CosineSimilarityFuncOptions().dim(0).eps(0.5));
           }).round());
    });
    scenario("kl_div", [&] {
      note_finite(gradient(zero, [&](const Tensor& x) { return torch::kl_div(zero, x); }));
    });
    scenario("clamp",
             [&] { show(gradient(zero + 1, [&](const Tensor& x) { return zero.clamp(x, x); })); });
  });
}

void in_modules() {
  scenario("half Adam", [] {
    const Tensor x = torch::zeros({1}, torch::dtype(kHalf).requires_grad(true));
    (x * 1e-4).backward();
    optim::Adam({x}, optim::AdamOptions(1)).step();
    show(x);
  });
  scenario("backward after a step", [] {
    const Tensor x = sample_leaf({});
    const Tensor y = x.sin();
    y.backward({}, true);
    optim::SGD({x}, 1).step();
    y.backward();
  });
  scenario("bad option later", [] {
    const Tensor x = sample_leaf({});
    x.backward();
    optim::SGD optimizer({x}, 1);
    optimizer.param_groups()[0].options().set_lr(-1);
    optimizer.step();
  });
  scenario("Module::to", [] {
    nn::Module module;
    const Tensor count = module.register_buffer("count", torch::tensor(1));
    const Tensor weight = module.register_parameter("weight", sample({}));
    weight.backward();
    module.to(kDouble);
    note("buffer", count.scalar_type());
    note("grad", weight.grad().scalar_type());
  });
}

}  // namespace

void observe_differences() {
  wrong_in_pytorch();
  in_the_engine();
  in_tensors();
  at_the_edges();
  in_modules();
}

}  // namespace accrue::test
