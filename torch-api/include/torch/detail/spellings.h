// The namespaces c10, at and torch. Each contains all of accrue's names, and those below.
#pragma once

#include <accrue/cuda.h>
#include <accrue/detail/saved_data.h>
#include <accrue/ops.h>

#include <cstdint>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <vector>

namespace caffe2 {
using TypeMeta = accrue::ScalarType;
}

// The type of Optimizer::state().
namespace ska {
template <class Key, class Value>
using flat_hash_map = std::unordered_map<Key, Value>;
}

namespace accrue::detail {

inline Generator createCPUGenerator(std::uint64_t seed = 0) { return Generator(seed); }

template <class T>
struct IntegerRange {
  struct Iterator {
    T operator*() const { return value; }
    Iterator& operator++() {
      ++value;
      return *this;
    }
    bool operator==(const Iterator&) const = default;

    T value;
  };

  Iterator begin() const { return {first}; }
  Iterator end() const { return {last < first ? first : last}; }

  T first;
  T last;
};

// These settings do nothing: accrue is always deterministic, and never autotunes.
struct Context {
  void setBenchmarkCuDNN(bool /*allowed*/) {}
  void setDeterministicCuDNN(bool /*required*/) {}
  void setDeterministicAlgorithms(bool /*required*/, bool /*warn_only*/) {}
};

}  // namespace accrue::detail

namespace accrue::autograd {

using accrue::InferenceMode;

/// Returns a new leaf that shares the memory of `data`.
inline Tensor make_variable(const Tensor& data, bool requires_grad = false) {
  return data.detach().requires_grad_(requires_grad);
}

}  // namespace accrue::autograd

namespace c10 {

using namespace accrue;

using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;
using std::string_view;

using DeviceIndex = std::int8_t;
using IValue = accrue::detail::SavedValue;
/// For the list forms of `index` and `index_put`.
template <class T>
using List = std::vector<T>;

constexpr ScalarType kU8 = kUInt8;
constexpr ScalarType kI8 = kInt8;
constexpr ScalarType kI32 = kInt32;
constexpr ScalarType kI64 = kInt64;
constexpr ScalarType kF16 = kFloat16;
constexpr ScalarType kF32 = kFloat32;
constexpr ScalarType kF64 = kFloat64;

inline ScalarType typeMetaToScalarType(caffe2::TypeMeta type) { return type; }
inline caffe2::TypeMeta scalarTypeToTypeMeta(ScalarType type) { return type; }

inline accrue::detail::Context& globalContext() {
  static accrue::detail::Context context;
  return context;
}
inline bool hasCUDA() { return cuda::is_available(); }
inline std::size_t getNumGPUs() { return static_cast<std::size_t>(cuda::device_count()); }

/// Concatenates the arguments, each as `operator<<` prints it.
template <class... Parts>
std::string str(const Parts&... parts) {
  std::ostringstream text;
  ((text << parts), ...);
  return text.str();
}

/// The integers from `first`, or 0, up to but not including `last`, for a range-based for loop.
template <class T>
accrue::detail::IntegerRange<T> irange(std::type_identity_t<T> first, T last) {
  return {first, last};
}
template <class T>
accrue::detail::IntegerRange<T> irange(T last) {
  return {0, last};
}

}  // namespace c10

// In both namespaces, `trace` hides accrue's namespace of that name.

namespace torch {

using namespace c10;

inline Tensor trace(const Tensor& matrix) { return matrix.trace(); }

}  // namespace torch

namespace at {

using namespace c10;
using torch::trace;

/// Unlike torch::tensor, this always returns a 1-D tensor, whose dtype defaults to that of `T`.
template <class T>
Tensor tensor(ArrayRef<T> values, TensorOptions options = {}) {
  return accrue::tensor(values, options.has_dtype() ? options : options.dtype<T>());
}
template <class T>
Tensor tensor(const std::vector<T>& values, TensorOptions options = {}) {
  return at::tensor(ArrayRef<T>(values), options);
}
template <class T>
Tensor tensor(std::initializer_list<T> values, TensorOptions options = {}) {
  return at::tensor(ArrayRef<T>(values), options);
}
template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
Tensor tensor(T value, TensorOptions options = {}) {
  return at::tensor(ArrayRef<T>(value), options);
}

}  // namespace at
