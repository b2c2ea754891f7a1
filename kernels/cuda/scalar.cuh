// What functors call, for plain float and double. CUDA provides the rest under the same names.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace accrue::detail::kernel::cuda {

template <class T>
ACCRUE_FN T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

template <class T>
ACCRUE_FN bool is_nan(T x) {
  return x != x;
}

template <class T>
ACCRUE_FN bool is_finite(T x) {
  return isfinite(x);
}

template <class T>
ACCRUE_FN T normal_cdf(T x) {
  return erfc(T(-0.70710678118654752) * x) / 2;
}

template <class T>
ACCRUE_FN T normal_pdf(T x) {
  return exp(-x * x / 2) * T(0.39894228040143268);
}

}  // namespace accrue::detail::kernel::cuda
