// The contract between the runtime and every set of kernels.
//
// All kernels share one signature, and a Call lists the memory that it writes and reads. A back end
// can therefore queue, copy or check a call without knowing what the operation does.
//
// The caller has checked shapes and types. A kernel checks only what depends on data (indices), and
// does so before its first write. It knows no Tensor, graph, allocator or current stream, never
// throws, and gives the same bits at any thread count and any alignment of its operands.
#pragma once

#include <accrue/dtype.h>

#include <array>
#include <cstdint>
#include <span>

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

/// A number passed by value. Each operation says which member it reads.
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
};

// In the notes below, `out` and `in` are Call::writes and Call::reads, and `p` is Call::params,
// whose `real` member is meant unless `.integer` is written. "Wide" arithmetic is f64 for f64 data
// and f32 for the other floating types: half-precision results are rounded once, when stored.
enum class Op : std::uint8_t {
  // Maps. out[0] = f(in...), for any layouts and types. Inputs may be constants, and broadcast to
  // out[0], which does not overlap itself. An input is either the very elements of out[0] or
  // disjoint from it. Inputs convert to Call::compute, and the result to out[0]'s type as a C++
  // cast would (to bool: nonzero; to an integer from a float out of range: unspecified but
  // defined). Integers wrap. NaN propagates. Those marked * also compute in kInt64.
  Copy,          // * in[0]. Exact between equal types, whatever `compute` is.
  Add,           // * in[0] + p[0] * in[1]; p[0].integer when computing in kInt64
  Mul,           // *
  Div,           //
  Pow,           // * as std::pow; integer results of negative powers truncate
  Maximum,       // *
  Minimum,       // *
  Neg,           // *
  Abs,           // *
  Sign,          // * -1, 0 or 1; 0 for NaN
  Exp,           //
  Log,           //
  Sqrt,          //
  Sin,           //
  Cos,           //
  Erf,           //
  Tanh,          //
  Sigmoid,       //
  Relu,          // *
  Gelu,          //
  GeluTanh,      //   the tanh approximation
  TanhGrad,      //   in: gradient, result
  SigmoidGrad,   //   in: gradient, result
  ReluGrad,      //   in: gradient, result; 0 where result <= 0, even if the gradient is not finite
  GeluGrad,      //   in: gradient, input
  GeluTanhGrad,  //   in: gradient, input
  Equal,         // * 1 or 0, as are the next four
  NotEqual,      // *
  Less,          // *
  LessEqual,     // *
  IsFinite,      // *
  Where,         // * in[0] != 0 ? in[1] : in[2]

  // Generators. out[0] is contiguous. Random element i depends only on the seed p[0].integer and on
  // the Philox4x32-10 counter (call number p[1].integer, position i).
  Arange,       // p[0] + i * p[1], in Call::compute: kFloat64, or kInt64 with `.integer`
  Uniform,      // [0, 1), also after rounding to the output type
  Normal,       // mean 0, variance 1
  RandomInt,    // [p[2].integer, p[3].integer), into any type
  DropoutMask,  // 0 with probability p[2], otherwise 1 / (1 - p[2])
  Permutation,  // of 0 .. count - 1, into any type

  // Reductions of in[0], of any layout and type, in Call::compute. Outputs have any layout and
  // type and in[0]'s rank, with size 1 on each reduced dimension. Error grows slowly with length.
  Sum,   // out[0] = (p[1].integer ? out[0] : 0) + sum / p[0]; in kInt64, p[0] is not read
  Norm,  // the square root of the sum of squares
  Max,   // out[0] the value and out[1] (kInt64) its first row-major position among the reduced
         // dimensions, which are not empty; either may be absent; NaN is the greatest
  All,
  Any,

  // Row operations, on contiguous operands of one floating type whose last dimension is the row.
  // Statistics are in the wide type.
  Softmax,         // p[0].integer: a row that is all -inf gives zeros, not NaN
  LogSoftmax,      //
  SoftmaxGrad,     // in: gradient, result
  LogSoftmaxGrad,  // in: gradient, result
  LayerNorm,       // out: y, mean, 1/deviation; in: x, weight?, bias?; p[0] epsilon
  LayerNormGrad,   // out: dx?, dweight?, dbias?; in: gradient, x, mean, 1/deviation, weight?

  // Indexing, on any layouts and one type. `index` is 1-D kInt64. Where p[1].integer is nonzero,
  // entries equal to p[0].integer are skipped: they read zeros and write nothing. Any other entry
  // out of range gives Status::BadIndex.
  Gather,      // out[0][o, i, k] = in[0][o, index[i], k]; in[1] is the index
  ScatterAdd,  // out[0][o, index[i], k] += in[0][o, i, k]; in[1] is the index. Other rows are not
               // touched. Floating types only, which may differ; repeats of one index are summed
               // in order, in out[0]'s wide type, and rounded once.
  Pick,        // out[0][i] = in[0][i, index[i]]; in[1] is the index
  Place,       // out[0][i, j] = j == index[i] ? in[0][i] : 0; in[1] is the index
  Unique,      // all contiguous kInt64; out: the sorted distinct values of in[0] (room for all),
               // each input's position among them, how many there are

  // out[0] = p[0] * in[0] @ in[1] + (p[1].integer ? out[0] : 0) + in[2]?. Matrices have any strides
  // and rank 2, or all rank 3 for a batch. in[2] is a 1-D bias for each row. Inputs have one
  // floating type, which out[0] shares, except that half-precision inputs may give kFloat32.
  // Arithmetic is wide. Without p[1], out[0] is never read. It overlaps no input, nor itself.
  Gemm,

  // Lists of n floating tensors, in one launch. Tensors at one position have equal sizes and any
  // layouts; types may vary along the list, and tensors may be empty. Written tensors do not
  // overlap each other. Arithmetic is in the wide type of the written tensor.
  Accumulate,     // out[i] += p[0] * in[i], in any pair of types. out[n]?, one kBool, is set if a
                  // stored sum is not finite, and is otherwise left alone. writes.size() is n + 1.
  Scale,          // out[i] *= in[0], a constant or one floating element
  ListNorm,       // out[0], one element = the p[0]-norm (p[0] > 0, may be infinite) of all of `in`
                  // together; partial sums are combined in f64
  NonFinite,      // out[0], one kBool = whether any element of `in` is NaN or infinite
  KahanAdd,       // out[0] += in[0], where out[1] carries what was lost; all have one type
  StochasticAdd,  // out[0] += in[0] in half precision, rounding to either neighbour with a
                  // chance that falls with its distance; p[0] and p[1] are as for the generators
  Sgd,            // out: n parameters, n momentum buffers?; in: n gradients; p: see SgdParam
  Adam,           // out: n parameters, n first moments, n second moments, n maxima of the second?;
                  // in: n gradients; p: see AdamParam. Gradient and state types may differ from the
                  // parameter's. In both optimizers, optional state is listed as absent operands.

  Count,
};

/// Positions in Call::params. Nesterov, FirstStep, Step and DecoupledDecay are integers.
struct SgdParam {
  enum { Rate, Momentum, Dampening, WeightDecay, Nesterov, FirstStep };
};
struct AdamParam {
  enum { Rate, Beta1, Beta2, Epsilon, WeightDecay, Step, DecoupledDecay };  // Step counts from 1
};

struct Call {
  std::span<const Operand> writes;  ///< May also be read.
  std::span<const Operand> reads;
  std::span<const Value> params;  ///< Every one that the operation's note names.
  ScalarType compute = kFloat32;  ///< kFloat32, kFloat64 or kInt64, for operations that name it.
};

struct Status {
  enum Code : std::int64_t { Ok, BadIndex, OutOfMemory, Unsupported };
  Code code = Ok;
  std::int64_t value = 0;  ///< The index, or the bytes of scratch memory that were refused.
};

using Kernel = Status (*)(const Call&) noexcept;

/// One position of Op::Accumulate, where both tensors are contiguous.
struct FlatSum {
  void* sum;
  const void* term;
  std::int64_t count;
  ScalarType sum_type;
  ScalarType term_type;
};

/// Op::Accumulate on the CPU without a Call, to build which takes as long as adding a small tensor.
struct FlatAdders {
  using One = void (*)(void* sum, const void* term, std::int64_t count, double scale) noexcept;

  One one(ScalarType sum, ScalarType term) const {
    return by_types[floating_index(sum)][floating_index(term)];
  }

  std::array<std::array<One, kFloatingTypes>, kFloatingTypes> by_types;
  void (*list)(std::span<const FlatSum> sums, double scale) noexcept;
};

struct Table {
  std::array<Kernel, static_cast<std::size_t>(Op::Count)> kernels{};
  FlatAdders flat{};

  Kernel& operator[](Op op) { return kernels[static_cast<std::size_t>(op)]; }
  Kernel operator[](Op op) const { return kernels[static_cast<std::size_t>(op)]; }
};

}  // namespace accrue::detail::kernel
