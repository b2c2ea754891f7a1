// Users' own differentiable operations.
#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

using autograd::AutogradContext;
using autograd::variable_list;

/// A Function of two tensors and a number, whose two halves are given at the call.
struct Custom : autograd::Function<Custom> {
  using Forward = variable_list (*)(AutogradContext*, const Tensor&, const Tensor&);
  using Backward = variable_list (*)(AutogradContext*, const variable_list&);

  static variable_list forward(AutogradContext* ctx, const Tensor& a, std::int64_t number,
                               const Tensor& b) {
    ctx->saved_data["number"] = number;
    note("grad mode in forward", torch::GradMode::is_enabled());
    return forward_half(ctx, a, b);
  }
  static autograd::tensor_list backward(AutogradContext* ctx, const autograd::tensor_list& grads) {
    note("backward", text_of(ctx->saved_data["number"].toInt(), ctx->needs_input_grad(0),
                             ctx->needs_input_grad(1), torch::GradMode::is_enabled()));
    note("received", grads);
    return backward_half(ctx, grads);
  }

  static inline Forward forward_half;
  static inline Backward backward_half;
};

void run_custom() {
  const Tensor x = sample_leaf({2, 3});
  const Tensor y = sample_leaf({3}, 1);
  const auto call = [](const Tensor& a, const Tensor& b) {
    const std::int64_t version = a._version();
    const variable_list results = Custom::apply(a, 7, b);
    note("results", results);
    note("operand", a);
    note("memory",
         text_of(results[0].is_same(a), results[0].is_alias_of(a), a._version() > version));
    return results[0];
  };
  const auto grads_of = [&](const Tensor& result, bool recorded = false) {
    return autograd::grad({result.sin().sum()}, {x, y}, {}, {}, recorded, true);
  };
  OBSERVE(grads_of(call(x * 1, y)));
  OBSERVE(grads_of(call(x * 1, y), true));
  OBSERVE(grads_of(call(x.detach().clone(), y)));
  OBSERVE(grads_of(call(x * 1, y).mul_(2)));
  OBSERVE(autograd::grad({call(x * 1, y).sum()}, {y}));
  OBSERVE(call(x.detach().clone(), y.detach()));
  OBSERVE(grads_of(call(x, y)));
}

void custom(const char* name, Custom::Forward forward, Custom::Backward backward) {
  Custom::forward_half = forward;
  Custom::backward_half = backward;
  scenario(name, [] { run_custom(); });
}

using Context = AutogradContext*;
using Operand = const Tensor&;
using Grads = const variable_list&;

variable_list add_both(Context /*ctx*/, Operand a, Operand b) { return {a + b}; }
variable_list pass_on(Context /*ctx*/, Grads grads) { return {grads[0], {}, grads[0]}; }
variable_list scale_by_saved(Context ctx, Grads grads) {
  const variable_list saved = ctx->get_saved_variables();
  note("saved", saved);
  return {grads[0] * saved[1], {}, grads[0] * saved[0]};
}

void forward_halves() {
  // clang-format off
  custom("saves its operands", [](Context ctx, Operand a, Operand b) -> variable_list {
    ctx->save_for_backward({a, b, Tensor()});
    return {a * b};
  }, scale_by_saved);
  custom("saves its result", [](Context ctx, Operand a, Operand b) -> variable_list {
    const Tensor result = (a + b).exp();
    ctx->save_for_backward({result, result});
    return {result};
  }, scale_by_saved);
  custom("returns an operand", [](Context, Operand a, Operand) { return variable_list{a}; }, pass_on);
  custom("returns a view", [](Context, Operand a, Operand) { return variable_list{a.view({2, 3})}; },
         pass_on);
  custom("has an unused result", [](Context, Operand a, Operand b) -> variable_list {
    return {a + b, b * 2, (b > 0).to(kInt64)};
  }, pass_on);
  custom("does not materialize", [](Context ctx, Operand a, Operand b) -> variable_list {
    ctx->set_materialize_grads(false);
    return {a + b, b * 2};
  }, pass_on);
  custom("marks a result", [](Context ctx, Operand a, Operand b) -> variable_list {
    const Tensor extra = b * 2;
    ctx->mark_non_differentiable({extra});
    return {a + b, extra};
  }, pass_on);
  custom("changes an operand", [](Context ctx, Operand a, Operand b) -> variable_list {
    ctx->mark_dirty({a.add_(b)});
    return {a};
  }, pass_on);
  custom("keeps a changed operand", [](Context ctx, Operand a, Operand b) -> variable_list {
    ctx->mark_dirty({a});
    return {a + b};
  }, pass_on);
  // clang-format on
}

void backward_halves() {
#define RETURNING(...) \
  custom(#__VA_ARGS__, add_both, [](Context, Grads g) { return variable_list{__VA_ARGS__}; })
  RETURNING(g[0], {}, {});
  RETURNING(g[0].to(kDouble), {}, (g[0] > 0).to(kInt64));
  RETURNING(g[0][0], {}, g[0]);
  RETURNING(g[0], {});
  RETURNING(g[0], g[0], g[0]);
  RETURNING(g[0], {}, g[0], {});
  RETURNING(g[0], {}, g[0], g[0]);
#undef RETURNING
  custom("nests a pass", add_both, [](Context, Grads grads) -> variable_list {
    const AutoGradMode record(true);
    const Tensor inner = grads[0].detach().requires_grad_();
    (inner * inner).sum().backward();
    return {inner.grad(), {}, {}};
  });
}

}  // namespace

void observe_functions() {
  forward_halves();
  backward_halves();
}

}  // namespace accrue::test
