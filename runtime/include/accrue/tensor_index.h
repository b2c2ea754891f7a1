// What Tensor::index and Tensor::index_put_ take: `x.index({"...", Slice(1, None), 0})` is Python's
// `x[..., 1:, 0]`.
#pragma once

#include <accrue/tensor.h>

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace accrue::indexing {

/// The values that a Slice stores for an omitted start or stop.
constexpr std::int64_t INDEX_MIN = -(std::int64_t{1} << 62);
constexpr std::int64_t INDEX_MAX = -(INDEX_MIN + 1);

/// As an index, adds a dimension of size 1. As an argument of Slice, leaves that argument out.
constexpr std::nullopt_t None = std::nullopt;

struct EllipsisIndexType {};
/// Stands for all the dimensions that the other indices do not cover. The string "..." does too.
constexpr EllipsisIndexType Ellipsis;

/// Python's `start:stop:step`. Negative positions count from the end. Indexing needs a positive
/// step.
class Slice {
 public:
  Slice(std::optional<std::int64_t> start_index = None,
        std::optional<std::int64_t> stop_index = None,
        std::optional<std::int64_t> step_index = None);

  std::int64_t start() const { return start_; }
  std::int64_t stop() const { return stop_; }
  std::int64_t step() const { return step_; }

 private:
  std::int64_t step_, start_, stop_;
};

/// One entry of an index list.
class TensorIndex {
 public:
  TensorIndex(std::nullopt_t /*none*/) : kind_(Kind::NewAxis) {}
  TensorIndex(EllipsisIndexType /*ellipsis*/) : kind_(Kind::Rest) {}
  /// `text` must be "...".
  TensorIndex(const char* text);
  /// Selects one position, and drops its dimension.
  TensorIndex(std::int64_t position) : kind_(Kind::Integer), integer_(position) {}
  /// Any other integer type. A bool instead adds a dimension, of size 1 if true and 0 if false.
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  TensorIndex(T value)
      : kind_(std::is_same_v<T, bool> ? Kind::Boolean : Kind::Integer),
        integer_(static_cast<std::int64_t>(value)) {}
  TensorIndex(Slice range) : kind_(Kind::Range), slice_(range) {}
  /// An integer tensor of positions in one dimension, or a bool mask, which covers as many
  /// dimensions as it has.
  TensorIndex(Tensor positions) : kind_(Kind::Positions), tensor_(std::move(positions)) {}

  bool is_none() const { return kind_ == Kind::NewAxis; }
  bool is_ellipsis() const { return kind_ == Kind::Rest; }
  bool is_integer() const { return kind_ == Kind::Integer; }
  bool is_boolean() const { return kind_ == Kind::Boolean; }
  bool is_slice() const { return kind_ == Kind::Range; }
  bool is_tensor() const { return kind_ == Kind::Positions; }

  std::int64_t integer() const { return integer_; }
  bool boolean() const { return integer_ != 0; }
  const Slice& slice() const { return slice_; }
  const Tensor& tensor() const { return tensor_; }

 private:
  enum class Kind : std::uint8_t { NewAxis, Rest, Integer, Boolean, Range, Positions };

  Kind kind_;
  std::int64_t integer_ = 0;
  Slice slice_;
  Tensor tensor_;
};

std::ostream& operator<<(std::ostream& out, const Slice& slice);
std::ostream& operator<<(std::ostream& out, const TensorIndex& index);
std::ostream& operator<<(std::ostream& out, const std::vector<TensorIndex>& indices);

}  // namespace accrue::indexing
