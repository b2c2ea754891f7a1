// Enters your own accumulation kernel in `accrue bench`. Nothing has to be linked.
//
//     void add(float* sum, const float* term, std::int64_t count) {
//       for (std::int64_t i = 0; i < count; ++i) sum[i] += term[i];
//     }
//     const accrue::bench::Kernel kernel("my loop", add);
//
// Pass the file, or a shared library made from it, to `accrue bench --kernel`.
#pragma once

#include <accrue/dtype.h>

#include <cstdint>
#include <string>
#include <type_traits>

// CUDA's own names, so that none of its headers is needed here.
struct CUstream_st;
struct __half;
struct __nv_bfloat16;

namespace accrue {

namespace detail {

/// Built libraries hold this layout. Another needs another name for the function at the end.
struct BenchKernel {
  const char* name;
  ScalarType sum_type;
  ScalarType term_type;
  bool is_cuda;
  bool takes_stride;
  void (*function)();
  void (*call)(void (*function)(), void* sum, const void* term, std::int64_t count,
               std::int64_t stride, CUstream_st* stream);
  const BenchKernel* next;
};

/// Hidden, so that each library has a list of its own.
[[gnu::visibility("hidden")]] inline const BenchKernel* last_bench_kernel = nullptr;

template <class T>
constexpr ScalarType bench_type_of() {
  if constexpr (std::is_same_v<T, __half>) {
    return kFloat16;
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return kBFloat16;
  } else {
    static_assert(isFloatingType(scalar_type_of<T>()), "A kernel adds floating-point numbers.");
    return scalar_type_of<T>();
  }
}

}  // namespace detail

namespace bench {

/// Names a function that does `sum[i] += term[i]` for each `i` below `count`. Define one at
/// namespace scope. Kernels for different types or devices may share a name.
///
/// Elements are float, double, Half, BFloat16, `__half` or `__nv_bfloat16`. After `count`, the
/// function may take a `std::int64_t stride`, and then adds `term[i * stride]`. One whose last
/// parameter is a `cudaStream_t` gets device memory, and queues its work on that stream.
class Kernel {
 public:
  template <class Sum, class Term, class... Extra>
  Kernel(const char* name, void (*function)(Sum*, const Term*, std::int64_t, Extra...))
      : name_(name ? name : "") {
    constexpr bool kCuda = (std::is_same_v<Extra, CUstream_st*> || ...);
    constexpr bool kStride = (std::is_same_v<Extra, std::int64_t> || ...);
    static_assert(sizeof...(Extra) == int{kCuda} + int{kStride},
                  "After its count, a kernel takes only a std::int64_t stride and a cudaStream_t.");
    entry_ = {name_.c_str(),
              detail::bench_type_of<Sum>(),
              detail::bench_type_of<Term>(),
              kCuda,
              kStride,
              reinterpret_cast<void (*)()>(function),
              call<Sum, Term, Extra...>,
              detail::last_bench_kernel};
    detail::last_bench_kernel = &entry_;
  }
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

 private:
  template <class T>
  static T pick([[maybe_unused]] std::int64_t stride, [[maybe_unused]] CUstream_st* stream) {
    if constexpr (std::is_pointer_v<T>) {
      return stream;
    } else {
      return stride;
    }
  }

  template <class Sum, class Term, class... Extra>
  static void call(void (*function)(), void* sum, const void* term, std::int64_t count,
                   [[maybe_unused]] std::int64_t stride, [[maybe_unused]] CUstream_st* stream) {
    reinterpret_cast<void (*)(Sum*, const Term*, std::int64_t, Extra...)>(function)(
        static_cast<Sum*>(sum), static_cast<const Term*>(term), count,
        pick<Extra>(stride, stream)...);
  }

  std::string name_;
  detail::BenchKernel entry_;
};

}  // namespace bench

namespace detail {
extern "C" [[gnu::used, gnu::visibility("default")]] inline const BenchKernel*
accrue_bench_kernels_v1() {
  return last_bench_kernel;
}
}  // namespace detail

}  // namespace accrue
