// Maps over types, strides, broadcasts, tails and threads.
#include <sys/mman.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "kernels/families/indexing.h"
#include "kernels/families/reductions.h"
#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

class MapLayout : public KernelTest {
 protected:
  /// Checks out = a + b / 2, on numbers small enough for that to be exact in every floating type.
  static void check_add(const Array& out, Array& a, Array& b, ScalarType compute = kFloat32) {
    for (std::int64_t i = 0; i < a.count(); ++i) a.set(i, static_cast<double>(i * 7 % 61));
    for (std::int64_t i = 0; i < b.count(); ++i) b.set(i, static_cast<double>(i * 5 % 59));
    std::vector<double> expected(out.count());
    for (std::int64_t i = 0; i < out.count(); ++i) {
      expected[i] =
          rounded(out.dtype(), a.get(broadcast_position(i, out.sizes(), a.sizes())) +
                                   b.get(broadcast_position(i, out.sizes(), b.sizes())) / 2);
    }
    run(Op::Add, {out}, {a, b, constant_operand(0.5)}, {}, compute);
    ASSERT_EQ(out.values(), expected);

    for (std::int64_t i = 0; i < out.count(); ++i) {
      expected[i] = rounded(out.dtype(), b.get(broadcast_position(i, out.sizes(), b.sizes())));
    }
    run(Op::Copy, {out}, {b}, {}, compute);
    ASSERT_EQ(out.values(), expected);
  }
};
ACCRUE_TEST_EVERY_TARGET(MapLayout);

TEST_P(MapLayout, AnyTypesStridesAndBroadcastsGiveTheSameSum) {
  std::mt19937 engine(1);
  for (int trial = 0; trial < 400; ++trial) {
    SCOPED_TRACE(trial);
    const Sizes sizes = random_sizes(engine);
    const auto make = [&](bool input) {
      Sizes own = sizes;
      if (input && engine() % 2 == 0) {
        for (std::int64_t& size : own) size = engine() % 3 == 0 ? 1 : size;
        if (!own.empty() && engine() % 3 == 0) own.erase(own.begin());
      }
      const ScalarType type = trial % 2 == 0 ? kFloat32 : kAllTypes[engine() % kScalarTypeCount];
      return Array(type, own, random_strides(engine, own));
    };
    const Array out = make(false);
    Array a = make(true);
    Array b = make(true);
    check_add(out, a, b, trial % 3 == 0 ? kFloat64 : kFloat32);
  }
}

TEST_P(MapLayout, EveryLengthWorksInPlaceAndFromHalfPrecision) {
  for (std::int64_t count = 0; count < 140; count += count < 70 ? 1 : 23) {
    for (const auto& [wide, narrow] : {std::pair(kFloat32, kFloat32),
                                       {kFloat64, kFloat64},
                                       {kFloat32, kFloat16},
                                       {kFloat32, kBFloat16},
                                       {kFloat16, kFloat16},
                                       {kBFloat16, kBFloat16}}) {
      Array sum(wide, {count});
      Array term(narrow, {count});
      Array single(narrow, {});
      check_add(sum, sum, term, wide == kFloat64 ? wide : kFloat32);
      check_add(sum, sum, single, wide == kFloat64 ? wide : kFloat32);
    }
  }
}

TEST_P(MapLayout, LargeWorkIsSharedBetweenThreads) {
  const Threads threads(3);
  Array out(kFloat32, {261, 259});
  Array flat(kFloat32, {261, 259});
  Array transposed(kFloat32, {261, 259}, {1, 261});
  Array bias(kFloat32, {259});
  check_add(out, out, flat);
  check_add(out, bias, transposed);
  check_add(Array(kFloat32, {261, 259}, {512, 1}), flat, transposed);
}

TEST_P(MapLayout, ExpandedInputsRepeatTheirElements) {
  for (const ScalarType type : {kFloat32, kFloat16}) {
    for (const Sizes& strides : {Sizes{0, 0}, Sizes{0, 1}, Sizes{1, 0}}) {
      Array out(kFloat32, {3, 40});
      Array expanded(type, {3, 40}, strides);
      check_add(out, out, expanded);
    }
  }
}

TEST_P(MapLayout, ConstantsMayStandOnEitherSide) {
  for (const ScalarType type : kFloatingTypes) {
    Array x(type, {75});
    const Array out(type, {75});
    run(Op::Add, {out}, {integer_constant(3), x.randomize(1), constant_operand(-1)}, {}, kFloat32);
    for (int i = 0; i < 75; ++i)
      EXPECT_EQ(out.get(i), rounded(type, 3 - static_cast<float>(x.get(i))));
    run(Op::Mul, {out}, {constant_operand(1.5), constant_operand(4)});
    EXPECT_EQ(out.values(), std::vector<double>(75, 6));
    run(Op::Copy, {out}, {constant_operand(-0.25)});
    EXPECT_EQ(out.values(), std::vector<double>(75, -0.25));
  }
}

TEST_P(MapLayout, AnElementHasTheSameBitsInALoopAndInItsTail) {
  Array x(kFloat32, {100});
  const Array together(kFloat32, {100});
  x.randomize(2, 0.1, 5);
  for (const Op op : {Op::Add, Op::Exp, Op::Log, Op::Tanh, Op::Gelu, Op::GeluTanhGrad}) {
    run(op, {together}, {x, x, constant_operand(0.3)});
    for (int i = 0; i < 100; ++i) {
      Array one(kFloat32, {1});
      run(op, {one.assign({x.get(i)})}, {one, one, constant_operand(0.3)});
      ASSERT_EQ(one.get(0), together.get(i));
    }
  }
}

template <class T>
void check_half_conversions(Kernel copy) {
  // Every value, and the floats at and on both sides of the midpoint to the next.
  std::vector<T> halves;
  std::vector<float> floats = {0x1p16F, 65520, 65519.996F, 3.4e38F};
  for (unsigned bits = 0; bits <= 0xFFFF; ++bits) {
    const T half = halves.emplace_back(std::bit_cast<T>(static_cast<std::uint16_t>(bits)));
    const float middle = half / 2 + std::bit_cast<T>(static_cast<std::uint16_t>(bits + 1)) / 2;
    floats.insert(floats.end(),
                  {half, middle, std::nextafter(middle, 0.0F), std::nextafter(middle, 2 * middle)});
  }
  const auto convert = [copy]<class To, class From>(const std::vector<From>& from, To) {
    const Array in(scalar_type_of<From>(), {std::ssize(from)});
    const Array out(scalar_type_of<To>(), in.sizes());
    std::memcpy(in.address(0), from.data(), from.size() * sizeof(From));
    const Operand operands[] = {out, in};
    copy({{operands, 1}, {operands + 1, 1}});
    const auto* first = static_cast<const To*>(out.address(0));
    return std::vector<To>(first, first + from.size());
  };
  const std::vector<T> narrowed = convert(floats, T());
  for (std::size_t i = 0; i < floats.size(); ++i)
    ASSERT_EQ(narrowed[i].bits, T(floats[i]).bits) << floats[i];
  const std::vector<float> widened = convert(halves, float());
  for (std::size_t i = 0; i < halves.size(); ++i) ASSERT_TRUE(near(widened[i], halves[i], 0));
}

TEST_P(MapLayout, VectorsConvertHalfPrecisionAsScalarsDo) {
  check_half_conversions<Half>(GetParam()->table[Op::Copy]);
  check_half_conversions<BFloat16>(GetParam()->table[Op::Copy]);
}

TEST_P(MapLayout, CopiesBetweenEqualTypesAreExact) {
  const Array in(kInt64, {2}, {3});
  const Array out(kInt64, {2});
  *static_cast<std::int64_t*>(in.address(1)) = (std::int64_t{1} << 62) + 1;
  run(Op::Copy, {out}, {in}, {}, kFloat32);
  EXPECT_EQ(out.bytes(), in.bytes());
}

TEST_P(MapLayout, ATransposingCopyPutsEachElementInItsPlace) {
  for (const ScalarType type : kFloatingTypes) {
    for (const Sizes& sizes : {Sizes{8, 8}, Sizes{19, 27}, Sizes{7, 40}, Sizes{150, 512}}) {
      Array from(type, sizes, {1, sizes[0] + 1});
      const Array to(type, sizes);
      run(Op::Copy, {to}, {from.randomize(3)});
      EXPECT_EQ(to.values(), from.values());
    }
  }
}

TEST_P(MapLayout, CastsTruncateAndTreatNonzeroAsTrue) {
  Array in(kFloat32, {4});
  const Array flags(kBool, {4});
  const Array integers(kInt64, {4});
  run(Op::Copy, {flags}, {in.assign({-0.0, 0.25, std::nan(""), 256})});
  EXPECT_EQ(flags.values(), (std::vector<double>{0, 1, 1, 1}));
  run(Op::Copy, {integers}, {in.assign({-2.75, 2.75, 0x1p40, 0})});
  EXPECT_EQ(integers.values(), (std::vector<double>{-2, 2, 0x1p40, 0}));
}

TEST_P(MapLayout, OffsetsBeyondThirtyTwoBitsAreReached) {
  constexpr std::int64_t kStride = std::int64_t{1} << 31;
  constexpr std::size_t kBytes = (kStride + 1) * sizeof(float);
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) GTEST_SKIP() << "this machine cannot reserve 8 GiB of addresses";
  Array close(kFloat32, {1, 2, 1});
  const Sizes strides{1, kStride, 1};
  Operand far = close.assign({3, 4});
  far.data = memory;
  far.strides = strides.data();
  far.kind = Operand::Kind::Strided;
  Array index(kInt64, {2});
  const Array total(kFloat32, {1, 1, 1});

  run(Op::Copy, {far}, {close});
  run(Op::Mul, {far}, {far, close});
  run(Op::ScatterAdd, {far}, {close, index.assign({1, 0})}, IndexParams());
  EXPECT_EQ(static_cast<float*>(memory)[kStride], 19);
  run(Op::Gather, {close}, {far, index}, IndexParams());
  EXPECT_EQ(close.values(), (std::vector<double>{19, 13}));
  run(Op::Sum, {total}, {far}, SumParams());
  EXPECT_EQ(total.get(0), 32);
  munmap(memory, kBytes);
}

}  // namespace
}  // namespace accrue::detail::kernel::test
