// The loop is compiled for each vector width, and the widest that the CPU has is chosen.
#include "bench/vector_loop.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace bench {
namespace {

using Float4 = float __attribute__((vector_size(16)));

template <class Vector>
[[gnu::always_inline]] inline void add_vectors(float* sum, const float* term, int64_t count) {
  constexpr int64_t kLanes = sizeof(Vector) / sizeof(float);
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes <= count; i += kLanes) {
    Vector a;
    Vector b;
    std::memcpy(&a, sum + i, sizeof a);
    std::memcpy(&b, term + i, sizeof b);
    a += b;
    std::memcpy(sum + i, &a, sizeof a);
  }
  for (; i < count; ++i) sum[i] += term[i];
}

#ifdef __x86_64__
using Float8 = float __attribute__((vector_size(32)));
using Float16 = float __attribute__((vector_size(64)));

[[gnu::target("avx2")]] void add_avx2(float* sum, const float* term, int64_t count) {
  add_vectors<Float8>(sum, term, count);
}

[[gnu::target("avx512f")]] void add_avx512(float* sum, const float* term, int64_t count) {
  add_vectors<Float16>(sum, term, count);
}
#endif

void add_widest(float* sum, const float* term, int64_t count) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return add_avx512(sum, term, count);
  if (__builtin_cpu_supports("avx2")) return add_avx2(sum, term, count);
#endif
  add_vectors<Float4>(sum, term, count);
}

}  // namespace

void vector_add(float* sum, const float* term, int64_t count, int threads) {
  if (threads == 1) return add_widest(sum, term, count);
#ifdef _OPENMP
  constexpr int64_t kCacheLine = 64 / sizeof(float);
  const int64_t share = (count / threads / kCacheLine + 1) * kCacheLine;
#pragma omp parallel for num_threads(threads) schedule(static)
  for (int64_t begin = 0; begin < count; begin += share) {
    add_widest(sum + begin, term + begin, std::min(share, count - begin));
  }
#else
  throw std::runtime_error("the hand-written loop needs OpenMP to use several threads");
#endif
}

}  // namespace bench
