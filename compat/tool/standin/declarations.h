// The part of PyTorch around InputBuffer, for syntax checks only. Macros choose the release that
// it imitates.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#define TORCH_VERSION "stand-in"
#define TORCH_API
#define TORCH_CHECK(condition, ...) static_cast<void>(condition)
#define TORCH_INTERNAL_ASSERT(condition, ...) static_cast<void>(condition)

namespace c10 {

using std::nullopt;
using std::optional;

/// Unrelated to std::shared_ptr, so that code that confuses the two fails as it would for real.
template <class T>
struct intrusive_ptr {
  intrusive_ptr();
  intrusive_ptr(std::nullptr_t);
  template <class U>
  intrusive_ptr(const intrusive_ptr<U>& other);
  T* get() const;
  T* operator->() const;
  T& operator*() const;
  explicit operator bool() const;
  bool operator==(const intrusive_ptr& other) const;
  bool operator!=(const intrusive_ptr& other) const;
  void reset();
};

template <class T, class... Args>
intrusive_ptr<T> make_intrusive(Args&&... args) {
  static_assert(ACCRUE_STANDIN_INTRUSIVE || sizeof(T) == 0,
                "before PyTorch 2.13, a Node is held by std::shared_ptr");
  static_cast<void>(T(std::forward<Args>(args)...));
  return {};
}

enum class DeviceType : std::int8_t { CPU, CUDA, XPU, MTIA, HPU, PrivateUse1 };
enum class ScalarType : std::int8_t { Int, Long, Half, Float, Double, Bool, BFloat16 };
inline constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;
inline constexpr ScalarType kInt = ScalarType::Int, kLong = ScalarType::Long,
                            kHalf = ScalarType::Half, kFloat = ScalarType::Float,
                            kDouble = ScalarType::Double, kBool = ScalarType::Bool,
                            kBFloat16 = ScalarType::BFloat16;
using DeviceIndex = std::int8_t;
using StreamId = std::int64_t;

struct Error : std::exception {};

struct IntArrayRef {
  IntArrayRef();
  IntArrayRef(std::int64_t size);
  IntArrayRef(std::initializer_list<std::int64_t> sizes);
  IntArrayRef(const std::vector<std::int64_t>& sizes);
  std::size_t size() const;
  std::int64_t operator[](std::size_t index) const;
};

struct Device {
  Device(DeviceType type, DeviceIndex index = -1);
  Device(const std::string& name);
  DeviceType type() const;
  DeviceIndex index() const;
  bool is_cpu() const;
  bool is_cuda() const;
  bool operator==(const Device& other) const;
  bool operator!=(const Device& other) const;
};

struct Stream {
  enum Default { DEFAULT };
  enum Unsafe { UNSAFE };
  explicit Stream(Default, Device device);
  explicit Stream(Unsafe, Device device, StreamId id);
  Device device() const;
  DeviceType device_type() const;
  DeviceIndex device_index() const;
  StreamId id() const;
  void synchronize() const;
  template <class Event>
  void wait(const Event& event) const;
  bool operator==(const Stream& other) const;
  bool operator!=(const Stream& other) const;
};

struct Event {
  Event(DeviceType type);
  Event(Event&& other) noexcept;
  Event& operator=(Event&& other) noexcept;
  void record(const Stream& stream);
  void block(const Stream& stream) const;
  bool query() const;
};

struct StreamGuard {
  explicit StreamGuard(Stream stream);
};

struct OptionalStreamGuard {
  explicit OptionalStreamGuard(optional<Stream> stream = {});
};

struct DataPtr {};

struct Storage {
  const DataPtr& data_ptr() const;
};

struct TensorOptions {
  TensorOptions();
  TensorOptions(ScalarType type);
  TensorOptions(Device device);
  TensorOptions(DeviceType type);
  TensorOptions dtype(ScalarType type) const;
  TensorOptions device(Device device) const;
  TensorOptions requires_grad(bool value) const;
  optional<Device> device_opt() const;
};

namespace impl {
struct VirtualGuardImpl {
  VirtualGuardImpl(DeviceType type);
  Stream getStream(Device device) const;
  Stream getDefaultStream(Device device) const;
  Stream getNewStream(Device device, int priority = 0) const;
  void recordDataPtrOnStream(const DataPtr& data, const Stream& stream) const;
};
}  // namespace impl

}  // namespace c10

namespace torch::autograd {
struct Node;
#if ACCRUE_STANDIN_INTRUSIVE
using StandInNodePtr = c10::intrusive_ptr<Node>;
#else
using StandInNodePtr = std::shared_ptr<Node>;
void deleteNode(Node* node);
#endif
}  // namespace torch::autograd

namespace at {

using namespace c10;

struct Tensor {
  bool defined() const;
  bool has_storage() const;
  bool is_sparse() const;
  bool is_cuda() const;
  bool requires_grad() const;
  bool equal(const Tensor& other) const;
  bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8) const;
  Device device() const;
  ScalarType scalar_type() const;
  TensorOptions options() const;
  const Storage& storage() const;
  IntArrayRef sizes() const;
  std::int64_t size(std::int64_t dim) const;
  std::int64_t dim() const;
  std::int64_t numel() const;
  void* data_ptr() const;
  template <class T>
  T* data_ptr() const;
  template <class T>
  T item() const;
  Tensor operator[](std::int64_t index) const;
  Tensor _indices() const;
  Tensor _values() const;
  Tensor clone() const;
  Tensor cpu() const;
  Tensor detach() const;
  Tensor sum() const;
  Tensor to(TensorOptions options) const;
  const Tensor& requires_grad_(bool value = true) const;
  const Tensor& grad() const;
  const torch::autograd::StandInNodePtr& grad_fn() const;
  void backward(const Tensor& gradient = {}) const;
};

Tensor empty(IntArrayRef sizes, TensorOptions options = {});
Tensor zeros(IntArrayRef sizes, TensorOptions options = {});
Tensor ones(IntArrayRef sizes, TensorOptions options = {});
Tensor rand(IntArrayRef sizes, TensorOptions options = {});
Tensor randn(IntArrayRef sizes, TensorOptions options = {});
Tensor full(IntArrayRef sizes, double value, TensorOptions options = {});
Tensor zeros_like(const Tensor& tensor);
Tensor ones_like(const Tensor& tensor);
template <class T>
Tensor tensor(std::initializer_list<T> values, TensorOptions options = {});
bool equal(const Tensor& a, const Tensor& b);
bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8);
TensorOptions requires_grad(bool value = true);
TensorOptions dtype(ScalarType type);
TensorOptions device(Device device);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

#define ACCRUE_STANDIN_OPERATOR(op)                     \
  Tensor operator op(const Tensor& a, const Tensor& b); \
  Tensor operator op(const Tensor& a, double b);        \
  Tensor operator op(double a, const Tensor& b)
ACCRUE_STANDIN_OPERATOR(+);
ACCRUE_STANDIN_OPERATOR(-);
ACCRUE_STANDIN_OPERATOR(*);
ACCRUE_STANDIN_OPERATOR(/);

struct NoGradGuard {
  NoGradGuard();
};

}  // namespace at

namespace torch {

using namespace at;

namespace autograd {

using Variable = at::Tensor;
using variable_list = std::vector<Variable>;

struct Edge {
  Edge();
  Edge(StandInNodePtr function, std::uint32_t input_nr);
  bool is_valid() const;
  StandInNodePtr function;
  std::uint32_t input_nr;
};
using edge_list = std::vector<Edge>;

struct Node {
  explicit Node(edge_list&& next_edges = {});
  Node(const Node&) = delete;
  virtual ~Node();
  variable_list operator()(variable_list&& inputs);
  std::uint32_t add_input_metadata(const at::Tensor& tensor);
  std::uint32_t num_inputs() const;
  std::uint32_t num_outputs() const;
  const Edge& next_edge(std::size_t index) const;
  const edge_list& next_edges() const;
  std::optional<c10::Stream> stream();
  virtual std::string name() const;

 protected:
  virtual variable_list apply(variable_list&& inputs) = 0;
};

struct InputBuffer {
  explicit InputBuffer(std::size_t size);
  explicit InputBuffer(variable_list&& inputs);
  InputBuffer(InputBuffer&& other) noexcept;
  InputBuffer& operator=(InputBuffer&& other) noexcept;

#if ACCRUE_STANDIN_ARGUMENTS == 3
  void add(std::size_t pos, Variable&& var, const std::optional<c10::Stream>& producer);
#elif ACCRUE_STANDIN_ARGUMENTS == 4
  void add(std::size_t pos, Variable&& var, const std::optional<c10::Stream>& producer,
           const std::optional<c10::Stream>& consumer);
#else
  void add(std::size_t pos, Variable&& var, const std::optional<c10::Stream>& producer,
           const std::optional<c10::Stream>& consumer, Node* fn);
#endif
  Variable operator[](std::size_t pos);

  std::vector<Variable> buffer;
#if ACCRUE_STANDIN_NEW_STREAMS
  std::vector<std::optional<c10::Stream>> opt_accum_streams;
  std::vector<std::optional<c10::Event>> ready_events;
  std::vector<std::optional<c10::Stream>> ready_streams;
#endif
#if ACCRUE_STANDIN_INTRUSIVE
  std::optional<c10::Stream> opt_overridden_consumer_stream;
#endif
};

}  // namespace autograd
}  // namespace torch
