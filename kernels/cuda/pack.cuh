// A thread's share of a pointwise, row or list kernel: neighbouring elements that move together.
//
// A pack of floats holds 8 elements, which is one 128-bit access to float16 or bfloat16 and two to
// float32. A pack of doubles or integers holds 2. Elements that are not aligned, not neighbours or
// of another type move one by one into the same pack, so layout and alignment change no result.
#pragma once

#include <cstring>

#include "kernels/cuda/elements.cuh"

namespace accrue::detail::kernel::cuda {

template <class T>
inline constexpr int kPack = sizeof(T) == 4 ? 8 : 2;

template <class T>
struct Pack {
  static ACCRUE_FN Pack all(T value) {
    Pack pack;
#pragma unroll
    for (T& each : pack.values) each = value;
    return pack;
  }

  ACCRUE_FN T& operator[](int i) { return values[i]; }
  ACCRUE_FN T operator[](int i) const { return values[i]; }

  T values[kPack<T>];
};

/// The pack of make(0), make(1) and so on.
template <class T, class Make>
ACCRUE_FN Pack<T> pack_of(const Make& make) {
  Pack<T> pack;
#pragma unroll
  for (int i = 0; i < kPack<T>; ++i) pack[i] = make(i);
  return pack;
}

/// Applies `function` to the elements at each position.
template <class Function, class T, class... More>
ACCRUE_FN Pack<T> each(const Function& function, const Pack<T>& first, const More&... more) {
  return pack_of<T>([&](int i) { return function(first[i], more[i]...); });
}

/// Where a pack lies in an operand. With a smaller `count`, the rest of the pack means nothing.
struct Run {
  std::int64_t first;
  int count;
  std::int64_t stride = 1;
};

/// The run that starts at `first` in a line of `length` elements.
template <class T>
ACCRUE_FN Run run_at(std::int64_t first, std::int64_t length) {
  return {first, static_cast<int>(min(length - first, std::int64_t{kPack<T>}))};
}

template <class T>
inline constexpr ScalarType kTypeOf = std::is_integral_v<T> ? kInt64
                                      : sizeof(T) == 4      ? kFloat32
                                                            : kFloat64;

/// The run's vectors, or null unless it is whole and aligned.
template <class T>
ACCRUE_FN uint4* vectors_of(Elements elements, Run run, int element_bytes) {
  char* const address = static_cast<char*>(elements.data) + run.first * element_bytes;
  const bool suits = run.count == kPack<T> && run.stride == 1 &&
                     reinterpret_cast<std::uintptr_t>(address) % sizeof(uint4) == 0;
  return suits ? reinterpret_cast<uint4*>(address) : nullptr;
}

ACCRUE_FN bool is_half(ScalarType type) { return type == kBFloat16 || type == kFloat16; }

/// Two half-precision numbers in a word, the first in its low bits.
template <class Half>
ACCRUE_FN unsigned narrow_pair(float low, float high) {
  if constexpr (std::is_same_v<Half, __half>) {
    const __half2_raw pair = __floats2half2_rn(low, high);
    return pair.x | unsigned{pair.y} << 16;
  } else {
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
    return pair.x | unsigned{pair.y} << 16;
  }
}

template <class Half>
ACCRUE_FN float widen_from_pair(unsigned pair, int which) {
  if constexpr (std::is_same_v<Half, __half>) {
    return __half2float(__ushort_as_half(static_cast<unsigned short>(pair >> 16 * which)));
  } else {
    return __uint_as_float(which == 0 ? pair << 16 : pair & 0xFFFF0000U);
  }
}

/// A pack that has been asked for. A kernel asks for all its operands before it takes any, so that
/// their loads overlap.
template <class T>
class Load {
 public:
  Load() = default;

  /// Absent elements give `otherwise`.
  ACCRUE_FN Load(Elements from, Run run, T otherwise = 0) : half_type_(kFloat32) {
    const bool narrow = sizeof(T) == 4 && is_half(from.dtype);
    const uint4* vectors = vectors_of<T>(from, run, narrow ? 2 : sizeof(T));
    if (!from || run.stride == 0) {
      pack_ = Pack<T>::all(from ? from.load<T>(run.first) : otherwise);
    } else if (vectors && (narrow || from.dtype == kTypeOf<T>)) {
      __builtin_assume(__isGlobal(vectors));
      uint4 bits[sizeof pack_ / sizeof(uint4)] = {vectors[0]};
      if constexpr (sizeof(T) == 4) {
        if (!narrow) bits[1] = vectors[1];
        half_type_ = from.dtype;
      }
      memcpy(&pack_, bits, sizeof pack_);
    } else {
      // Shifting keeps the pack in registers without a copy of the load for each element.
      pack_ = {};
#pragma unroll 1
      for (int i = run.count - 1; i >= 0; --i) {
        const T value = from.load<T>(run.first + i * run.stride);
        pack_ = pack_of<T>([&](int k) { return k == 0 ? value : pack_[max(k - 1, 0)]; });
      }
    }
  }

  ACCRUE_FN Pack<T> take() const {
    if constexpr (sizeof(T) == 4) {
      if (half_type_ == kBFloat16) return widened<__nv_bfloat16>();
      if (half_type_ == kFloat16) return widened<__half>();
    }
    return pack_;
  }

 private:
  template <class Half>
  ACCRUE_FN Pack<T> widened() const {
    return pack_of<T>(
        [&](int i) { return widen_from_pair<Half>(__float_as_uint(pack_[i / 2]), i % 2); });
  }

  Pack<T> pack_;
  ScalarType half_type_;  // If it is one, the start of `pack_` holds pairs.
};

template <class T>
ACCRUE_FN Pack<T> load(Elements from, Run run, T otherwise = 0) {
  return Load<T>(from, run, otherwise).take();
}

template <class Half>
ACCRUE_FN uint4 narrowed(const Pack<float>& pack) {
  return {narrow_pair<Half>(pack[0], pack[1]), narrow_pair<Half>(pack[2], pack[3]),
          narrow_pair<Half>(pack[4], pack[5]), narrow_pair<Half>(pack[6], pack[7])};
}

template <class T>
ACCRUE_FN void store(Elements to, Run run, Pack<T> pack) {
  const bool narrow = sizeof(T) == 4 && is_half(to.dtype);
  uint4* const vectors = vectors_of<T>(to, run, narrow ? 2 : sizeof(T));
  if (vectors && (narrow || to.dtype == kTypeOf<T>)) {
    __builtin_assume(__isGlobal(vectors));
    uint4 bits[sizeof pack / sizeof(uint4)];
    memcpy(bits, &pack, sizeof pack);
    if constexpr (sizeof(T) == 4) {
      if (to.dtype == kBFloat16) bits[0] = narrowed<__nv_bfloat16>(pack);
      if (to.dtype == kFloat16) bits[0] = narrowed<__half>(pack);
      if (!narrow) vectors[1] = bits[1];
    }
    vectors[0] = bits[0];
    return;
  }
#pragma unroll 1
  for (int i = 0; i < run.count; ++i) {
    to.store(run.first + i * run.stride, pack[0]);
    pack = pack_of<T>([&](int k) { return pack[min(k + 1, kPack<T> - 1)]; });
  }
}

/// One pack of each of N operands.
template <int N>
struct Runs {
  ACCRUE_FN Run operator[](int k) const { return {first.of[k], count, strides.of[k]}; }

  Offsets<N> first;
  Offsets<N> strides;
  int count;
  std::int64_t position;  ///< Of the first element, in the order of the walk.
};

/// Cuts lines of elements into packs.
template <class T, int N>
struct PackLayout {
  PackLayout() = default;
  PackLayout(const Walk& of_lines, const Walk::Dim& line)
      : lines(of_lines), length(line.size), per_line(ceil_div(length, kPack<T>)) {
    std::copy_n(line.strides.begin(), N, strides.of);
  }
  explicit PackLayout(const Walk& walk) : PackLayout(walk.without(0), walk.dim(0)) {}

  ACCRUE_SCALAR_FN std::int64_t packs() const { return lines.count * per_line; }

  ACCRUE_FN Runs<N> runs(std::int64_t pack) const {
    const std::int64_t line = lines.count > 1 ? pack / per_line : 0;
    const Run run = run_at<T>((pack - line * per_line) * kPack<T>, length);
    Runs<N> found{{}, strides, run.count, line * length + run.first};
    if (line > 0) found.first = lines.offsets(line);
#pragma unroll
    for (int k = 0; k < N; ++k) found.first.of[k] += run.first * strides.of[k];
    return found;
  }

  Layout<N> lines;
  std::int64_t length = 0;
  std::int64_t per_line = 0;
  Offsets<N> strides;
};

}  // namespace accrue::detail::kernel::cuda
