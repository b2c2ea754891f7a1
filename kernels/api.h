// What every call from the runtime to a kernel has in common.
//
// All kernels share one signature, and a Call lists the memory that it writes and reads. A back end
// can therefore queue, copy or check a call without knowing what the operation does.
//
// The caller has checked shapes and types. A kernel checks only what depends on data (indices), and
// does so before its first write. It knows no Tensor, graph, allocator or current stream, never
// throws, and gives the same bits at any thread count and any alignment of its operands.
//
// op.h lists the operations, and the headers in families/ have their contracts. There, `out` and
// `in` are Call::writes and Call::reads, and "?" marks an operand that may be absent. "Wide"
// arithmetic is that of compute_type(): half-precision results are rounded once, when stored.
#pragma once

#include <accrue/dtype.h>

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace accrue::detail::kernel {

inline constexpr int kMaxRank = 16;

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// The type in which kernels do arithmetic on `type`.
constexpr ScalarType compute_type(ScalarType type) {
  return type == kFloat64 ? kFloat64 : isFloatingType(type) ? kFloat32 : kInt64;
}

inline constexpr int kFloatingTypes = 4;

/// From 0, for kFloat16, kBFloat16, kFloat32 and kFloat64.
constexpr int floating_index(ScalarType type) {
  return static_cast<int>(type) - static_cast<int>(kFloat16);
}

/// The number in a constant operand.
union Value {
  double real;
  std::int64_t integer;
};

/// Strided memory, a constant, or nothing. Strides count elements and are never negative; on a
/// dimension of size 1 they may be anything. Data is aligned to its element size only.
struct Operand {
  enum class Kind : std::uint8_t {
    Absent,      ///< An optional operand that was left out.
    Constant,    ///< `value`: `real` if dtype is kFloat64, `integer` if kInt64. Rank 0, count 1.
    Contiguous,  ///< Row-major without gaps.
    Strided,     ///< Any other layout.
  };

  union {
    void* data = nullptr;
    Value value;
  };
  const std::int64_t* sizes = nullptr;
  const std::int64_t* strides = nullptr;
  std::int64_t count = 0;  ///< The product of the sizes. May be 0, and data then null.
  std::int32_t rank = 0;
  ScalarType dtype = kFloat32;
  Kind kind = Kind::Absent;
  const void* owner = nullptr;  ///< The runtime's own note of whose memory this is.

  bool present() const { return kind != Kind::Absent; }
  bool in_memory() const { return kind >= Kind::Contiguous; }
  /// The value of a constant.
  template <class T>
  T constant() const {
    return dtype == kInt64 ? static_cast<T>(value.integer) : static_cast<T>(value.real);
  }
};

inline Operand constant_operand(double value) {
  Operand result{.count = 1, .dtype = kFloat64, .kind = Operand::Kind::Constant};
  result.value = {.real = value};
  return result;
}

/// Listed in op.h.
enum class Op : std::uint8_t;

/// A copy of an operation's struct of parameters, which only its caller and its kernels can name.
class Params {
 public:
  Params() {}  // "= default" would clear the bytes at every launch.

  template <class Struct>
  requires std::is_aggregate_v<Struct> Params(const Struct& values) : size_(sizeof(Struct)) {
    static_assert(std::is_trivially_copyable_v<Struct> && sizeof(Struct) <= sizeof(bytes_));
    std::memcpy(bytes_, &values, sizeof(Struct));
  }

  template <class Struct>
  Struct as() const {
    assert(size_ == sizeof(Struct) && "the call was made with another operation's parameters");
    Struct values;
    std::memcpy(static_cast<void*>(&values), bytes_, sizeof(Struct));
    return values;
  }

 private:
  [[maybe_unused]] std::size_t size_ = 0;
  std::byte bytes_[64];
};

struct Call {
  std::span<const Operand> writes;  ///< May also be read.
  std::span<const Operand> reads;
  Params params;
  ScalarType compute = kFloat32;  ///< kFloat32, kFloat64 or kInt64, for operations that name it.
};

struct Status {
  enum Code : std::int64_t { Ok, BadIndex, OutOfMemory, Unsupported };
  Code code = Ok;
  std::int64_t value = 0;  ///< The index, or the bytes of scratch memory that were refused.
};

}  // namespace accrue::detail::kernel
