// Accumulate, Scale, ListNorm and NonFinite against plain f64 loops.
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/families/lists.h"
#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::vector<Operand> operands(const std::vector<Array>& list) { return {list.begin(), list.end()}; }

// Tensors of every floating type, with some empty, some strided and one that spans several tiles.
std::vector<Array> mixed_list(unsigned seed, std::int64_t largest = 40001) {
  std::vector<Array> list;
  for (const ScalarType type : kFloatingTypes) {
    list.push_back(Array(type, {0, 3}));
    list.push_back(Array(type, {}));
    list.push_back(Array(type, {1031}));
    list.push_back(Array(type, {9, 31}, {1, 9}));
    list.push_back(Array(type, {2, 600}, {1900, 3}));
  }
  list.push_back(Array(kFloat32, {largest}));
  for (Array& tensor : list) tensor.randomize(++seed);
  return list;
}

// Elements [offset, offset + length) of a contiguous vector. `length` outlives the result.
Operand slice(const Array& array, std::int64_t offset, const std::int64_t& length) {
  Operand operand = array;
  operand.data = array.address(offset);
  operand.sizes = &length;
  operand.count = length;
  return operand;
}

class ListTest : public KernelTest {
 protected:
  // Returns the flag for a product that is not finite.
  static bool scale(std::vector<Operand> list, const Operand& factor) {
    Array flag(kBool, {});
    list.push_back(flag.assign({0}));
    run(Op::Scale, list, {factor});
    return flag.get(0) != 0;
  }

  // Returns the flag for a sum that is not finite.
  static bool accumulate(std::vector<Operand> sums, const std::vector<Operand>& terms,
                         double scale = 1) {
    Array flag(kBool, {});
    sums.push_back(flag.assign({0}));
    run(Op::Accumulate, sums, terms, AccumulateParams{.scale = scale});
    return flag.get(0) != 0;
  }

  static double norm(const std::vector<Operand>& list, double p, ScalarType type = kFloat32) {
    const Array out(type, {});
    run(Op::ListNorm, {out}, list, ListNormParams{.p = p});
    return out.get(0);
  }

  static bool non_finite(const std::vector<Operand>& list) {
    const Array flag(kBool, {});
    run(Op::NonFinite, {flag}, list);
    return flag.get(0) != 0;
  }
};

TEST_P(ListTest, AccumulatesBetweenAnyTypesAndLayouts) {
  const Sizes layouts[] = {{}, {1, 3}, {700, 1}, {2, 7}, {0, 1}, {0, 0}};
  for (const ScalarType to : kFloatingTypes) {
    for (const ScalarType from : kFloatingTypes) {
      for (const auto& [s, t] : {std::pair{0, 0}, {1, 1}, {0, 1}, {2, 0}, {3, 2}, {0, 4}, {1, 5}}) {
        Array sum(to, {3, 555}, layouts[s]), term(from, {3, 555}, layouts[t]);
        const std::vector<double> before = sum.randomize(1).values();
        EXPECT_FALSE(accumulate({sum}, {term.randomize(2)}, 0.3));
        const double wide = epsilon(to == kFloat64 ? kFloat64 : kFloat32);
        for (std::int64_t i = 0; i < sum.count(); ++i) {
          const double expected = before[i] + 0.3 * term.get(i);
          ASSERT_TRUE(near(sum.get(i), expected, wide + epsilon(to) / 2 * std::abs(expected)))
              << toString(from) << " into " << toString(to) << ", layouts " << s << t << ", at "
              << i;
        }
      }
    }
  }
}

// Whole turns, whole blocks and the rest are three pieces of code.
TEST_P(ListTest, EverySumIsTheCorrectlyRoundedOne) {
  for (const ScalarType to : kFloatingTypes) {
    for (const ScalarType from : kFloatingTypes) {
      for (const std::int64_t count : {1, 31, 32, 175, 70001, 530003}) {
        Array sum(to, {count}), term(from, {count}), expected(to, {count});
        // With few bits in each operand, a float holds the sum exactly, and many sums are ties.
        for (std::int64_t i = 0; i < count; ++i) {
          sum.set(i, static_cast<double>(i * 7 % 255 - 127));
          term.set(i,
                   std::ldexp(static_cast<double>(i * 13 % 251 - 125), -static_cast<int>(i % 11)));
          expected.set(i, sum.get(i) + 2 * term.get(i));
        }
        run(Op::Add, {sum}, {sum, term, constant_operand(2)}, {}, compute_type(to));
        ASSERT_TRUE(sum.values() == expected.values())
            << count << " of " << toString(from) << " into " << toString(to);
        if (count > 70000 && to != from) break;
      }
    }
  }
}

TEST_P(ListTest, StridedTermsAreAddedAtEveryLength) {
  const Threads threads(3);
  for (const ScalarType to : kFloatingTypes) {
    for (const ScalarType from : kFloatingTypes) {
      for (const std::int64_t count : {2, 15, 16, 33, 64, 65, 1100, 100'003}) {
        for (const std::int64_t stride : {2, 3, 4, 5}) {
          Array sum(to, {count}), term(from, {count}, {stride});
          std::vector<double> expected(count);
          for (std::int64_t i = 0; i < count; ++i) {
            sum.set(i, static_cast<double>(i % 7));
            term.set(i, static_cast<double>(i % 61));
            expected[i] = sum.get(i) + 3 * term.get(i);
          }
          run(Op::Add, {sum}, {sum, term, constant_operand(2)}, {}, compute_type(to));
          run(Op::Accumulate, {sum, {}}, {term}, AccumulateParams{});
          ASSERT_TRUE(sum.values() == expected) << count << " of " << toString(from) << " into "
                                                << toString(to) << ", stride " << stride;
        }
        if (count > 1000 && to != from) break;
      }
    }
  }
}

TEST_P(ListTest, TheGapAfterTheLastStridedTermIsNotRead) {
  constexpr std::size_t kPage = 1 << 16;
  auto* const pages =
      static_cast<char*>(mmap(nullptr, 2 * kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + kPage, kPage, PROT_NONE), 0);
  for (const ScalarType type : kFloatingTypes) {
    for (const std::int64_t stride : {2, 3, 4}) {
      Array sum(type, {128});
      const Array like(type, {128}, {stride});
      Operand zeros = like;
      zeros.data = pages + kPage - (127 * stride + 1) * elementSize(type);
      const std::vector<double> before = sum.randomize(1).values();
      run(Op::Accumulate, {sum, {}}, {zeros}, AccumulateParams{});
      EXPECT_EQ(sum.values(), before);
    }
  }
  munmap(pages, 2 * kPage);
}

TEST_P(ListTest, AddInFloat64RoundsOnlyItsResult) {
  for (const ScalarType to : {kFloat16, kBFloat16, kFloat32}) {
    for (std::int64_t count = 1; count < 100; count += 7) {
      Array sum(to, {count}), term(kFloat64, {count});
      std::vector<double> expected(count);
      for (std::int64_t i = 0; i < count; ++i) {
        // In float32 the term would cancel the sum exactly.
        expected[i] = std::ldexp(static_cast<double>(i % 15 + 1), -24);
        sum.set(i, static_cast<double>(128 + i % 17));
        term.set(i, expected[i] / 2 - sum.get(i) / 2);
      }
      const Array apart(to, {count});
      run(Op::Add, {apart}, {sum, term, constant_operand(2)}, {}, kFloat64);
      ASSERT_EQ(apart.values(), expected) << toString(to);
      run(Op::Add, {sum}, {sum, term, constant_operand(2)}, {}, kFloat64);
      ASSERT_EQ(sum.values(), expected) << toString(to);
    }
  }
}

TEST_P(ListTest, ANanSurvivesRoundingWhateverItsPayload) {
  constexpr std::int64_t kCount = 175;
  for (const ScalarType to : kFloatingTypes) {
    for (const ScalarType from : kFloatingTypes) {
      for (const bool in_scale : {false, true}) {
        Array sum(to, {kCount}), term(from, {kCount});
        term.randomize(1);
        if (!in_scale) std::memset(term.address(0), 0xFF, kCount * elementSize(from));
        EXPECT_TRUE(
            accumulate({sum.randomize(2)}, {term}, in_scale ? std::bit_cast<double>(~0ULL) : 1));
        EXPECT_TRUE(std::ranges::all_of(sum.values(), [](double x) { return std::isnan(x); }))
            << toString(from) << " into " << toString(to) << (in_scale ? ", by the scale" : "");
      }
    }
  }
}

TEST_P(ListTest, SpacedTermsGiveTheBitsOfDenseOnes) {
  for (const ScalarType type : kFloatingTypes) {
    Array dense(type, {3, 7001}), spaced(type, {3, 7001}, {22000, 3});
    Array expected(type, {3, 7001}), sum(type, {3, 7001});
    run(Op::Accumulate, {expected.randomize(1), sum.randomize(1), Operand()},
        {dense.randomize(2), spaced.randomize(2)}, AccumulateParams{.scale = 0.3});
    EXPECT_TRUE(sum.bytes() == expected.bytes()) << toString(type);
  }
}

TEST_P(ListTest, ATransposedTermGivesTheSameBitsAndFlag) {
  for (const ScalarType to : kFloatingTypes) {
    for (const ScalarType from : {to, to == kFloat32 ? kBFloat16 : kFloat32}) {
      Array term(from, {53, 67}), turned(from, {53, 67}, {1, 53});
      Array expected(to, {53, 67}), sum(to, {53, 67});
      EXPECT_FALSE(accumulate({expected.randomize(1), sum.randomize(1)},
                              {term.randomize(2), turned.randomize(2)}, 0.3));
      EXPECT_TRUE(sum.bytes() == expected.bytes()) << toString(from) << " into " << toString(to);
      turned.set(1234, kInfinity);
      EXPECT_TRUE(accumulate({sum}, {turned}));
    }
  }
}

TEST_P(ListTest, HalfPrecisionSumsRoundToNearestEven) {
  for (const ScalarType type : {kFloat16, kBFloat16}) {
    // Each sum is halfway between two neighbours, of which the even one is a multiple of 2 units.
    const double unit = epsilon(type);
    Array sum(type, {75}), term(type, {75});
    for (int i = 0; i < 75; ++i) sum.set(i, 1 + (i % 3) * unit);
    accumulate({sum}, {term.assign(std::vector(75, unit / 2))});
    for (int i = 0; i < 75; ++i) EXPECT_EQ(sum.get(i), i % 3 == 0 ? 1 : 1 + 2 * unit) << i;
  }
}

TEST_P(ListTest, AccumulatesSlicesAtAnyAlignment) {
  for (const ScalarType from : {kFloat32, kFloat16, kBFloat16}) {
    for (const std::int64_t length : {0, 1, 7, 8, 9, 1023}) {
      Array sum(kFloat32, {length + 16}), term(from, {length + 16});
      term.assign(std::vector<double>(length + 16, 2));
      auto* const values = static_cast<float*>(sum.address(0));
      for (int offsets = 0; offsets < 64; ++offsets) {
        const int start = offsets / 8;
        std::fill_n(values, sum.count(), 1.0F);
        accumulate({slice(sum, start, length)}, {slice(term, offsets % 8, length)});
        ASSERT_EQ(std::count(values + start, values + start + length, 3.0F), length);
        ASSERT_EQ(std::count(values, values + sum.count(), 1.0F), 16);
      }
    }
  }
}

TEST_P(ListTest, AnEmptyTensorAnywhereLeavesTheRestOfTheListAlone) {
  constexpr std::int64_t kPairs = 300, kLength = 3, kEmpty = 0;
  Array sums(kFloat32, {kPairs * kLength}), ones(kFloat32, {kLength});
  ones.assign({1, 1, 1});
  auto* const values = static_cast<float*>(sums.address(0));
  std::vector<Operand> all_sums;
  all_sums.reserve(kPairs);
  for (std::int64_t i = 0; i < kPairs; ++i) all_sums.push_back(slice(sums, i * kLength, kLength));
  const Operand empty = slice(ones, 0, kEmpty);

  for (std::int64_t skipped = 0; skipped < kPairs; ++skipped) {
    for (std::int64_t i = 0; i < sums.count(); ++i) values[i] = float(int(i / kLength));
    std::vector<Operand> to = all_sums, from(kPairs, ones);
    to[skipped] = from[skipped] = empty;
    accumulate(to, from);
    for (std::int64_t i = 0; i < sums.count(); ++i) {
      ASSERT_EQ(values[i], i / kLength + (i / kLength == skipped ? 0 : 1)) << skipped;
    }
  }
  EXPECT_FALSE(accumulate(std::vector(kPairs, empty), std::vector(kPairs, empty)));
  EXPECT_FALSE(accumulate({}, {}));
}

TEST_P(ListTest, AccumulatesAcrossAStrideBeyond32Bits) {
  // Only the two pages that are touched take any memory.
  const std::int64_t stride = std::int64_t{1} << 31;
  const std::size_t bytes = (stride + 2) * sizeof(BFloat16);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) GTEST_SKIP() << "4 GiB of address space were refused";
  auto* const values = static_cast<BFloat16*>(memory);
  values[0] = values[stride] = 1;
  values[1] = 2;
  values[stride + 1] = 4;
  const std::int64_t size = 2;
  const Operand sum{{values}, &size, &stride, 2, 1, kBFloat16, Operand::Kind::Strided};
  Operand term = sum;
  term.data = values + 1;
  accumulate({sum}, {term});
  EXPECT_EQ(values[0], 3);
  EXPECT_EQ(values[stride], 5);
  munmap(memory, bytes);
}

TEST_P(ListTest, NoticesANonFiniteElementAtAnyPosition) {
  constexpr std::int64_t kLength = 85;
  for (const ScalarType type : kFloatingTypes) {
    for (std::int64_t i = 0; i < kLength; ++i) {
      Array sum(type, {kLength}), term(type, {kLength}, {1 + i % 2});
      ASSERT_FALSE(non_finite({sum.randomize(1), term.randomize(2)}));
      term.set(i, std::array{kInfinity, -kInfinity, kNan}[i % 3]);
      ASSERT_TRUE(non_finite({sum, term})) << toString(type) << " at " << i;
      ASSERT_TRUE(accumulate({sum}, {term})) << toString(type) << " at " << i;
    }
  }
  EXPECT_FALSE(non_finite({}));
}

TEST_P(ListTest, FlagsASumThatOverflowsOnlyWhenStored) {
  Array sum(kFloat16, {1}), term(kFloat32, {1});
  EXPECT_FALSE(accumulate({sum.assign({65000})}, {term.assign({500})}));
  EXPECT_TRUE(accumulate({sum.assign({65000})}, {term.assign({1000})}));
  EXPECT_EQ(sum.get(0), kInfinity);
}

TEST_P(ListTest, TheFlagIsOptionalAndNeverCleared) {
  Array sum(kFloat32, {1}), term(kFloat32, {1}), flag(kBool, {});
  run(Op::Accumulate, {sum.assign({1}), flag.assign({1})}, {term.assign({2})},
      AccumulateParams{.scale = 1});
  EXPECT_EQ(flag.get(0), 1);
  run(Op::Accumulate, {sum, Operand()}, {term.assign({kInfinity})}, AccumulateParams{.scale = 1});
  EXPECT_EQ(sum.get(0), kInfinity);
}

TEST_P(ListTest, ScalingNoticesAnyElementThatIsNotFinite) {
  for (const double bad : {kInfinity, std::nan(""), 3e38}) {
    for (const std::int64_t place : {0, 70, 99}) {
      Array values(kFloat32, {100});
      values.randomize(1).set(place, bad);
      EXPECT_TRUE(scale({values}, constant_operand(2))) << bad << " at " << place;
    }
  }
}

TEST_P(ListTest, ScalesByAConstantOrByAnElement) {
  Array element(kFloat16, {});
  for (const Operand& factor :
       {constant_operand(-3), integer_constant(-3), Operand(element.assign({-3}))}) {
    const std::vector<Array> list = mixed_list(1, 100), before = mixed_list(1, 100);
    EXPECT_FALSE(scale(operands(list), factor));
    for (std::size_t t = 0; t < list.size(); ++t) {
      for (std::int64_t i = 0; i < list[t].count(); ++i) {
        ASSERT_EQ(list[t].get(i), rounded(list[t].dtype(), -3 * before[t].get(i))) << t << ' ' << i;
      }
    }
  }
}

TEST_P(ListTest, TakesAnyNormOfAWholeList) {
  const std::vector<Array> list = mixed_list(1);
  for (const double p : {0.5, 1.0, 2.0, 3.0, kInfinity}) {
    long double sum = 0;
    double greatest = 0;
    for (const Array& tensor : list) {
      for (const double x : tensor.values()) {
        sum += std::pow(std::abs(x), p);
        greatest = std::max(greatest, std::abs(x));
      }
    }
    const double expected = p == kInfinity ? greatest : std::pow(static_cast<double>(sum), 1 / p);
    EXPECT_NEAR(norm(operands(list), p), expected, 1e-6 * expected) << p;
    EXPECT_NEAR(norm(operands(list), p, kFloat64), expected, 1e-12 * expected) << p;
    EXPECT_EQ(norm({}, p), 0);
  }
}

TEST_P(ListTest, ANormKeepsNanAndInfinityButDoesNotOverflowEarly) {
  Array x(kFloat32, {37}), y(kFloat32, {2});
  y.assign({0x3p100, 0x4p100});
  EXPECT_EQ(norm({y}, 2), 0x5p100);
  for (const double p : {1.0, 2.0, 3.0, kInfinity}) {
    for (const std::int64_t i : {0, 20, 36}) {
      x.randomize(1).set(i, -kInfinity);
      EXPECT_EQ(norm({x, y}, p), kInfinity);
      x.set(i, kNan);
      EXPECT_TRUE(std::isnan(norm({x, y}, p)) && std::isnan(norm({y, x}, p))) << p << ' ' << i;
    }
  }
}

TEST_P(ListTest, GivesTheSameBitsAtAnyThreadCount) {
  constexpr std::int64_t kLargest = 240001;
  std::vector<Array> terms = mixed_list(50, kLargest);
  std::vector<std::vector<unsigned char>> sums_alone;
  std::vector<double> norms_alone;
  for (const int count : {1, 2, 3, 7}) {
    const Threads threads(count);
    const std::vector<Array> sums = mixed_list(1, kLargest);
    EXPECT_FALSE(accumulate(operands(sums), operands(terms), 0.7));
    EXPECT_FALSE(scale(operands(sums), constant_operand(1.1)));
    std::vector<std::vector<unsigned char>> bytes(sums.size());
    std::transform(sums.begin(), sums.end(), bytes.begin(), [](auto& sum) { return sum.bytes(); });
    const std::vector norms{norm(operands(sums), 2), norm(operands(sums), 1, kFloat64)};
    if (count == 1) {
      sums_alone = bytes;
      norms_alone = norms;
    }
    EXPECT_TRUE(bytes == sums_alone) << count << " threads";
    EXPECT_EQ(norms, norms_alone) << count << " threads";

    const double last = terms.back().get(kLargest - 1);
    terms.back().set(kLargest - 1, kNan);
    EXPECT_TRUE(non_finite(operands(terms)) && accumulate(operands(sums), operands(terms)));
    terms.back().set(kLargest - 1, last);
  }
}

ACCRUE_TEST_EVERY_TARGET(ListTest);

}  // namespace
}  // namespace accrue::detail::kernel::test
