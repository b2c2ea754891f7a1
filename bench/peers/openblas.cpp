// OpenBLAS's axpy, as a file of kernels. With these declarations, its library alone is needed.
#include <accrue/bench.h>

#include <algorithm>

extern "C" {
void cblas_saxpy(int count, float scale, const float* x, int x_stride, float* y, int y_stride);
void cblas_daxpy(int count, double scale, const double* x, int x_stride, double* y, int y_stride);
char* openblas_get_config();

const char* accrue_bench_version() { return openblas_get_config(); }
}

namespace {

template <class T, auto axpy>
void add(T* sum, const T* term, std::int64_t count, std::int64_t stride) {
  constexpr std::int64_t kMost = 1 << 30;  // Its counts are ints.
  for (std::int64_t at = 0; at < count; at += kMost) {
    axpy(static_cast<int>(std::min(kMost, count - at)), 1, term + at * stride,
         static_cast<int>(stride), sum + at, 1);
  }
}

const accrue::bench::Kernel floats("OpenBLAS", add<float, cblas_saxpy>);
const accrue::bench::Kernel doubles("OpenBLAS", add<double, cblas_daxpy>);

}  // namespace
