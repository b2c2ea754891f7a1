// The accumulation kernels, at every alignment, length and size of list.
#include <cuda_runtime_api.h>

#include "tests/cuda/support.h"

namespace {

using CudaAccumulate = CudaTest;
using Spans = std::vector<kernels::Span>;

constexpr auto kPairs = [] {
  constexpr ScalarType kTypes[] = {kFloat32, kFloat16, kBFloat16, kFloat64};
  std::array<std::pair<ScalarType, ScalarType>, 16> pairs;
  for (int i = 0; i < 16; ++i) pairs[i] = {kTypes[i / 4], kTypes[i % 4]};
  return pairs;
}();

kernels::Span span_of(const Tensor& x) { return {x.data_ptr(), x.dtype(), x.sizes(), x.strides()}; }

/// A plain loop says what `sums` holds after `sums[offset + i] += 2 * terms[from + i]`.
struct Slices {
  Slices(std::pair<ScalarType, ScalarType> types, std::int64_t size) {
    const Tensor first = randint(-4, 5, {size}), second = randint(-4, 5, {size});
    expected = to_vector<double>(first);
    addends = to_vector<double>(second);
    sums = first.to(DeviceTest::device(), types.first);
    terms = second.to(DeviceTest::device(), types.second);
  }

  void choose(std::int64_t offset, std::int64_t from, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) expected[offset + i] += 2 * addends[from + i];
    targets.push_back(span_of(sums.narrow(0, offset, count)));
    sources.push_back(span_of(terms.narrow(0, from, count)));
  }

  std::vector<double> expected, addends;
  Tensor sums, terms;
  Spans targets, sources;
};

TEST_F(CudaAccumulate, WritesExactlyItsSliceAtAnyPairOfAlignments) {
  for (const auto& types : kPairs) {
    for (const std::int64_t count : {0, 1, 7, 8, 9, 31, 33, 1023}) {
      // One slice for each pair of offsets, with untouched elements between them.
      const std::int64_t pitch = (count + 16) / 8 * 8;
      Slices slices(types, 64 * pitch);
      for (int i = 0; i < 64; ++i) slices.choose(i * pitch + i % 8, i * pitch + i / 8, count);
      kernels::accumulate(slices.targets, slices.sources, {.scale = 2}, stream());
      ASSERT_EQ(to_vector<double>(slices.sums.cpu()), slices.expected)
          << types.first << " += " << types.second << ", " << count << " elements";
    }
  }
}

TEST_F(CudaAccumulate, OneTensorOfSeveralBlocksIsCoveredOnce) {
  for (const auto& types : kPairs) {
    for (const std::int64_t count : {5, 33, 255, 8192, 9001}) {
      Slices slices(types, count + 8);
      slices.choose(count % 2, count % 3, count);
      kernels::accumulate(slices.targets, slices.sources, {.scale = 2}, stream());
      ASSERT_EQ(to_vector<double>(slices.sums.cpu()), slices.expected) << types.first << count;
    }
  }
}

TEST_F(CudaAccumulate, StridedSumsOfEveryPairOfTypes) {
  for (const auto& [to, from] : kPairs) {
    const Tensor sums = arange(6).view({3, 2}).to(device(), to);
    const Tensor terms = arange(3).to(device(), from);
    kernels::accumulate(span_of(sums.select(1, 1)), span_of(terms), {.scale = 2}, stream());
    ASSERT_EQ(to_vector<double>(sums.cpu()), (std::vector<double>{0, 1, 2, 5, 4, 9})) << to << from;
  }
}

TEST_F(CudaAccumulate, EmptyTensorAnywhereInALongListHarmsNoOther) {
  constexpr int kTensors = 770;  // Two full launches, and some.
  for (const int empty : {0, 1, 127, 128, 383, 384, 385, 768, 769, -1}) {
    Slices slices(kPairs[0], 3 * kTensors);
    for (int i = 0; i < kTensors; ++i) slices.choose(3 * i, 3 * i, i == empty || empty < 0 ? 0 : 3);
    kernels::accumulate(slices.targets, slices.sources, {.scale = 2}, stream());
    ASSERT_EQ(to_vector<double>(slices.sums.cpu()), slices.expected) << empty;
  }
}

TEST_F(CudaAccumulate, ThreeHundredTensorsTakeOneLaunch) {
  const auto launches = standin_function<long()>("standin_launches");
  if (!launches) GTEST_SKIP() << "only the stand-in counts launches";
  Slices slices(kPairs[2], 900);
  for (int i = 0; i < 300; ++i) slices.choose(3 * i, 3 * i, 3);
  const long before = launches();
  kernels::accumulate(slices.targets, slices.sources, {.scale = 2}, stream());
  // The parameters of a CUDA 12.0 kernel have room for 128.
  EXPECT_EQ(launches() - before, CUDART_VERSION >= 12010 ? 1 : 3);
}

TEST_F(CudaAccumulate, FlagsAStoredSumThatIsNotFinite) {
  for (const auto& [sum_type, term_type] : kPairs) {
    for (const std::int64_t position : {0, 50, 98}) {
      const Tensor sums = zeros({100}, options(sum_type)).narrow(0, 1, 99);
      const Tensor terms = ones({99}, options(term_type));
      const Tensor flag = zeros({}, options(kBool));
      const auto add = [&] {
        kernels::accumulate(span_of(sums), span_of(terms), {.non_finite = flag.data_ptr<bool>()},
                            stream());
        return flag.item<bool>();
      };
      EXPECT_FALSE(add());
      terms[position].fill_(INFINITY);
      EXPECT_TRUE(add()) << sum_type << " at " << position;
    }
  }
  const Tensor halves = full({64}, 40000, options(kFloat16));
  const Tensor flag = zeros({}, options(kBool));
  kernels::accumulate(span_of(halves), span_of(halves), {.non_finite = flag.data_ptr<bool>()},
                      stream());
  EXPECT_TRUE(flag.item<bool>());
}

TEST_F(CudaAccumulate, OffsetsHave64Bits) {
  constexpr std::int64_t kStride = std::int64_t{1} << 31;
  const Tensor far = empty_strided({2}, {kStride}, options(kBFloat16)).fill_(1);
  kernels::accumulate(span_of(far), span_of(ones({2}, options())), {}, stream());
  EXPECT_THAT(far.add_(far), Holds({4, 4}));
  EXPECT_THAT(far.sum(), IsAll(8));
}

TEST_F(CudaAccumulate, HugeTensorIsSummedToItsEndAloneAndInAList) {
  constexpr std::int64_t kCount = (std::int64_t{1} << 31) + 5;
  const Tensor sums = ones({kCount}, options(kBFloat16));
  const Tensor terms = ones_like(sums), other = ones({3}, options(kBFloat16));
  sums.add_(terms);
  kernels::accumulate(Spans{span_of(other), span_of(sums)}, Spans{span_of(other), span_of(terms)},
                      {}, stream());
  EXPECT_TRUE(sums.eq(3).all().item<bool>());
}

TEST_F(CudaAccumulate, NormAndCheckCoverAListOfMixedTypesAndLayouts) {
  const variable_list list = {full({3000}, 2, options(kBFloat16)), empty({0}, options()),
                              full({10, 20}, -3, options(kFloat64)).slice(1, 0, 20, 2)};
  Spans spans;
  for (const Tensor& each : list) spans.push_back(span_of(each));
  const Tensor norm = empty({}, options(kFloat64)), flag = ones({}, options(kBool));
  const std::pair<double, double> cases[] = {
      {1, 6300}, {2, std::sqrt(12900)}, {3, std::cbrt(26700)}, {INFINITY, 3}};
  for (const auto& [p, expected] : cases) {
    kernels::norm(spans, norm.data_ptr<double>(), p, stream());
    EXPECT_THAT(norm, IsAll(expected, 1e-13)) << p;
  }
  for (const bool spoilt : {false, true}) {
    if (spoilt) list[2][9][9].fill_(NAN);
    kernels::any_non_finite(spans, flag.data_ptr<bool>(), stream());
    EXPECT_EQ(flag.item<bool>(), spoilt);
  }
}

}  // namespace
