// The graph that the forward pass records, and the two classes that sum gradients in it.
#pragma once

#include <accrue/detail/config.h>
#include <accrue/detail/small_vector.h>
#include <accrue/tensor.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace accrue {
namespace autograd {

using Variable = Tensor;
using variable_list = std::vector<Tensor>;
using tensor_list = std::vector<Tensor>;

struct Edge;
using edge_list = std::vector<Edge>;

/// Where a gradient goes: one input of a node. A default edge leads nowhere.
struct Edge {
  Edge() noexcept;
  Edge(NodePtr target, std::uint32_t input) noexcept;

  bool is_valid() const noexcept { return static_cast<bool>(function); }
  friend bool operator==(const Edge&, const Edge&) = default;

  NodePtr function;
  std::uint32_t input_nr = 0;
};

/// Runs before a node, and returns the gradients that the node is to get.
struct FunctionPreHook {
  virtual ~FunctionPreHook() = default;
  virtual variable_list operator()(const variable_list& grads) = 0;
};

/// Runs after a node, and returns the gradients that are to be passed on in place of `outputs`.
struct FunctionPostHook {
  virtual ~FunctionPostHook() = default;
  virtual variable_list operator()(const variable_list& outputs, const variable_list& inputs) = 0;
};

}  // namespace autograd

namespace detail {

class InputGrads;
struct NodeAccess;
struct NodeHooks;
struct SlotStreams;

/// What a node expects of the gradient for one of its inputs.
struct InputMetadata {
  Shape sizes;
  Stream stream;  ///< Current in the forward pass. Its device is the gradient's.
  ScalarType dtype;
  std::uint32_t site;  ///< Where the forward pass was, for a back end that reports it.
};

/// Selects the constructor for the library's own nodes.
struct Builtin {
  const char* label = nullptr;
};

struct NodeState {
  SmallVector<autograd::Edge, 2> edges;
  std::uint64_t sequence_nr = 0;
  const char* label = nullptr;  ///< The name of one of the library's own nodes.
  std::atomic<NodeHooks*> hooks = nullptr;
  std::atomic<void*> stamp = nullptr;  ///< The backward pass that `task` belongs to.
  void* task = nullptr;
  bool transposes = false;  ///< Whether all that it does is to transpose a matrix.
  bool has_name_method = false;
  bool has_stream = false;
  bool is_accumulator = false;
  // For split-invariant windows.
  bool regroups = false;    ///< It passes its gradient on, with the elements in the same order.
  bool combines = false;    ///< Its operation took several tensors, or broadcast one.
  bool reads_data = false;  ///< That took one without history, an index or a batch size.
  bool is_variant = false;  ///< It has several operands, and is older than any such window.
  SmallVector<InputMetadata, 1> inputs;
};

}  // namespace detail

namespace autograd {

/// One step of a backward pass. Its inputs are the gradients of a forward operation's results; its
/// outputs, one for each edge, are the gradients of that operation's operands.
///
/// Function is the easier way to add an operation. To write a node directly, override `apply`,
/// create it with `make_node`, and connect it with `set_next_edges` and `set_history`.
class Node : public detail::Counted {
 public:
  /// Leave the second argument out.
  explicit Node(edge_list&& next_edges = {}, bool shares_strings = ACCRUE_SHARES_STRINGS);
  virtual ~Node();

  /// Runs the node alone: no hooks, no checks of the results, and nothing is passed on.
  variable_list operator()(variable_list&& grads) { return apply(std::move(grads)); }

  std::uint32_t num_inputs() const { return static_cast<std::uint32_t>(state_.inputs.size()); }
  /// Adds an input that takes the gradient of a tensor like `result`, and returns its number.
  std::uint32_t add_input_metadata(const Tensor& result);

  std::uint32_t num_outputs() const { return static_cast<std::uint32_t>(state_.edges.size()); }
  ArrayRef<Edge> next_edges() const { return state_.edges; }
  const Edge& next_edge(std::size_t index) const { return next_edges().at(index); }
  void add_next_edge(Edge edge);
  void set_next_edges(edge_list&& edges);
  /// Whether the edge leads anywhere.
  bool should_compute_output(std::size_t index) const { return next_edge(index).is_valid(); }
  /// Whether the pass that is running this node needs that output.
  bool task_should_compute_output(std::size_t index) const;

  /// Of the nodes that are ready, the one with the highest number runs first.
  std::uint64_t sequence_nr() const { return state_.sequence_nr; }
  /// The stream that the node runs on: the one current when its first result off the CPU was made.
  std::optional<Stream> stream() const;

  /// Hooks of one kind run in the order that they were added, and die with the node.
  void add_pre_hook(std::unique_ptr<FunctionPreHook>&& hook);
  void add_pre_hook(std::function<variable_list(const variable_list& grads)> hook);
  std::uintptr_t add_post_hook(std::unique_ptr<FunctionPostHook>&& hook);
  std::uintptr_t add_post_hook(
      std::function<variable_list(const variable_list& outputs, const variable_list& inputs)> hook);
  /// Removes the hook with this key, and says whether there was one.
  bool del_post_hook(std::uintptr_t key);

  /// Frees what the node saved. A pass that does not retain the graph calls it after `apply`.
  virtual void release_variables() {}

  /// @private
  static void* operator new(std::size_t bytes) { return detail::pool_allocate(bytes); }
  /// @private
  static void operator delete(void* node, std::size_t bytes) { detail::pool_free(node, bytes); }

 protected:
  /// @private
  explicit Node(detail::Builtin builtin) noexcept;

  /// Takes one gradient per input, any of which may be undefined, and returns one per edge.
  virtual variable_list apply(variable_list&& grads) = 0;

 private:
  friend struct detail::NodeAccess;
  template <class T>
  friend class detail::Ref;

  // A leaf revives its accumulator through a plain pointer, so even the last owner counts down.
  bool drop() const noexcept { return count_.fetch_sub(1, std::memory_order_acq_rel) == 1; }
  static void destroy(Node* node) noexcept;

  /// `apply` without the vectors. The library's own nodes override this.
  virtual void run(Tensor* grads, detail::InputGrads& results);
  void describe(const std::function<void(std::string_view)>& receive) const;

  std::uint32_t runtime_;
  detail::NodeState state_;

 public:
#if ACCRUE_SHARES_STRINGS  // The library's table has it either way, so it must stay the last.
  /// The name in messages, such as "MulBackward0". By default, the class's name.
  virtual std::string name() const;
#else
  std::string name() const {
    std::string text;
    describe([&](std::string_view piece) { text = piece; });
    return text;
  }
#endif
};

inline Edge::Edge() noexcept = default;
inline Edge::Edge(NodePtr target, std::uint32_t input) noexcept
    : function(std::move(target)), input_nr(input) {}

/// Makes a node of your own class. The result converts to a NodePtr.
template <class T, class... Args>
detail::Ref<T> make_node(Args&&... args) {
  return detail::make_ref<T>(std::forward<Args>(args)...);
}

namespace impl {
/// The leaf's AccumulateGrad node, made if it has none. Null unless the leaf requires grad.
NodePtr grad_accumulator(const Tensor& leaf);
/// The same, but null if no graph is using one.
NodePtr try_get_grad_accumulator(const Tensor& leaf);
/// Where the gradient of `tensor` goes: to its `grad_fn`, to its accumulator, or nowhere.
Edge gradient_edge(const Tensor& tensor);
}  // namespace impl

/// The gradient edge of each operand, for `set_next_edges`.
template <class... Tensors>
edge_list collect_next_edges(const Tensors&... operands) {
  return {impl::gradient_edge(operands)...};
}

/// Makes `result`, which has no history yet, the next result of `node`.
void set_history(const Tensor& result, const NodePtr& node);

/// The sums of the gradients that arrive at a node: one slot for each of the node's inputs.
///
/// The first gradient moves into its slot. Later ones are added in order of arrival, in place if
/// grad mode is off and nobody else can see the slot's memory; a tensor that the caller can still
/// see is never changed. Sparse and dense gradients mix. `add` takes no lock, and does not check a
/// gradient against the node.
///
/// `producer` is the stream that made the gradient, and `consumer` the one that will use the sum.
/// Each defaults to the current stream of the gradient's device, and the CPU ignores both. `add`
/// orders its own additions, but leaves the consumer free to overlap with the producers: call
/// `wait` before the consumer reads a slot.
class InputBuffer {
 public:
  explicit InputBuffer(std::size_t size) : buffer(size) {}
  /// Starts from gradients that are ready on their devices' current streams.
  explicit InputBuffer(variable_list&& grads);
  InputBuffer(InputBuffer&&) noexcept = default;
  InputBuffer& operator=(InputBuffer&&) noexcept = default;
  ~InputBuffer() = default;

  /// Adds `grad` to slot `pos`. An undefined gradient changes nothing. `node` is the consumer, and
  /// serves only for messages.
  void add(std::size_t pos, Tensor&& grad, const std::optional<Stream>& producer = {},
           const std::optional<Stream>& consumer = {}, Node* node = nullptr);

  /// Makes `consumer` wait until every slot is ready. The host does not block.
  void wait(const std::optional<Stream>& consumer = {});

  /// Another handle to a slot. While it lives, that slot is not summed in place.
  Tensor operator[](std::size_t pos) const { return TensorList(buffer).at(pos); }
  /// Moves the slots out, without waiting.
  static variable_list variables(InputBuffer&& source);

  /// The slots. It has `size`, `[]`, `begin` and `end`.
  detail::SmallVector<Tensor, 2> buffer;

 private:
  struct DeleteStreams {
    void operator()(detail::SlotStreams* streams) const noexcept;
  };

  void add_on_device(std::size_t pos, Tensor&& grad, const std::optional<Stream>& producer,
                     const std::optional<Stream>& consumer, Node* node);

  std::unique_ptr<detail::SlotStreams, DeleteStreams> streams_;  // Null on the CPU.
};

/// The node at which a leaf's gradient ends: it adds the gradient to the leaf's `grad()`.
///
/// With no `grad()` yet, it adopts the gradient's memory if nobody else can see it and its layout
/// suits, and copies it otherwise. `grad()` then has the leaf's strides, or is row-major if the
/// leaf has gaps or overlaps. Later gradients are added in place, or out of place in grad mode so
/// that the sum is differentiable. Passes on several threads may share a leaf.
///
/// A leaf has one such node while any graph uses it: see impl::grad_accumulator.
class AccumulateGrad final : public Node {
 public:
  explicit AccumulateGrad(Tensor leaf);
  ~AccumulateGrad() override;

  /// Takes one gradient and returns nothing. Runs the leaf's post-accumulate hooks.
  variable_list apply(variable_list&& grads) override;

  const Tensor variable;

 private:
  void run(Tensor* grads, detail::InputGrads& results) override;
};

}  // namespace autograd
}  // namespace accrue
