// Products of half-precision tiles in shared memory, with float32 sums in registers.
//
// A block has four warps. Each owns some rows of the result, in fragments of 16 rows by 8 columns.
// Of a fragment, thread t holds rows t / 4 and t / 4 + 8, at columns 2 * (t % 4) and the next, so
// four neighbouring threads, a quad, share each row. The PTX manual has the layouts, under
// mma.m16n8k16 and ldmatrix.
#pragma once

#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/tensor_cores/tensor_cores.h"

namespace accrue::detail::kernel::cuda::tensor_cores {

/// False in a build whose flags chose an architecture without the instructions.
inline constexpr bool kIsBuilt = std::min({__CUDA_ARCH_LIST__}) >= 800;

inline constexpr int kWarps = 4;
inline constexpr int kBlock = kWarps * kWarp;
inline constexpr int kChunk = 8;  ///< The elements in 16 bytes.
inline constexpr float kLog2e = 1.44269504088896341F;

/// Whether the operand is absent, or its rows are whole chunks.
inline bool is_chunked(const Operand& x) {
  if (!x.present()) return true;
  bool suits = reinterpret_cast<std::uintptr_t>(x.data) % sizeof(uint4) == 0 && x.count > 0 &&
               x.sizes[x.rank - 1] % kChunk == 0 && x.strides[x.rank - 1] == 1;
  for (int d = 0; d < x.rank; ++d) {
    suits &= x.sizes[d] < 1 << 30;
    suits &= d == x.rank - 1 || x.sizes[d] == 1 || x.strides[d] % kChunk == 0;
  }
  return suits;
}

/// Calls visit(Half()) and returns true, if tensor cores can multiply this type.
template <class Visit>
bool with_half_type(ScalarType type, Context& context, const Visit& visit) {
  if constexpr (kIsBuilt && sizeof(Visit) > 0) {
    if ((type != kFloat16 && type != kBFloat16) || !context.has_tensor_cores()) return false;
    type == kFloat16 ? visit(__half()) : visit(__nv_bfloat16());
  }
  return kIsBuilt;
}

ACCRUE_FN int lane() { return threadIdx.x % kWarp; }
ACCRUE_FN int warp() { return threadIdx.x / kWarp; }

ACCRUE_FN float power_of_2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

template <class Join>
ACCRUE_FN float fold_quad(float x, const Join& join) {
  x = join(x, __shfl_xor_sync(kWholeWarp, x, 1));
  return join(x, __shfl_xor_sync(kWholeWarp, x, 2));
}
ACCRUE_FN float quad_max(float x) {
  return fold_quad(x, [](float a, float b) { return fmax(a, b); });
}
ACCRUE_FN float quad_sum(float x) {
  return fold_quad(x, [](float a, float b) { return a + b; });
}

/// A warp's rows of a product. This thread has kOwnRows by kOwnColumns of them.
template <int kRows, int kColumns>
struct Sums {
  static constexpr int kOwnRows = kRows / 8;
  static constexpr int kOwnColumns = kColumns / 4;

  static ACCRUE_FN int row(int i) { return 8 * i + lane() / 4; }
  static ACCRUE_FN int column(int j) { return j / 2 * 8 + lane() % 4 * 2 + j % 2; }

  ACCRUE_FN float& operator()(int i, int j) { return fragments[i / 2][j / 2][i % 2 * 2 + j % 2]; }

  /// Calls visit(element, i, j) for this thread's elements.
  template <class Visit>
  ACCRUE_FN void for_each(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) for_row(i, [&](float& x, int j) { visit(x, i, j); });
  }

  template <class Visit>
  ACCRUE_FN void for_row(int i, const Visit& visit) {
#pragma unroll
    for (int j = 0; j < kOwnColumns; ++j) visit((*this)(i, j), j);
  }

  float fragments[kRows / 16][kColumns / 8][4] = {};
};

/// Half-precision rows in global memory.
struct Rows {
  ACCRUE_FN Rows from(int row, int column = 0) const {
    return {data + row * stride + column, stride, count - row, length - column};
  }
  ACCRUE_FN uint4* chunk(int row, int index) const {
    auto* const address = reinterpret_cast<uint4*>(data + row * stride) + index;
    __builtin_assume(__isGlobal(address));
    return address;
  }

  unsigned short* data;
  std::int64_t stride;
  int count, length;
};

ACCRUE_FN unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// Starts to copy 4 or 16 bytes to shared memory, or to write zeros there.
template <class T>
ACCRUE_FN void start_copy(T* to, const T* from, bool exists) {
  const unsigned address = shared_address(to);
  const int bytes = exists ? sizeof(T) : 0;
  if constexpr (sizeof(T) == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from),
                 "r"(bytes)
                 : "memory");
  }
}

/// Calls load(t, stage) and then use(t, stage) for each t below `count`, loading the next while one
/// is used. Copies that were started earlier are complete at the first use. On return, all copies
/// are, and no thread is using a stage.
template <class Load, class Use>
ACCRUE_FN void in_two_stages(int count, const Load& load, const Use& use) {
  if (count > 0) load(0, 0);
#pragma unroll 1
  for (int t = 0;; ++t) {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    if (t >= count) return;
    if (t + 1 < count) load(t + 1, (t + 1) % 2);
    use(t, t % 2);
  }
}

/// Rows in shared memory. The chunks of each are shuffled, so that the same chunk of 8 rows covers
/// all the banks.
template <class Half, int kRows, int kLength>
class Tile {
 public:
  /// The block starts to copy what `from` has, and pads it with zeros.
  ACCRUE_FN void load(const Rows& from) {
    const int index = threadIdx.x % kChunks;
#pragma unroll
    for (int turn = 0; turn < kRows * kChunks / kBlock; ++turn) {
      const int row = turn * (kBlock / kChunks) + threadIdx.x / kChunks;
      const bool exists = row < from.count && index * kChunk < from.length;
      start_copy(chunk(row, index), exists ? from.chunk(row, index) : from.chunk(0, 0), exists);
    }
  }

  /// The warp rounds its sums, and writes those that `to` has room for, by way of its own rows
  /// here.
  ACCRUE_FN void store(Sums<kRows / kWarps, kLength>& sums, const Rows& to) {
    const int first = warp() * kRows / kWarps;
    sums.for_each([&](float x, int i, int j) {
      if (j % 2 != 0) return;
      reinterpret_cast<unsigned*>(chunk(first + sums.row(i), j / 2))[lane() % 4] =
          narrow_pair<Half>(x, sums(i, j | 1));
    });
    __syncwarp();
    const int index = lane() % kChunks;
#pragma unroll
    for (int turn = 0; turn < kRows * kChunks / kBlock; ++turn) {
      const int row = first + turn * (kWarp / kChunks) + lane() / kChunks;
      if (row < to.count && index * kChunk < to.length) *to.chunk(row, index) = *chunk(row, index);
    }
  }

  /// sums += the warp's rows of this @ other^T.
  template <int kOther>
  ACCRUE_FN void times_transposed(Tile<Half, kOther, kLength>& other,
                                  Sums<kRows / kWarps, kOther>& sums) {
    constexpr int kFragments = kRows / kWarps / 16;
#pragma unroll
    for (int step = 0; step < kLength / 16; ++step) {
      unsigned a[kFragments][4];
#pragma unroll
      for (int m = 0; m < kFragments; ++m) {
        read<false>(a[m], (warp() * kFragments + m) * 16 + lane() % 16, 2 * step + lane() / 16);
      }
#pragma unroll
      for (int n = 0; n < kOther / 16; ++n) {
        unsigned b[4];
        other.template read<false>(b, n * 16 + lane() / 16 * 8 + lane() % 8,
                                   2 * step + lane() / 8 % 2);
        multiply(a, b, n, sums);
      }
    }
  }

  /// sums += left @ this, with `left` rounded to half precision.
  template <int kOwned>
  ACCRUE_FN void add_product(Sums<kOwned, kRows>& left, Sums<kOwned, kLength>& sums) {
#pragma unroll
    for (int step = 0; step < kRows / 16; ++step) {
      unsigned a[kOwned / 16][4];
#pragma unroll
      for (int k = 0; k < kOwned / 4; ++k) {
        const int i = k / 4 * 2 + k % 2, j = 4 * step + k % 4 / 2 * 2;
        a[k / 4][k % 4] = narrow_pair<Half>(left(i, j), left(i, j + 1));
      }
#pragma unroll
      for (int n = 0; n < kLength / 16; ++n) {
        unsigned b[4];
        read<true>(b, 16 * step + lane() % 16, 2 * n + lane() / 16);
        multiply(a, b, n, sums);
      }
    }
  }

 private:
  template <class, int, int>
  friend class Tile;

  static constexpr int kChunks = kLength / kChunk;

  ACCRUE_FN uint4* chunk(int row, int index) { return &chunks_[row][index ^ (row & 7)]; }

  /// Each 8 threads name the rows of one matrix of 8 by 8.
  template <bool kTransposes>
  ACCRUE_FN void read(unsigned (&to)[4], int row, int index) {
    const unsigned address = shared_address(chunk(row, index));
    if constexpr (kTransposes) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(address)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(address)
                   : "memory");
    }
  }

  /// Adds to 16 columns of the sums, from 16 * n on.
  template <int kOwned, int kColumns>
  static ACCRUE_FN void multiply(const unsigned (&a)[kOwned / 16][4], const unsigned (&b)[4], int n,
                                 Sums<kOwned, kColumns>& sums) {
#pragma unroll
    for (int k = 0; k < kOwned / 8; ++k) {
      float(&c)[4] = sums.fragments[k / 2][2 * n + k % 2];
      const unsigned(&left)[4] = a[k / 2];
#define ACCRUE_MMA(type)                                                                    \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                       \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"       \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                             \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(b[k % 2 * 2]), \
                 "r"(b[k % 2 * 2 + 1]))
      if constexpr (std::is_same_v<Half, __half>) {
        ACCRUE_MMA("f16");
      } else {
        ACCRUE_MMA("bf16");
      }
#undef ACCRUE_MMA
    }
  }

  uint4 chunks_[kRows][kChunks];
};

/// The block's shared memory, for which its launch asked with sizeof(T).
template <class T>
ACCRUE_FN T& shared_as() {
  extern __shared__ uint4 dynamic_shared[];
  return *reinterpret_cast<T*>(dynamic_shared);
}

}  // namespace accrue::detail::kernel::cuda::tensor_cores
