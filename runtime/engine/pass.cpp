#include "runtime/engine/pass.h"

#include <accrue/ops.h>

#include <algorithm>
#include <optional>

#include "runtime/accumulate/add.h"
#include "runtime/core/scoped_value.h"
#include "runtime/core/stack.h"
#include "runtime/device/capture.h"
#include "runtime/device/trace_log.h"
#include "runtime/engine/switches.h"
#include "runtime/engine/validate.h"
#include "runtime/graph/hooks.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {

ACCRUE_THREAD_LOCAL Pass* current_pass = nullptr;

namespace {

/// Enough for one more pass, its kernels, and unwinding out of them.
constexpr std::size_t kStackPerPass = std::size_t{96} << 10;

}  // namespace

Pass* Pass::current() { return current_pass; }

Pass::Pass(const Request& request)
    : request_(request),
      check_nan_(switches.nan_checks > 0),
      fuse_(switches.accumulate_at_source && switches.anomaly_guards == 0 &&
            !request.create_graph && request.captures.empty()),
      traced_(trace::is_on()),
      rules_(StreamRules::current()),
      at_source_(tasks_, ready_, streams_, selective) {
  selective = !request.targets.empty();
}

void Pass::run(const Request& request) {
  ACCRUE_CHECK(!current_pass || stack_left() >= kStackPerPass,
               "backward: passes are nested too deeply: the thread has ", stack_left(),
               " bytes of stack left. Nest fewer, or use a thread with a larger stack.");
  if (current_pass) current_pass->batch().flush();
  Pass pass(request);
  StreamJoin* const outer = current_pass ? &current_pass->streams_ : nullptr;
  const ScopedValue running(current_pass, &pass);
  const ScopedValue mode(grad_mode, request.create_graph);
  try {
    pass.start();
    pass.drain();
    pass.streams_.join(outer);
  } catch (...) {
    // The next step must not race with what was queued. If that fails too, the first error is still
    // the one to report.
    try {
      pass.join_after_error(outer);
    } catch (const Error&) {
    }
    throw;
  }
  if (pass.has_callbacks() && current_window && current_window->before_callbacks) {
    current_window->before_callbacks();
  }
  // By index and by value, because a callback may queue another.
  for (std::size_t i = 0; i < pass.callbacks_.size(); ++i) std::exchange(pass.callbacks_[i], {})();
}

void Pass::join_after_error(StreamJoin* outer) {
  // A node that never ran may have had gradients summed on its stream.
  for (const Task* task = tasks_.first(); task; task = task->next) {
    const auto& slots = task->inputs.buffer;
    if (state(task->node).has_stream &&
        std::any_of(slots.begin(), slots.end(),
                    [](const Tensor& each) { return each.defined(); })) {
      streams_.note(*stream_of(task->node), false);
    }
  }
  streams_.join(outer);
}

/// `producer` is null for a seed.
ACCRUE_ALWAYS_INLINE void Pass::deliver(const Edge& edge, Tensor&& grad, const Node* producer) {
  if (!edge.is_valid()) return grad.reset();
  Node& node = *edge.function;
  Task& task = *tasks_.find(node);
  if (selective && !task.runs && !task.captured) return grad.reset();
  if (state(node).has_stream || traced_) {
    add_on_stream(task, edge.input_nr, std::move(grad), producer);
  } else if (Tensor& slot = task.inputs.buffer[edge.input_nr]; !slot.defined()) {
    slot = std::move(grad);
  } else {
    task.inputs.add(edge.input_nr, std::move(grad));
  }
  if (--task.pending == 0) ready_.push(task);
}

// A leaf's node may be older than the rest of the graph, and than the destruction of its stream.
std::optional<Stream> Pass::stream_of(const Node& node) {
  const std::optional<Stream> own = node.stream();
  if (!own || !is_external(*own) || !state(node).is_accumulator) return own;
  for (const auto& [given, live] : leaf_streams_) {
    if (given == *own) return live;
  }
  Stream live = default_stream(own->device());
  for (const Task* task = tasks_.first(); task && live != *own; task = task->next) {
    const std::optional<Stream> other = task->node.stream();
    if (other && other->device() == own->device() && !state(task->node).is_accumulator)
      live = *other;
  }
  leaf_streams_.push_back({*own, live});
  return live;
}

void Pass::add_on_stream(Task& task, std::uint32_t input, Tensor&& grad, const Node* producer) {
  if (!grad.defined()) return;
  const std::optional<Stream> made_on = rules_.made_on(producer, grad);
  task.inputs.add(input, std::move(grad), made_on, stream_of(task.node), &task.node);
}

/// `producer` is null for a seed.
ACCRUE_ALWAYS_INLINE void Pass::conform_one(const Node* producer, std::size_t index,
                                            const Edge& edge, Tensor& grad) {
  if (!grad.defined() || !edge.is_valid()) return;
  const InputMetadata& expected = state(*edge.function).inputs[edge.input_nr];
  if (suits(expected, impl(grad)) || keeps_its_type(producer, edge, grad)) return;
  conform_gradient(producer, index, expected, grad);
}

void Pass::start() {
  const ArrayRef<Edge> roots = request_.roots;
  const ArrayRef<Edge> targets = request_.targets;
  tasks_.discover(roots);
  if (selective) {
    const bool capturing = !request_.captures.empty();
    for (std::uint32_t i = 0; i < targets.size(); ++i) {
      Task* task = targets[i].is_valid() ? tasks_.find(*targets[i].function) : nullptr;
      if (!task) continue;
      task->captured = capturing;
      task->runs = !capturing;
      if (capturing) capture_order_.push_back(i);
    }
    std::sort(capture_order_.begin(), capture_order_.end(), [&](std::uint32_t a, std::uint32_t b) {
      return std::less()(targets[a].function.get(), targets[b].function.get());
    });
    tasks_.select(roots);
  }
  if (current_window && request_.captures.empty()) join_window(*current_window);
  for (std::size_t i = 0; i < roots.size(); ++i) {
    conform_one(nullptr, i, roots[i], request_.seeds[i]);
  }
  for (std::size_t i = 0; i < roots.size(); ++i) {
    deliver(roots[i], std::move(request_.seeds[i]), nullptr);
  }
}

/// Leaves alone the leaves that only other Accumulators list, and the nodes that lead only to them
/// and run none of the program's code.
void Pass::join_window(const WindowScope& window) {
  const auto is_foreign = [&](const Node& node) {
    if (!state(node).is_accumulator) return false;
    const LeafSum& sum = *find_grad_state(leaf_of(node))->sum;
    return sum.is_listed() && !sum.is_listed_by(window.sums);
  };
  if (!selective && living_sum_sets.load(std::memory_order_relaxed) > 1) {
    for (Task* task = tasks_.first(); task; task = task->next) {
      const Node& node = task->node;
      const bool is_end = std::ranges::none_of(node.next_edges(), &Edge::is_valid);
      task->runs = is_end ? !is_foreign(node) : is_watched(node) || is_custom(node);
      selective |= is_end && !task->runs;
    }
    if (selective) tasks_.select(request_.roots);
  }
  if (!window.keeps_order) return;
  keeps_order = true;
  order_ = std::make_unique<SampleOrder>(tasks_, request_.roots, window, selective);
  route(nullptr, request_.roots, request_.seeds.data(), 0);
}

void Pass::route(const Node* producer, ArrayRef<Edge> edges, Tensor* grads, std::int64_t set) {
  const auto put = [&](Task& task, std::uint32_t slot, Tensor&& grad) {
    add_on_stream(task, slot, std::move(grad), producer);
  };
  for (std::size_t i = 0; i < edges.size(); ++i) order_->route(edges[i], i, grads[i], set, put);
}

void Pass::drain() {
  while (!ready_.empty()) {
    Task& task = ready_.pop();
    running_ = &task;
    if (!batch_.empty() && (batch_.is_full() || program_runs_at(task.node))) batch_.flush();
    TaskGraph::unstamp(task);
    if (traced_) [[unlikely]] {
      evaluate_traced(task);
    } else if (state(task.node).has_stream) {
      evaluate_on_stream(task);
    } else {
      evaluate(task);
    }
  }
  batch_.flush();
}

void Pass::evaluate_traced(Task& task) {
  const std::optional<Stream> stream = stream_of(task.node);
  const std::int64_t start = trace::now();
  trace::forget_waits();
  stream ? evaluate_on_stream(task) : evaluate(task);
  trace::note_node(name_of(task.node), stream.value_or(Stream()), start);
}

void Pass::evaluate_on_stream(Task& task) {
  ACCRUE_CHECK(!current_capture || !has_hooks(task.node), "backward: inside a capture, ",
               name_of(task.node),
               " has a hook or retains a gradient, which a replay could not do. Remove the hook.");
  const Stream stream = *stream_of(task.node);
  streams_.note(stream, task.captured || task.node.num_outputs() == 0);
  streams_.note_grads(task.node);
  rules_.with_other_devices([&] { evaluate_guarded(task, stream); });
}

void Pass::evaluate_guarded(Task& task, Stream stream) {
  Node& node = task.node;
  const StreamGuard guard(stream);
  const auto name = [&] { return name_of(node); };
  const Activity activity{name, state(node).inputs[0].site};
  const ScopedValue scope(current_activity, &activity);
  const bool runs_program = is_custom(node) || is_watched(node);
  const ScopedValue watcher(stream_watcher, runs_program ? &streams_ : nullptr);

  rules_.await_inputs(task.inputs, stream);
  for (const Tensor& grad : task.inputs.buffer) {
    if (!runs_program || !grad.defined()) continue;
    // The program may read it in a kernel of its own, and then let go of it.
    note_use(grad, rules_.hand_over(grad, stream));
  }
  evaluate(task);
  // Platform::record_past is to cover the program's own kernels too.
  if (runs_program && is_external(stream)) Platform::of("backward", stream).record(stream);
}

ACCRUE_ALWAYS_INLINE void Pass::apply(Task& task, InputGrads& results, std::int64_t set) {
  // A user's hook or node may have left grad mode changed.
  grad_mode = request_.create_graph;
  NodeAccess::run(task.node, task.inputs.buffer.data() + set * task.node.num_inputs(), results);
  grad_mode = request_.create_graph;
}

/// Makes each result what its edge expects, and ready on its device's current stream.
ACCRUE_ALWAYS_INLINE void Pass::conform(const Node& node, InputGrads& results, std::int64_t set) {
  // The library's own nodes leave them ready.
  if (state(node).has_stream && is_custom(node)) {
    for (const Tensor& result : results.values) {
      if (result.defined()) rules_.hand_over(result, *node.stream());
    }
  }
  const ArrayRef<Edge> edges = node.next_edges();
  if (keeps_order) [[unlikely]]
    route(&node, edges, results.values.data(), set);
  for (std::size_t i = 0; i < edges.size(); ++i) conform_one(&node, i, edges[i], results[i]);
}

/// On the way to a leaf with a wider sum, a half-precision gradient needs no widened copy, since
/// the accumulation kernel adds mixed types, and a wide one is not rounded to pass a transpose.
/// Returns whether the gradient may stay as it is, or has been added.
bool Pass::keeps_its_type(const Node* producer, const Edge& edge, Tensor& grad) {
  const NodeState& consumer = state(*edge.function);
  const InputMetadata& expected = consumer.inputs[edge.input_nr];
  const TensorImpl& given = impl(grad);
  if (!holds(final_type(edge), given.dtype) || !has_shape_and_device(expected, given) ||
      request_.create_graph || (producer && has_post_hooks(*producer))) {
    return false;
  }
  if (!consumer.is_accumulator) return consumer.transposes && holds(given.dtype, expected.dtype);
  const Task& task = *tasks_.find(*edge.function);
  if (!task.fans_in) return true;
  if (producer && add_at_source(edge, {kAccumulateGrad, Contribution::Dense{grad}})) {
    grad.reset();
    return true;
  }
  // The first of several is widened, to hold their sum.
  return task.inputs.buffer[0].defined();
}

ACCRUE_ALWAYS_INLINE void Pass::pass_on(Node& node, InputGrads& results) {
  if (!request_.keep_graph) node.release_variables();
  const ArrayRef<Edge> edges = node.next_edges();
  if (check_nan_) [[unlikely]] {
    for (std::size_t i = 0; i < edges.size(); ++i) check_for_nan(node, i, results[i]);
  }
  for (std::size_t i = 0; i < edges.size(); ++i) deliver(edges[i], std::move(results[i]), &node);
}

void Pass::evaluate(Task& task) {
  Node& node = task.node;
  if (keeps_order) [[unlikely]] {
    if (const std::int64_t sets = order_->start(task); sets > 1)
      return evaluate_each_set(task, sets);
  }
  if (task.captured || is_watched(node)) [[unlikely]]
    return evaluate_watched(task);
  InputGrads results(node, this);
  apply(task, results);
  task.inputs.buffer.clear();
  conform(node, results);
  pass_on(node, results);
}

/// The same steps for each sample. What leads to no leaf of the window is summed as usual.
void Pass::evaluate_each_set(Task& task, std::int64_t sets) {
  InputGrads sums(task.node, this);
  for (std::int64_t set = 0; set < sets; ++set) {
    InputGrads results(task.node, this);
    apply(task, results, set);
    conform(task.node, results, set);
    for (std::size_t i = 0; i < results.values.size(); ++i) {
      if (results[i].defined()) sums[i] = sums[i].defined() ? sums[i] + results[i] : results[i];
    }
  }
  task.inputs.buffer.clear();
  pass_on(task.node, sums);
}

/// The same steps, with hooks and captures between them.
void Pass::evaluate_watched(Task& task) {
  Node& node = task.node;
  auto& slots = task.inputs.buffer;
  const bool is_accumulator = state(node).is_accumulator;
  // Hooks and the caller see the type that the node expects.
  if ((is_accumulator || state(node).transposes) && slots[0].defined()) {
    slots[0] = slots[0].to(state(node).inputs[0].dtype);
  }
  if (!prepare(task, {slots.data(), slots.size()})) return slots.clear();

  // A node may consume its gradients, so its post-hooks need their own handles. An accumulator does
  // not, and another handle would stop it from adopting.
  const bool post_hooks = has_post_hooks(node);
  SmallVector<Tensor, 2> kept;
  if (post_hooks && !is_accumulator) kept = slots;
  InputGrads results(node, this);
  apply(task, results);
  if (post_hooks && is_accumulator) kept = slots;
  slots.clear();

  conform(node, results);
  if (post_hooks) {
    run_post_hooks(node, {results.values.data(), results.values.size()}, kept);
    grad_mode = request_.create_graph;
    kept.clear();
  }
  pass_on(node, results);
}

/// Runs what comes before a node, and says whether the node itself is to run.
bool Pass::prepare(Task& task, std::span<Tensor> grads) {
  if (selective && !task.runs) {
    run_tensor_hooks(task.node, grads);
    capture(task, grads);
    return false;
  }
  if (task.captured) capture(task, grads);
  run_tensor_hooks(task.node, grads);
  run_pre_hooks(task.node, grads);
  return true;
}

void Pass::capture(const Task& task, std::span<Tensor> grads) {
  const auto node_of = [&](std::uint32_t i) { return request_.targets[i].function.get(); };
  const std::uint32_t* next =
      std::partition_point(capture_order_.begin(), capture_order_.end(),
                           [&](std::uint32_t i) { return std::less()(node_of(i), &task.node); });
  for (; next != capture_order_.end() && node_of(*next) == &task.node; ++next) {
    request_.captures[*next] = grads[request_.targets[*next].input_nr];
  }
}

bool Pass::wants(const Edge& edge) {
  const Task& task = *tasks_.find(*edge.function);
  return task.runs || task.captured;
}

bool Pass::add_at_source(const Edge& edge, const Contribution& contribution) {
  if (keeps_order) return order_->take(edge, contribution);
  return fuse_ && !grad_mode && at_source_.try_add(*running_, edge, contribution);
}

}  // namespace accrue::detail
