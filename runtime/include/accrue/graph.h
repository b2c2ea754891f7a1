// The autograd graph, and the two classes that sum gradients in it: InputBuffer and AccumulateGrad.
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

/// Where a gradient goes: input `input_nr` of the node `function`. A default-constructed edge is
/// not valid, and stands for an operand that needs no gradient.
struct Edge {
  Edge() noexcept;
  Edge(NodePtr target, std::uint32_t input) noexcept;

  bool is_valid() const noexcept { return static_cast<bool>(function); }
  friend bool operator==(const Edge&, const Edge&) = default;

  NodePtr function;
  std::uint32_t input_nr = 0;
};

/// A hook that runs before a node. It gets the node's incoming gradients, and returns those that
/// the node should use.
struct FunctionPreHook {
  virtual ~FunctionPreHook() = default;
  virtual variable_list operator()(const variable_list& grads) = 0;
};

/// A hook that runs after a node. It gets the gradients that the node computed (`outputs`) and
/// received (`inputs`), and returns those to pass on in place of `outputs`.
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
  Stream stream;  ///< Was current in the forward pass. Its device is the gradient's.
  ScalarType dtype;
  std::uint32_t site;  ///< The forward call's place in the program, for the race checker.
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
  bool transposes = false;  ///< Whether the node only transposes a matrix.
  bool has_name_method = false;
  bool has_stream = false;
  bool is_accumulator = false;
  // For split-invariant windows.
  bool regroups = false;  ///< The node passes its gradient on with the elements in the same order.
  bool combines = false;  ///< The forward operation took several tensors, or broadcast one.
  /// The forward operation took an operand without history, an index or a batch size.
  bool reads_data = false;
  /// The forward operation had several operands, and ran while no split-invariant Accumulator
  /// existed.
  bool is_variant = false;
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
  /// Leave `shares_strings` at its default, which tells the library your `std::string` ABI.
  explicit Node(edge_list&& next_edges = {}, bool shares_strings = ACCRUE_SHARES_STRINGS);
  virtual ~Node();

  /// Calls `apply` directly: no hooks run, the results are not checked, and no edge is followed.
  variable_list operator()(variable_list&& grads) { return apply(std::move(grads)); }

  std::uint32_t num_inputs() const { return static_cast<std::uint32_t>(state_.inputs.size()); }
  /// Adds an input for the gradient of `result`, a forward result, and returns the input's index.
  std::uint32_t add_input_metadata(const Tensor& result);

  std::uint32_t num_outputs() const { return static_cast<std::uint32_t>(state_.edges.size()); }
  ArrayRef<Edge> next_edges() const { return state_.edges; }
  const Edge& next_edge(std::size_t index) const { return next_edges().at(index); }
  void add_next_edge(Edge edge);
  void set_next_edges(edge_list&& edges);
  /// Whether edge `index` is valid, which means that its operand requires grad.
  bool should_compute_output(std::size_t index) const { return next_edge(index).is_valid(); }
  /// Whether the running backward pass needs output `index`. One that was given `inputs` may not.
  bool task_should_compute_output(std::size_t index) const;

  /// Among the nodes that are ready, the one with the highest sequence number runs first.
  std::uint64_t sequence_nr() const { return state_.sequence_nr; }
  /// The stream that the node runs on: the one that was current when the forward pass made its
  /// first result on a device. Empty if all its results are on the CPU.
  std::optional<Stream> stream() const;

  /// Hooks of one kind run in the order in which they were added, and are destroyed with the node.
  /// `add_post_hook` returns a key for `del_post_hook`.
  void add_pre_hook(std::unique_ptr<FunctionPreHook>&& hook);
  void add_pre_hook(std::function<variable_list(const variable_list& grads)> hook);
  std::uintptr_t add_post_hook(std::unique_ptr<FunctionPostHook>&& hook);
  std::uintptr_t add_post_hook(
      std::function<variable_list(const variable_list& outputs, const variable_list& inputs)> hook);
  /// Removes the post-hook with this key, and returns whether there was one.
  bool del_post_hook(std::uintptr_t key);

  /// Override it to free saved tensors. Backward calls it after `apply` unless it retains the
  /// graph.
  virtual void release_variables() {}

  /// @private
  static void* operator new(std::size_t bytes) { return detail::pool_allocate(bytes); }
  /// @private
  static void operator delete(void* node, std::size_t bytes) { detail::pool_free(node, bytes); }

 protected:
  /// @private
  explicit Node(detail::Builtin builtin) noexcept;

  /// Computes the node's gradients. It gets one gradient for each input, any of which may be
  /// undefined, and must return one for each edge.
  virtual variable_list apply(variable_list&& grads) = 0;

 private:
  friend struct detail::NodeAccess;
  template <class T>
  friend class detail::Ref;

  // A leaf keeps a plain pointer to its AccumulateGrad node and may take a new reference through it
  // at any time. So even a sole owner must decrement atomically.
  bool drop() const noexcept { return count_.fetch_sub(1, std::memory_order_acq_rel) == 1; }
  static void destroy(Node* node) noexcept;

  /// `apply` without the vectors. The library's own nodes override this.
  virtual void run(Tensor* grads, detail::InputGrads& results);
  void describe(const std::function<void(std::string_view)>& receive) const;

  std::uint32_t runtime_;
  detail::NodeState state_;

 public:
#if ACCRUE_SHARES_STRINGS  // The library's vtable always has this entry, so it must stay the last.
  /// The node's name in messages, such as "MulBackward0". By default it is the class's name.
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
/// Returns the leaf's AccumulateGrad node, and creates it if there is none. Null unless `leaf` is a
/// leaf that requires grad.
NodePtr grad_accumulator(const Tensor& leaf);
/// Like `grad_accumulator`, but never creates the node: null if no graph is using one.
NodePtr try_get_grad_accumulator(const Tensor& leaf);
/// The edge along which the gradient of `tensor` goes: to its `grad_fn`, or for a leaf to its
/// AccumulateGrad node. The edge is not valid if the tensor does not require grad.
Edge gradient_edge(const Tensor& tensor);
}  // namespace impl

/// The gradient edge of each operand, for `set_next_edges`.
template <class... Tensors>
edge_list collect_next_edges(const Tensors&... operands) {
  return {impl::gradient_edge(operands)...};
}

/// Makes `node` the `grad_fn` of `result`, and adds an input to `node` for its gradient. Throws
/// Error unless `result` has a floating dtype and does not yet require grad.
void set_history(const Tensor& result, const NodePtr& node);

/// Sums the gradients that arrive at a node, in one slot for each of the node's inputs.
///
/// The first gradient is moved into its slot, and later ones are added in order of arrival. The
/// addition is in place only if grad mode is off and no other tensor shares the slot's memory, so a
/// tensor that the caller still holds is never changed. Sparse and dense gradients may be mixed.
/// `add` is not thread-safe, and does not check a gradient's shape or dtype against the node.
///
/// `producer` is the stream that computed the gradient, and `consumer` is the stream that will use
/// the sum. Each defaults to the current stream of the gradient's device, and both are ignored on
/// the CPU. `add` makes each addition wait for its operands, but need not make the consumer wait,
/// so that the consumer can overlap with the producers. Call `wait` before the consumer reads a
/// slot.
class InputBuffer {
 public:
  explicit InputBuffer(std::size_t size) : buffer(size) {}
  /// Makes one slot for each gradient. Each must be ready on the current stream of its device.
  explicit InputBuffer(variable_list&& grads);
  InputBuffer(InputBuffer&&) noexcept = default;
  InputBuffer& operator=(InputBuffer&&) noexcept = default;
  ~InputBuffer() = default;

  /// Adds `grad` to slot `pos`. An undefined gradient is ignored. `node` is the node that the
  /// buffer belongs to, and is used only in warnings and traces. Throws Error if `pos` is out of
  /// range.
  void add(std::size_t pos, Tensor&& grad, const std::optional<Stream>& producer = {},
           const std::optional<Stream>& consumer = {}, Node* node = nullptr);

  /// Makes the stream `consumer` wait until every slot's sum is ready. The host does not block.
  void wait(const std::optional<Stream>& consumer = {});

  /// Returns slot `pos`, without a copy or a wait. While you hold the result, `add` does not sum
  /// into that slot in place.
  Tensor operator[](std::size_t pos) const { return TensorList(buffer).at(pos); }
  /// Moves the sums out of `source`. It makes no stream wait, so call `wait` first.
  static variable_list variables(InputBuffer&& source);

  /// The slots, in a container that has `size`, `[]`, `begin` and `end`.
  detail::SmallVector<Tensor, 2> buffer;

 private:
  struct DeleteStreams {
    void operator()(detail::SlotStreams* streams) const noexcept;
  };

  void add_on_device(std::size_t pos, Tensor&& grad, const std::optional<Stream>& producer,
                     const std::optional<Stream>& consumer, Node* node);

  std::unique_ptr<detail::SlotStreams, DeleteStreams> streams_;  // Null on the CPU.
};

/// The graph's node for a leaf. It adds the incoming gradient to the leaf's `grad()`.
///
/// If `grad()` is undefined, the gradient becomes `grad()`. It is copied if another tensor shares
/// its memory, if the leaf has a gradient buffer, or if its dtype or layout differs from what
/// `grad()` needs: the leaf's strides, or row-major if the leaf's elements have gaps or overlap.
/// Later gradients are added in place. Under `create_graph` every step makes a new tensor, so that
/// the sum is differentiable. Backward passes on several threads may accumulate into the same leaf.
///
/// A leaf has one such node, which exists while any graph uses it: see `impl::grad_accumulator`.
class AccumulateGrad final : public Node {
 public:
  explicit AccumulateGrad(Tensor leaf);
  ~AccumulateGrad() override;

  /// Adds `grads[0]` to `variable.grad()`, runs the leaf's post-accumulate hooks, and returns an
  /// empty list.
  variable_list apply(variable_list&& grads) override;

  const Tensor variable;

 private:
  void run(Tensor* grads, detail::InputGrads& results) override;
};

}  // namespace autograd
}  // namespace accrue
