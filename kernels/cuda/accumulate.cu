// sum += scale * term, at the speed of memory, for one tensor or hundreds in a launch.
#include <utility>

#include "kernels/cuda/elements.cuh"
#include "kernels/families/lists.h"

namespace accrue::detail::kernel::cuda {
namespace {

/// Each thread has this many packs in flight.
constexpr int kPacksPerThread = 2;
constexpr int kListCapacity = kParameterBytes > 4096 ? 384 : 128;

template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
constexpr int kPerVector = sizeof(uint4) / sizeof(T);

/// As many elements as one vector of the narrower type.
template <class Sum, class Term>
constexpr int kPerPack = std::max(kPerVector<Sum>, kPerVector<Term>);

/// A tensor is packs between two short edges. The packs start where the sums are aligned.
struct Job {
  void* sums;
  const void* terms;
  std::int64_t count;
};

template <int kCapacity>
struct Jobs {
  Job jobs[kCapacity];
  unsigned first_blocks[kCapacity];
  int size;
};

/// The 16 bytes at `address`, which is even. If it is not aligned, they are cut from the two
/// vectors around it, so 16 bytes on each side must be readable.
ACCRUE_FN uint4 load_vector(const void* address) {
  const auto shift = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(address) % 16);
  const auto* aligned = reinterpret_cast<const uint4*>(static_cast<const char*>(address) - shift);
  __builtin_assume(__isGlobal(aligned));
  uint4 low = aligned[0];
  if (shift == 0) return low;
  uint4 high = aligned[1];
  if (shift & 8) low = {low.z, low.w, high.x, high.y}, high = {high.z, high.w};
  if (shift & 4) low = {low.y, low.z, low.w, high.x}, high = {high.y};
  const unsigned bits = shift % 4 * 8;
  return {__funnelshift_r(low.x, low.y, bits), __funnelshift_r(low.y, low.z, bits),
          __funnelshift_r(low.z, low.w, bits), __funnelshift_r(low.w, high.x, bits)};
}

template <class T, int kCount>
union Pack {
  static constexpr int kVectors = kCount / kPerVector<T>;

  ACCRUE_FN Pack() {}

  uint4 vectors[kVectors];
  T elements[kCount];
};

// Left to choose, ptxas spills where only one side is float64, to fit more blocks on a
// multiprocessor. 0 leaves it the choice.
template <class Sum, class Term, int kCapacity>
__global__ void __launch_bounds__(kThreads, (sizeof(Sum) == 8) != (sizeof(Term) == 8) ? 3 : 0)
    accumulate_kernel(const __grid_constant__ Jobs<kCapacity> list, Wide<Sum> scale,
                      bool* non_finite) {
  constexpr int kPack = kPerPack<Sum, Term>;
  using Sums = Pack<Sum, kPack>;
  using Terms = Pack<Term, kPack>;
  const auto which = kCapacity == 1 ? 0 : last_at_most(list.first_blocks, list.size, blockIdx.x);
  const Job job = list.jobs[which];
  const unsigned block = blockIdx.x - list.first_blocks[which];
  auto* const sums = static_cast<Sum*>(job.sums);
  const auto* const terms = static_cast<const Term*>(job.terms);
  __builtin_assume(__isGlobal(sums) && __isGlobal(terms));

  bool finite = true;
  const auto add = [&](Sum& sum, Term term) {
    sum = Sum(fma(scale, Wide<Sum>(term), Wide<Sum>(sum)));
    finite &= isfinite(Wide<Sum>(sum));
  };

  const int to_aligned = -reinterpret_cast<std::uintptr_t>(sums) % 16 / sizeof(Sum);
  const int margin = reinterpret_cast<std::uintptr_t>(terms + to_aligned) % 16 == 0 ? 0 : kPack;
  const std::int64_t head = min(job.count, std::int64_t{to_aligned + margin});
  const std::int64_t packs = max(job.count - head - margin, std::int64_t{0}) / kPack;
  const std::int64_t first = std::int64_t{block} * blockDim.x * kPacksPerThread + threadIdx.x;
  const auto sum_vectors = [&](int turn) {
    return reinterpret_cast<uint4*>(sums + head + (first + turn * blockDim.x) * kPack);
  };

  // All loads go before the first store, which might otherwise have to be waited for.
  Sums totals[kPacksPerThread];
  Terms addends[kPacksPerThread];
#pragma unroll
  for (int turn = 0; turn < kPacksPerThread; ++turn) {
    const std::int64_t pack = first + turn * blockDim.x;
    if (pack >= packs) break;
#pragma unroll
    for (int v = 0; v < Sums::kVectors; ++v) totals[turn].vectors[v] = sum_vectors(turn)[v];
#pragma unroll
    for (int v = 0; v < Terms::kVectors; ++v) {
      addends[turn].vectors[v] = load_vector(terms + head + pack * kPack + v * kPerVector<Term>);
    }
  }
#pragma unroll
  for (int turn = 0; turn < kPacksPerThread; ++turn) {
    if (first + turn * blockDim.x >= packs) break;
#pragma unroll
    for (int i = 0; i < kPack; ++i) add(totals[turn].elements[i], addends[turn].elements[i]);
#pragma unroll
    for (int v = 0; v < Sums::kVectors; ++v) sum_vectors(turn)[v] = totals[turn].vectors[v];
  }

  // Each edge is under two packs, so one warp covers both.
  static_assert(4 * kPack <= kWarp);
  const std::int64_t edge = threadIdx.x < head ? threadIdx.x : threadIdx.x + packs * kPack;
  if (block == 0 && edge < job.count) add(sums[edge], terms[edge]);
  if (!finite && non_finite) *non_finite = true;
}

bool is_flat_pair(const Operand& sum, const Operand& term) {
  if (sum.kind == Operand::Kind::Contiguous && term.kind == sum.kind) return true;
  const Operand* const both[] = {&sum, &term};
  return is_flat(Walk(both), both);
}

/// Adds the flat tensors of one pair of types.
template <class Sum, class Term>
void add_all(const Call& call, ScalarType sum_type, ScalarType term_type, Context& context) {
  const auto scale = static_cast<Wide<Sum>>(call.params.as<AccumulateParams>().scale);
  auto* const flag = static_cast<bool*>(Elements(call.writes.back()).data);
  Jobs<kListCapacity> list;
  list.size = 0;
  std::int64_t blocks = 0;
  const auto flush = [&] {
    if (list.size > 1) {
      start(context, {blocks, kThreads}, accumulate_kernel<Sum, Term, kListCapacity>, list, scale,
            flag);
    } else if (list.size == 1) {
      // Small parameters launch faster.
      const Grid grid{blocks, grid_for(list.jobs[0].count, context).threads};
      start(context, grid, accumulate_kernel<Sum, Term, 1>, {{list.jobs[0]}, {0}, 1}, scale, flag);
    }
    blocks = list.size = 0;
  };
  for (std::size_t i = 0; i < call.reads.size(); ++i) {
    const Operand& sum = call.writes[i];
    const Operand& term = call.reads[i];
    if (sum.dtype != sum_type || term.dtype != term_type) continue;
    if (sum.count == 0 || !is_flat_pair(sum, term)) continue;
    list.jobs[list.size] = {sum.data, term.data, sum.count};
    list.first_blocks[list.size++] = static_cast<unsigned>(blocks);
    blocks += ceil_div(sum.count, kThreads * kPacksPerThread * kPerPack<Sum, Term>);
    if (list.size == kListCapacity) flush();
  }
  flush();
}

// A table of these functions in a variable template would crash nvcc 12.0 to 12.4.
template <class Sum>
void add_all_to(const Call& call, ScalarType sum_type, ScalarType term_type, Context& context) {
  switch (term_type) {
    case kFloat16: return add_all<Sum, __half>(call, sum_type, term_type, context);
    case kBFloat16: return add_all<Sum, __nv_bfloat16>(call, sum_type, term_type, context);
    case kFloat64: return add_all<Sum, double>(call, sum_type, term_type, context);
    default: return add_all<Sum, float>(call, sum_type, term_type, context);
  }
}

void add_all_of(const Call& call, ScalarType sum_type, ScalarType term_type, Context& context) {
  switch (sum_type) {
    case kFloat16: return add_all_to<__half>(call, sum_type, term_type, context);
    case kBFloat16: return add_all_to<__nv_bfloat16>(call, sum_type, term_type, context);
    case kFloat64: return add_all_to<double>(call, sum_type, term_type, context);
    default: return add_all_to<float>(call, sum_type, term_type, context);
  }
}

void accumulate(const Call& call, Context& context) {
  bool done[kFloatingTypes][kFloatingTypes] = {};
  for (std::size_t i = 0; i < call.reads.size(); ++i) {
    const Operand& sum = call.writes[i];
    const Operand& term = call.reads[i];
    const int row = floating_index(sum.dtype), column = floating_index(term.dtype);
    if (!is_flat_pair(sum, term)) {
      accumulate_any(sum, term, call.params.as<AccumulateParams>().scale, call.writes.back(),
                     context);
    } else if (!std::exchange(done[row][column], true)) {
      add_all_of(call, sum.dtype, term.dtype, context);
    }
  }
}

}  // namespace

void add_accumulation(Launchers& table) { table[Op::Accumulate] = accumulate; }

}  // namespace accrue::detail::kernel::cuda
