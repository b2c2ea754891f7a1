// Device code against the same source compiled for the host, or against plain loops.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cub/block/block_reduce.cuh>
#include <numeric>
#include <random>

#include "tests/standin/tests/fixture.h"

#if CUB_VERSION >= 200800
#include <cub/device/device_transform.cuh>
#endif

namespace {

using i64 = std::int64_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

constexpr int kThreads = 128;
constexpr u32 kWholeWarp = ~0U;

__global__ void __launch_bounds__(kThreads) add(int* to, int amount) { *to += amount; }

/// A case has `kResults` results for each pair of inputs.
template <class Case, class In, class Out>
__global__ void run_on_pairs(const In* values, int count, Out* results) {
  const int pair = blockIdx.x * blockDim.x + threadIdx.x;
  if (pair >= count * count) return;
  Case::run(values[pair / count], values[pair % count], results + pair * Case::kResults);
}

template <class T>
bool is_close(T found, T wanted, int ulps) {
  if constexpr (std::is_floating_point_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(wanted)) return std::isnan(found);
    if (ulps == 0) return found == wanted && std::signbit(found) == std::signbit(wanted);
    const T ulp = std::max(std::abs(wanted) * Limits::epsilon(), Limits::denorm_min());
    if (std::isfinite(wanted)) return std::abs(found - wanted) <= ulps * ulp;
  }
  return found == wanted;
}

class Instructions : public OneDevice {
 protected:
  template <class Case, class Out, class In>
  void expect_as_on_host(const std::vector<In>& values, int ulps = 0) {
    const int count = values.size();
    const int pairs = count * count;
    Out* const results = allocate<Out>(pairs * Case::kResults);
    run_on_pairs<Case><<<pairs / kThreads + 1, kThreads>>>(upload(values), count, results);
    const std::vector<Out> all = download(results, pairs * Case::kResults);
    for (int pair = 0; pair < pairs; ++pair) {
      const In a = values[pair / count];
      const In b = values[pair % count];
      Out wanted[Case::kResults];
      Case::run(a, b, wanted);
      for (int i = 0; i < Case::kResults; ++i) {
        const Out found = all[pair * Case::kResults + i];
        ASSERT_TRUE(is_close(found, wanted[i], ulps))
            << std::hexfloat << "result " << i << " of " << a << " and " << b << " is " << found
            << ", not " << wanted[i];
      }
    }
  }
};

std::vector<u64> awkward_integers() {
  std::vector<u64> values;
  for (const int bit : {0, 7, 15, 24, 31, 32, 53, 63}) {
    const u64 power = u64{1} << bit;
    values.insert(values.end(), {power - 1, power, power + 1, -power});
  }
  std::mt19937_64 random;
  for (int i = 0; i < 32; ++i) values.push_back(random() >> i);
  return values;
}

template <class T>
std::vector<T> awkward_floats() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{0,    0.5,     1,         1.5,       2.5,       88.5,     65519,   65520,
                        1e10, 0x1p-25, 0x1.8p-24, 0x1.002p0, 0x1.006p0, 0x1.01p0, 0x1.03p0};
  values.insert(values.end(), {Limits::denorm_min(), Limits::min(), Limits::max(),
                               Limits::infinity(), Limits::quiet_NaN()});
  std::mt19937_64 random;
  for (int i = -10; i < 10; ++i) values.push_back(std::ldexp(T(random()), i - 64));
  for (std::size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return values;
}

template <class T>
struct IntegerArithmetic {
  static constexpr int kResults = 11;

  __host__ __device__ static void run(u64 x, u64 y, u64* out) {
    using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
    const T a = x;
    const T b = y;
    const bool divides = b != 0 && b != T(-1);
    const int shift = y % (8 * sizeof(T));
    const unsigned __int128 sum = Wide(a) * Wide(b) + Wide(x) - Wide(y);
    *out++ = divides ? a / b : 0;
    *out++ = divides ? a % b : 0;
    *out++ = a / 7;
    *out++ = a >> shift;
    *out++ = T(x << shift);
    *out++ = a < b ? a : b;
    *out++ = sum;
    *out++ = sum >> 64;
    *out++ = std::int8_t(x) * std::uint8_t(y);
    *out++ = u32(x) << (shift & 31) | u32(x) >> (-shift & 31);
    *out++ = a >> 3 & 0x1f;
  }
};

TEST_F(Instructions, IntegerArithmetic) {
  expect_as_on_host<IntegerArithmetic<int>, u64>(awkward_integers());
  expect_as_on_host<IntegerArithmetic<u32>, u64>(awkward_integers());
  expect_as_on_host<IntegerArithmetic<i64>, u64>(awkward_integers());
  expect_as_on_host<IntegerArithmetic<u64>, u64>(awkward_integers());
}

struct BitCounts {
  static constexpr int kResults = 4;

  __host__ __device__ static void run(u64 x, u64 y, u32* out) {
#ifdef __CUDA_ARCH__
    *out++ = __popcll(x);
    *out++ = __clz(x);
    *out++ = __ffsll(x);
    *out++ = __byte_perm(x, y, 0x5140);
#else
    *out++ = std::popcount(x);
    *out++ = std::countl_zero(u32(x));
    *out++ = x == 0 ? 0 : std::countr_zero(x) + 1;
    *out++ = (x & 0xff) | (y & 0xff) << 8 | (x & 0xff00) << 8 | (y & 0xff00) << 16;
#endif
  }
};

TEST_F(Instructions, BitCounts) { expect_as_on_host<BitCounts, u32>(awkward_integers()); }

template <class T>
struct ExactArithmetic {
  static constexpr int kResults = 17;

  __host__ __device__ static void run(T a, T b, T* out) {
    *out++ = a + b;
    *out++ = a * b;
    *out++ = a / b;
    *out++ = std::fma(a, b, a);
    *out++ = std::sqrt(a);
    *out++ = std::floor(a);
    *out++ = std::rint(a);
    *out++ = std::round(a);
    *out++ = a == b ? 0 : std::fmax(a, b);
    *out++ = b == b ? std::copysign(a, b) : 0;
    *out++ = (a < b) + 2 * !(a >= b) + 4 * (a != b);
    *out++ = std::abs(a) < 1e18 ? i64(a) : 0;
    *out++ = float(a);
    *out++ = __half2float(__float2half(float(a)));
    *out++ = __half2float(__double2half(a));
    *out++ = __bfloat162float(__float2bfloat16(float(a)));
    *out++ = __high2float(__floats2bfloat162_rn(float(a), float(b)));
  }
};

TEST_F(Instructions, ExactArithmeticAndConversions) {
  expect_as_on_host<ExactArithmetic<float>, float>(awkward_floats<float>());
  expect_as_on_host<ExactArithmetic<double>, double>(awkward_floats<double>());
}

struct FromIntegers {
  static constexpr int kResults = 4;

  __host__ __device__ static void run(u64 x, u64, double* out) {
    *out++ = float(x);
    *out++ = float(i64(x));
    *out++ = float(int(x));
    *out++ = double(x);
  }
};

TEST_F(Instructions, IntegersRoundOnce) {
  expect_as_on_host<FromIntegers, double>(awkward_integers());
}

template <class T>
struct MathLibrary {
  static constexpr int kResults = 9;

  __host__ __device__ static void run(T a, T b, T* out) {
    *out++ = std::exp(a);
    *out++ = std::log(a);
    *out++ = std::log1p(a);
    *out++ = std::sin(a);
    *out++ = std::cos(a);
    *out++ = std::tanh(a);
    *out++ = std::erf(a);
    *out++ = std::erfc(a);
    *out++ = std::pow(a, b);
  }
};

TEST_F(Instructions, MathLibrary) {
  expect_as_on_host<MathLibrary<float>, float>(awkward_floats<float>(), 6);
  expect_as_on_host<MathLibrary<double>, double>(awkward_floats<double>(), 6);
}

struct Branches {
  static constexpr int kResults = 1;

  __host__ __device__ __noinline__ static u64 step(u64 x, u64 y) {
    switch (x % 8) {
      case 0: return x / (y | 1);
      case 1: return x * y + 3;
      case 2: return x % (y | 1);
      case 3: return x >> y % 64;
      case 4: return ~x * x;
      case 5: return x - y;
      case 6: return x ^ y << 5;
      default: return y + 1;
    }
  }

  __host__ __device__ static void run(u64 x, u64 y, u64* out) {
    u64 history[16] = {};
    for (u64 i = 0; i < y % 23; ++i) {
      x = step(x, y + i);
      history[x % 16] += x;
    }
    *out = step(history[y % 16], x);
  }
};

TEST_F(Instructions, ThreadsBranchApart) { expect_as_on_host<Branches, u64>(awkward_integers()); }

struct JumpTable {
  static constexpr int kResults = 1;

  __host__ __device__ static void run(u64 x, u64, u32* out) {
#ifdef __CUDA_ARCH__
    u32 count = 0;
    asm("{ table: .branchtargets three, two, one;"
        "  brx.idx %1, table;"
        "  three: add.u32 %0, %0, 1; two: add.u32 %0, %0, 1; one: add.u32 %0, %0, 1; }"
        : "+r"(count)
        : "r"(u32(x % 3)));
    *out = count;
#else
    *out = 3 - x % 3;
#endif
  }
};

TEST_F(Instructions, JumpTable) { expect_as_on_host<JumpTable, u32>(awkward_integers()); }

struct Table {
  int values[1000];
};

__global__ void look_up(const __grid_constant__ Table table, int4* out) {
  const int* row = table.values + 7 * threadIdx.x;
  out[threadIdx.x] = {row[0], row[1], table.values[blockDim.x], table.values[999]};
}

TEST_F(Instructions, ALargeParameterIsIndexed) {
  Table table;
  std::iota(table.values, table.values + 1000, 0);
  int* const out = allocate<int>(4 * kThreads);
  look_up<<<1, kThreads>>>(table, reinterpret_cast<int4*>(out));
  EXPECT_EQ(download(out + 4 * 100, 4), (std::vector{700, 701, kThreads, 999}));
}

__global__ void count_threads(u64* totals) {
  const u32 thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  const u32 block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  auto* const words = reinterpret_cast<unsigned long long*>(totals);
  atomicAdd(words, u64{thread} * block);
  atomicMax(words + 1, 100 * threadIdx.z + 10 * threadIdx.y + threadIdx.x);
  atomicOr(words + 2, 1ULL << block);
  atomicCAS(words + 3, thread == 41 ? 0 : 1, thread);
}

TEST_F(Instructions, EveryThreadOfAGridRunsOnce) {
  u64* const totals = upload<u64>({0, 0, 0, 0});
  count_threads<<<dim3(2, 3, 4), dim3(5, 3, 3)>>>(totals);
  EXPECT_EQ(download(totals, 4), (std::vector<u64>{45 * 44 / 2 * 24 * 23 / 2, 224, 0xffffff, 41}));
}

constexpr int kCollectives = 10;

__global__ void cooperate(u32* results) {
  using Reduce = cub::BlockReduce<u32, kThreads>;
  __shared__ Reduce::TempStorage storage;
  extern __shared__ u32 staged[];
  const u32 thread = threadIdx.x;
  u32* out = results + thread * kCollectives;
  *out++ = __shfl_up_sync(kWholeWarp, thread, 3);
  *out++ = __shfl_down_sync(kWholeWarp, thread, 3, 8);
  *out++ = __shfl_sync(kWholeWarp, thread, 2, 16);
  *out++ = thread % 2 ? __shfl_xor_sync(0xaaaaaaaa, thread, 6) : 0;
  *out++ = __ballot_sync(kWholeWarp, thread % 4 == 0);
  *out++ = __any_sync(kWholeWarp, thread == 40) + 2 * __all_sync(kWholeWarp, thread < 70);
  *out++ = __match_any_sync(kWholeWarp, thread / 8);
  staged[thread] = thread;
  __syncwarp();
  *out++ = staged[thread ^ 1];
  *out++ = __syncthreads_count(thread < 50) + 100 * __syncthreads_or(thread == 99) +
           1000 * __syncthreads_and(thread != 99);
  const u32 sum = Reduce(storage).Sum(staged[kThreads - 1 - thread]);
  *out++ = thread == 0 ? sum : 0;
}

TEST_F(Instructions, ThreadsCooperate) {
  u32* const results = allocate<u32>(kThreads * kCollectives);
  cooperate<<<1, kThreads, kThreads * sizeof(u32)>>>(results);
  for (u32 thread = 0; thread < kThreads; ++thread) {
    const std::vector<u32> wanted{thread % 32 < 3 ? thread : thread - 3,
                                  thread % 8 < 5 ? thread + 3 : thread,
                                  thread / 16 * 16 + 2,
                                  thread % 2 ? thread ^ 6 : 0,
                                  0x11111111,
                                  (thread / 32 == 1) + 2U * (thread < 64),
                                  0xffU << thread % 32 / 8 * 8,
                                  thread ^ 1,
                                  150,
                                  thread == 0 ? kThreads * (kThreads - 1) / 2U : 0};
    ASSERT_EQ(download(results + thread * kCollectives, kCollectives), wanted) << thread;
  }
}

#if CUB_VERSION >= 200800
struct Plus {
  __device__ float operator()(float a, float b) const { return a + b; }
};

TEST_F(Instructions, CubTransformsInPlace) {
  std::vector<float> values(20001);
  std::iota(values.begin(), values.end(), 0.0F);
  float* const sums = upload(values);
  const float* const terms = upload(values);
  EXPECT_CUDA(cub::DeviceTransform::Transform(cuda::std::make_tuple(sums, terms), sums,
                                              values.size(), Plus()));
  for (float& value : values) value *= 2;
  EXPECT_EQ(download(sums, values.size()), values);
}
#endif

}  // namespace

const void* add_kernel() { return reinterpret_cast<const void*>(add); }
