// Eigen's array expressions, as a file of kernels. Eigen has no threads for these, so long arrays
// are shared out with OpenMP.
#include <accrue/bench.h>

#include <algorithm>

// Under GCC, Eigen 3.4.0 overlooks the instructions that convert halves, and is many times slower.
#if defined(__F16C__) && !defined(__clang__)
#include <immintrin.h>
#define EIGEN_HAS_FP16_C
#endif
#include <Eigen/Core>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace {

using accrue::BFloat16;
using accrue::Half;

template <class T>
using Element =
    std::conditional_t<std::is_same_v<T, Half>, Eigen::half,
                       std::conditional_t<std::is_same_v<T, BFloat16>, Eigen::bfloat16, T>>;

template <class T>
using Array = Eigen::Array<Element<T>, Eigen::Dynamic, 1>;

template <class Sum, class Term, class Terms>
void add_array(Sum* sum, const Terms& terms) {
  Eigen::Map<Array<Sum>> sums(reinterpret_cast<Element<Sum>*>(sum), terms.size());
  if constexpr (std::is_same_v<Sum, Term>) {
    sums += terms;
  } else {
    using Wide = std::conditional_t<std::is_same_v<Sum, double>, double, float>;
    sums = (sums.template cast<Wide>() + terms.template cast<Wide>()).template cast<Element<Sum>>();
  }
}

template <class Sum, class Term>
void add_here(Sum* sum, const Term* term, std::int64_t count, std::int64_t stride) {
  const auto* terms = reinterpret_cast<const Element<Term>*>(term);
  if (stride == 1) return add_array<Sum, Term>(sum, Eigen::Map<const Array<Term>>(terms, count));
  using Strided = Eigen::Map<const Array<Term>, Eigen::Unaligned, Eigen::InnerStride<>>;
  add_array<Sum, Term>(sum, Strided(terms, count, Eigen::InnerStride<>(stride)));
}

template <class Sum, class Term>
void add(Sum* sum, const Term* term, std::int64_t count, std::int64_t stride) {
#ifdef _OPENMP
  constexpr std::int64_t kWorthSharing = 1 << 15, kWholeLines = 32;
  if (count >= kWorthSharing && omp_get_max_threads() > 1) {
    const std::int64_t part = (count / omp_get_max_threads() / kWholeLines + 1) * kWholeLines;
#pragma omp parallel for schedule(static)
    for (std::int64_t at = 0; at < count; at += part) {
      add_here(sum + at, term + at * stride, std::min(part, count - at), stride);
    }
    return;
  }
#endif
  add_here(sum, term, count, stride);
}

template <class Sum>
struct Kernels {
  accrue::bench::Kernel from_half{"Eigen", add<Sum, Half>};
  accrue::bench::Kernel from_bfloat16{"Eigen", add<Sum, BFloat16>};
  accrue::bench::Kernel from_float{"Eigen", add<Sum, float>};
  accrue::bench::Kernel from_double{"Eigen", add<Sum, double>};
};

const Kernels<Half> into_half;
const Kernels<BFloat16> into_bfloat16;
const Kernels<float> into_float;
const Kernels<double> into_double;

}  // namespace

#define BENCH_TEXT(x) #x
#define BENCH_VERSION(a, b, c) BENCH_TEXT(a) "." BENCH_TEXT(b) "." BENCH_TEXT(c)
extern "C" const char* accrue_bench_version() {
  return BENCH_VERSION(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
}
