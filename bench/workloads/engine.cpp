// Jobs whose cost is the engine's own.
#include <cmath>

#include "bench/worker/random.h"
#include "bench/workloads/workloads.h"

namespace worker {
namespace {

/// Neither library lets a node keep a closure, and a process has one such graph at a time.
std::function<Tensor()>& gradient_source() {
  static auto* const source = new std::function<Tensor()>;
  return *source;
}

struct HandOver : torch::autograd::Function<HandOver> {
  static Tensor forward(torch::autograd::AutogradContext* /*context*/, const Tensor& x) {
    return torch::empty({}, x.options());
  }
  static Tensors backward(torch::autograd::AutogradContext* /*context*/, const Tensors& /*seeds*/) {
    return {gradient_source()()};
  }
};

}  // namespace

Tensor hand_over(const Tensor& x, std::function<Tensor()> source) {
  gradient_source() = std::move(source);
  return HandOver::apply(x);
}

Job chain(const Arguments& arguments) {
  constexpr std::int64_t kSize = 16;
  const std::int64_t nodes = arguments.number("nodes");
  const bool adds = arguments.text("work").starts_with("add");
  const bool leaf = arguments.text("work").ends_with("_leaf");
  const auto n = static_cast<double>(nodes);
  Random random;
  const Tensor x = tensor_of(random.floats(kSize), {kSize}).requires_grad_();
  // So near 1 that a product over the whole chain neither overflows nor becomes subnormal.
  const Tensor w = tensor_of(random.floats(kSize, 1 / n, 1), {kSize}).requires_grad_(leaf);
  const Tensor seed = tensor_of(random.floats(kSize), {kSize});

  const Step step = [=] {
    Tensor y = x;
    for (std::int64_t i = 0; i < nodes; ++i) y = adds ? y + w : y * w;
    y.backward(seed);
  };
  return {step, [=] {
            step();
            const std::vector<float> xs = values_of(x), ws = values_of(w), seeds = values_of(seed);
            std::vector<double> of_x(kSize), of_w(kSize);
            for (std::int64_t i = 0; i < kSize; ++i) {
              of_x[i] = seeds[i] * (adds ? 1 : std::pow(double{ws[i]}, n));
              of_w[i] = n * of_x[i] * (adds ? 1 : double{xs[i]} / ws[i]);
            }
            const double roundings = (n + 4) * 0x1p-24;
            require_close("the input's gradient", values_of(x.grad()), of_x, roundings);
            if (leaf) require_close("the leaf's gradient", values_of(w.grad()), of_w, roundings);
          }};
}

Job leaf_gradient(const Arguments& arguments, const Route& route) {
  const std::string work = arguments.text("work");
  const std::int64_t count = arguments.number("count");
  const auto options =
      options_of(type_named(arguments.text("sum")).value(), arguments.text("device"));
  Tensor original = tensor_of(Random().signs(count), {count}).add_(2).to(options);
  Tensor leaf = torch::zeros({count}, options).requires_grad_();
  const bool adopts = work == "adopt", copies = work == "copy";
  leaf.mutable_grad() = original.clone();

  // A gradient that nothing else holds is adopted. Taking back the last one saves making another.
  const auto take_back = [leaf]() mutable { return std::exchange(leaf.mutable_grad(), Tensor()); };
  const Tensor root = route    ? route(leaf, original)
                      : adopts ? hand_over(leaf, take_back)
                               : hand_over(leaf, [original] { return original; });
  const Step step = [=, seed = torch::ones_like(root)]() mutable {
    if (copies) leaf.mutable_grad() = Tensor();
    root.backward(seed, /*retain_graph=*/true);
  };
  return {step, [=] {
            const void* before = leaf.grad().data_ptr();
            step();
            step();
            require(leaf.grad().equal(original * (adopts || copies ? 1 : 3)),
                    "the leaf's gradient has the wrong values");
            const void* after = leaf.grad().data_ptr();
            require(copies ? after != original.data_ptr() : after == before,
                    "the leaf's gradient is not in the memory that this case is about");
          }};
}

}  // namespace worker
