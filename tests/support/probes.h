// Nodes and guards with which the engine's tests steer a backward pass and watch it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tests/support/device_test.h"

namespace accrue::test {

using autograd::AutogradContext;
using autograd::NodePtr;
using autograd::variable_list;
using ::testing::HasSubstr;

using Sizes = std::vector<std::int64_t>;
using Log = std::vector<std::string>;

/// Makes `results` the results of a node named "Probe" that runs `formula`.
void attach_probe(const variable_list& operands, const variable_list& results,
                  std::function<variable_list(variable_list)> formula);
/// A copy of `x`, whose gradient goes through `formula` on its way to `x`.
Tensor with_backward(const Tensor& x, std::function<Tensor(Tensor)> formula);
/// A copy of `x`, whose node runs `action` and passes the gradient on.
Tensor on_backward(const Tensor& x, std::function<void()> action);
/// A copy of `x`, whose node adds `entry` to `log` and passes the gradient on.
Tensor logged(const Tensor& x, Log& log, const std::string& entry);
/// A scalar whose backward sends what `make` returns to `x`.
Tensor sending(const Tensor& x, std::function<Tensor()> make);

/// Hooks on a node that only look.
void before(const NodePtr& node, std::function<void(const variable_list& grads)> look);
void after(const NodePtr& node, std::function<void(const variable_list& outputs)> look);

NodePtr accumulator(const Tensor& leaf);
/// Expires when the node dies.
std::weak_ptr<void> watch(const NodePtr& node);
/// A CPU tensor of `count` ones over memory that accrue does not own. `alive` expires with it.
Tensor watched_ones(std::int64_t count, std::weak_ptr<void>& alive);

/// A row-sparse tensor of `count` rows on the device under test.
Tensor sparse_rows(std::int64_t count, const detail::Literal& rows, const detail::Literal& values);
Tensor sparse_lookup(const Tensor& table, const Tensor& rows);

void backward_retaining(const Tensor& root);
/// With `create_graph`, and without the warning that it draws.
void backward_recording(const Tensor& root, const Tensor& seed = {});
Tensor grad_of(const Tensor& root, const Tensor& input);
Tensor recorded_grad_of(const Tensor& root, const Tensor& input);

/// Follows a stream design while it lives.
class Following {
 public:
  explicit Following(autograd::StreamDesign design) { autograd::set_stream_design(design); }
  Following(const Following&) = delete;
  Following& operator=(const Following&) = delete;
  ~Following() { autograd::set_stream_design(previous_); }

 private:
  autograd::StreamDesign previous_ = autograd::stream_design();
};

/// Switches accumulation at the source while it lives.
class AtSource {
 public:
  explicit AtSource(bool on) { autograd::set_accumulate_at_source(on); }
  AtSource(const AtSource&) = delete;
  AtSource& operator=(const AtSource&) = delete;
  ~AtSource() { autograd::set_accumulate_at_source(previous_); }

 private:
  bool previous_ = autograd::accumulate_at_source();
};

}  // namespace accrue::test
