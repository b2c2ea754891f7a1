// Nodes and guards with which the engine's tests steer a backward pass and watch it.
#include "tests/support/probes.h"

#include <utility>

namespace accrue::test {
namespace {

class Probe : public autograd::Node {
 public:
  explicit Probe(std::function<variable_list(variable_list)> formula)
      : formula_(std::move(formula)) {}
  std::string name() const override { return "Probe"; }

 private:
  variable_list apply(variable_list&& grads) override { return formula_(std::move(grads)); }

  std::function<variable_list(variable_list)> formula_;
};

}  // namespace

void attach_probe(const variable_list& operands, const variable_list& results,
                  std::function<variable_list(variable_list)> formula) {
  const NodePtr node = autograd::make_node<Probe>(std::move(formula));
  for (const Tensor& each : operands) node->add_next_edge(autograd::impl::gradient_edge(each));
  for (const Tensor& each : results) autograd::set_history(each, node);
}

Tensor with_backward(const Tensor& x, std::function<Tensor(Tensor)> formula) {
  Tensor copy = x.detach().clone();
  attach_probe({x}, {copy}, [call = std::move(formula)](variable_list grads) {
    grads[0] = call(std::move(grads[0]));
    return grads;
  });
  return copy;
}

Tensor on_backward(const Tensor& x, std::function<void()> action) {
  return with_backward(x, [call = std::move(action)](Tensor grad) {
    call();
    return grad;
  });
}

Tensor logged(const Tensor& x, Log& log, const std::string& entry) {
  return on_backward(x, [&log, entry] { log.push_back(entry); });
}

Tensor sending(const Tensor& x, std::function<Tensor()> make) {
  Tensor root = zeros({}, x.device());
  attach_probe({x}, {root}, [call = std::move(make)](variable_list grads) {
    grads[0] = call();
    return grads;
  });
  return root;
}

void before(const NodePtr& node, std::function<void(const variable_list&)> look) {
  node->add_pre_hook([call = std::move(look)](const variable_list& grads) {
    call(grads);
    return grads;
  });
}

void after(const NodePtr& node, std::function<void(const variable_list&)> look) {
  node->add_post_hook([call = std::move(look)](const variable_list& outputs, const variable_list&) {
    call(outputs);
    return outputs;
  });
}

NodePtr accumulator(const Tensor& leaf) { return autograd::impl::grad_accumulator(leaf); }

std::weak_ptr<void> watch(const NodePtr& node) {
  const auto token = std::make_shared<int>();
  before(node, [token](const variable_list&) {});
  return token;
}

Tensor watched_ones(std::int64_t count, std::weak_ptr<void>& alive) {
  auto memory = std::make_shared<std::vector<float>>(count, 1.0F);
  alive = memory;
  return from_blob(memory->data(), {count}, [memory](void*) {});
}

Tensor sparse_rows(std::int64_t count, const detail::Literal& rows, const detail::Literal& values) {
  Sizes sizes = values.sizes;
  sizes[0] = count;
  return sparse_coo_tensor(DeviceTest::indices(rows).unsqueeze(0), DeviceTest::constant(values),
                           sizes);
}

Tensor sparse_lookup(const Tensor& table, const Tensor& rows) {
  return embedding(table, rows, -1, false, /*sparse=*/true);
}

void backward_retaining(const Tensor& root) { root.backward({}, /*retain_graph=*/true); }

void backward_recording(const Tensor& root, const Tensor& seed) {
  const Warnings silenced;
  root.backward(seed, {}, /*create_graph=*/true);
}

Tensor grad_of(const Tensor& root, const Tensor& input) {
  return autograd::grad({root}, {input})[0];
}

Tensor recorded_grad_of(const Tensor& root, const Tensor& input) {
  return autograd::grad({root}, {input}, {}, {}, /*create_graph=*/true)[0];
}

}  // namespace accrue::test
