// What the op table's small rows cannot show of indexing, scans and sorting.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using indexing::None;
using indexing::Slice;

class Indexing : public DeviceTest {
 protected:
  static constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();
  static constexpr ScalarType kTypes[] = {kBool,    kUInt8,    kInt8,    kInt32,  kInt64,
                                          kFloat16, kBFloat16, kFloat32, kFloat64};

  using Integers = std::vector<std::int64_t>;

  static Tensor random_integers(std::int64_t high, IntArrayRef sizes) {
    return randint(high, sizes, options(kInt64));
  }
  /// A device raises a bad index at the next wait.
  static void wait() { current_stream(device()).synchronize(); }
};

TEST_F(Indexing, EveryTypeIsMovedAndAdded) {
  for (const ScalarType type : kTypes) {
    SCOPED_TRACE(type);
    const Tensor x = constant({1, 0, 1}, type);
    const Tensor index = indices({1, 2, 2}).to(kInt32);
    EXPECT_THAT(x.gather(0, index), Holds({0, 1, 1}));
    EXPECT_THAT(x.scatter(0, index, constant({1, 1, 0}, type)), Holds({1, 1, 0}));
    EXPECT_THAT(x.scatter_add(0, index, constant({1, 1, 1}, type)),
                Holds({1, 1, type == kBool ? 1 : 3}));
    EXPECT_THAT(x.argsort(), Holds({1, 0, 2}));
    EXPECT_THAT(x.cumsum(0), Holds({1, 1, 2}));
    EXPECT_EQ(x.cumsum(0).dtype(), isFloatingType(type) ? type : kInt64);
  }
}

TEST_F(Indexing, LargeIntegersAreExact) {
  constexpr std::int64_t kLarge = (std::int64_t{1} << 60) + 1;
  const Tensor x = indices({kLarge + 1, -kLarge, kLarge});
  EXPECT_EQ(to_vector<std::int64_t>(std::get<0>(x.sort())),
            (Integers{-kLarge, kLarge, kLarge + 1}));
  EXPECT_EQ(to_vector<std::int64_t>(x.cumsum(0)), (Integers{kLarge + 1, 1, kLarge + 1}));
  EXPECT_EQ(x.index_add(0, indices({2}), indices({1}))[2].item<std::int64_t>(), kLarge + 1);
}

TEST_F(Indexing, ManyRepeatsAreAddedInOrderAndTheLastWriteStays) {
  const Tensor index = random_integers(5, {2, 50});
  const Tensor source = randn({2, 50}, options());
  const Integers entries = to_vector<std::int64_t>(index);
  const std::vector<float> values = to_vector<float>(source);
  std::vector<float> sums(10), lasts(10);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    sums[i / 50 * 5 + entries[i]] += values[i];
    lasts[i / 50 * 5 + entries[i]] = values[i];
  }
  EXPECT_EQ(to_vector<float>(zeros({2, 5}, options()).scatter_add_(1, index, source)), sums);
  EXPECT_EQ(to_vector<float>(zeros({2, 5}, options()).scatter_(1, index, source)), lasts);
}

TEST_F(Indexing, HalfPrecisionSumsAreRoundedOnce) {
  // One by one, bfloat16 would stop at 256.
  const Tensor units = ones({300, 2}, options(kBFloat16));
  const Tensor index = zeros({300}, options(kInt64));
  for (const std::int64_t rows : {2, 4000}) {
    const Tensor sums = zeros({rows, 2}, units.options());
    EXPECT_THAT(sums.index_add_(0, index, units)[0], IsAll(300));
    EXPECT_THAT(sums.scatter_add_(0, index.unsqueeze(1) + indices({0, 1}), units).slice(0, 0, 2),
                Holds({{600, 300}, {0, 300}}));
  }
  EXPECT_THAT(units.cumsum(0)[-1], IsAll(300));
}

TEST_F(Indexing, AWiderGradientIsNotRoundedOnTheWay) {
  const Tensor x = leaf({{1, 2}}, kBFloat16).set_grad_dtype(kFloat32);
  x.take(zeros({257}, options(kInt64))).sum().backward();
  EXPECT_THAT(x.grad(), Holds({{257, 0}}));
}

TEST_F(Indexing, AnOperandMayOverlapTheDestination) {
  const Tensor x = constant({1, 2, 3});
  EXPECT_THAT(x.scatter_(0, indices({1, 2, 0}), x), Holds({3, 1, 2}));
  const Tensor order = indices({1, 2, 0});
  EXPECT_THAT(order.scatter_(0, order, indices({7, 8, 9})), Holds({9, 7, 8}));
}

TEST_F(Indexing, OnlyThePartOfASourceThatIsUsedGetsAGradient) {
  const Tensor source = leaf({{1, 2}, {3, 4}});
  const Tensor result = zeros({1, 3}, options()).scatter(1, indices({{2}}), source);
  EXPECT_THAT(result, Holds({{0, 0, 1}}));
  result.sum().backward();
  EXPECT_THAT(source.grad(), Holds({{1, 0}, {0, 0}}));
}

TEST_F(Indexing, BasicIndicesGiveViews) {
  const Tensor x = zeros({2, 3}, options());
  x.index({Slice(), indices(-1)}) += 1;
  x.index({0, Slice(None, -1)}) = 2;
  x.index({indices({1})}) += 5;
  EXPECT_THAT(x, Holds({{2, 2, 1}, {0, 0, 1}}));
  EXPECT_FALSE(x.index({Slice()}).is_same(x));
}

TEST_F(Indexing, IndicesMayBeOnTheCpu) {
  const Tensor x = constant({{1, 2}, {3, 4}});
  EXPECT_THAT(x.index({tensor({1, 0}), tensor({true, false})}), Holds({3, 1}));
  EXPECT_THAT(x.index_put_({tensor({true, false})}, tensor(9.0)), Holds({{9, 9}, {3, 4}}));
}

TEST_F(Indexing, ABadIndexWritesNothing) {
  const Tensor x = zeros({2, 3}, options());
  const Tensor units = ones({2, 2}, options());
  // A GPU skips only the bad entries, so there all of them are bad.
  const int other = device().is_cuda() ? 3 : 0;
  EXPECT_ERROR((x.scatter_(1, indices({{other, 3}}), units), wait()), "scatter_", "index 3 ",
               "[0, 3)");
  EXPECT_ERROR((x.index_add_(1, indices({-1, other}), units), wait()), "index_add_", "index -1 ");
  EXPECT_ERROR((x.index_fill_(1, indices({-4, other}), 1), wait()), "index_fill_", "index -4 ");
  // As one number, [0, 3] would be the element [1, 0].
  EXPECT_ERROR((x.index_put_({indices({0, 0}), indices({other, 3})}, 1), wait()), "index_put_",
               "index 3 ");
  EXPECT_ERROR((x.index_put_({indices({2}), indices({0})}, 1), wait()), "index_put_", "index 2 ");
  EXPECT_THAT(x, IsAll(0));
  EXPECT_ERROR((x.gather(0, indices({{2}})), wait()), "gather", "index 2 ", "[0, 2)");
  EXPECT_ERROR((x.take(indices({6})), wait()), "take", "index 6 ");
  const Tensor hollow = zeros({2, 0}, options());
  EXPECT_ERROR((hollow.index_copy(0, indices({2}), hollow.slice(0, 1)), wait()), "index_copy",
               "index 2 ");
}

TEST_F(Indexing, BadArgumentsAreNamed) {
  const Tensor x = zeros({2, 3}, options());
  const Tensor one = indices({0});
  EXPECT_ERROR(x.gather(1, one), "gather", "[1]", "[2, 3]");
  EXPECT_ERROR(x.gather(1, indices({{0}, {0}, {0}})), "gather", "[3, 1]");
  EXPECT_ERROR(x.gather(1, x), "gather", "int64 or int32", "float32");
  EXPECT_ERROR(x.gather(1, indices({{0}}), true), "sparse_grad");
  EXPECT_ERROR(x.scatter(1, indices({{0, 1}}), x.slice(1, 2)), "scatter", "[2, 1]", "[1, 2]");
  EXPECT_ERROR(x.scatter_(1, indices({{0}}), x.to(kFloat64)), "scatter_", "float64", "float32");
  EXPECT_ERROR(leaf({1}).scatter_(0, one, 1), "scatter_", "leaf");
  EXPECT_ERROR(x.index_add(0, one, x), "index_add", "[2, 3]", "[1, 3]");
  EXPECT_ERROR(x.index_fill(0, one, x), "index_fill", "[2, 3]");
  EXPECT_ERROR(x.take_along_dim(one, 1), "take_along_dim", "[1]");
  EXPECT_ERROR(x.masked_select(x), "masked_select", "bool");
  EXPECT_ERROR(x.index({0, 0, 0}), "index", "too many", "[2, 3]");
  EXPECT_ERROR(x.index({Slice(), 3}), "index 3", "[-3, 3)");
  EXPECT_ERROR(x.index({"...", 0, "..."}), "2 ellipses");
  EXPECT_ERROR(x.index({".."}), "\"..\"");
  EXPECT_ERROR(x.index({Slice(None, None, -1)}), "step", "-1");
  EXPECT_ERROR(Slice(0, 1, 0), "step");
  EXPECT_ERROR(x.index({x[0] == 0}), "mask", "[3]", "[2, 3]");
  EXPECT_ERROR(x.index({x}), "index", "float32");
  EXPECT_ERROR(x.index({indices({0, 1}), indices({0, 1, 2})}), "index", "[2]", "[3]");
  EXPECT_ERROR(x.index_put_({one}, x), "index_put_", "[2, 3]", "[1, 3]");
  EXPECT_ERROR(x.topk(4), "topk", "4", "3 elements");
  EXPECT_ERROR(x.slice(1, 3).median(1), "median", "empty");
  EXPECT_ERROR(x.cumsum(2), "cumsum", "dimension 2");
  EXPECT_ERROR(searchsorted(x, x[0]), "searchsorted", "[2, 3]", "[3]");
  EXPECT_ERROR(searchsorted(x, x, false, true, "left"), "searchsorted", "left");
  EXPECT_ERROR(bucketize(x, x), "bucketize", "vector");
  EXPECT_ERROR(indices({1, -2}).bincount(), "bincount", "-2");
  EXPECT_ERROR(x.repeat_interleave(indices({1, -2}), 0), "repeat_interleave", "-2");
  EXPECT_ERROR(x.repeat_interleave(indices({1, 2}), 1), "repeat_interleave", "[2]", "3 slices");
  EXPECT_ERROR(x.repeat_interleave(2, 0, 5), "output_size is 5", "4");
}

TEST_F(Indexing, LongScansCarryOn) {
  constexpr std::int64_t kLength = 64 * 64 + 70;
  const Tensor counts = arange(1, kLength + 1, options(kInt64));
  EXPECT_TRUE(equal(counts.cumsum(0) * 2, counts * (counts + 1)));

  // The product of 2, 1/2, 2 ... is 2 or 1, and element i is a factor of all products from i on.
  const Tensor x = constant({{2.0}, {0.5}}).expand({75, 2, 2}).reshape({150, 2}).requires_grad_();
  const Tensor products = x.cumprod(0);
  EXPECT_THAT(products.view({75, 2, 2}).select(1, 0), IsAll(2));
  EXPECT_THAT(products.view({75, 2, 2}).select(1, 1), IsAll(1));
  products.sum().backward();
  EXPECT_THAT(x.grad().index({Slice(None, None, 2), 1}), IsCloseTo(arange(75, 0, -1) * 1.5, 0));
}

TEST_F(Indexing, NanSortsLastAndIsTheMedian) {
  for (const ScalarType type : {kFloat16, kFloat32, kFloat64}) {
    const Tensor x = constant({kNan, 1.0, -kInfinity, -kNan, kInfinity, -1.0}, type);
    EXPECT_THAT(x.argsort(), Holds({2, 5, 1, 4, 0, 3}));
    EXPECT_THAT(x.argsort(0, true), Holds({0, 3, 4, 1, 5, 2}));
    EXPECT_THAT(std::get<1>(x.slice(0, 1).median(0)), Holds(2));
    EXPECT_TRUE(std::isnan(x.median().item<double>()));
    EXPECT_THAT(searchsorted(constant({0, 2}, type), x), Holds({2, 1, 0, 2, 2, 0}));
  }
}

TEST_F(Indexing, LongLinesSortStably) {
  const Tensor x = random_integers(9, {130, 2}) - 4;
  for (const ScalarType type : {kInt32, kInt64, kFloat32}) {
    const Tensor order = x.to(type).argsort(0, true);
    for (const std::int64_t column : {0, 1}) {
      const Integers line = to_vector<std::int64_t>(x.select(1, column));
      Integers expected(line.size());
      std::iota(expected.begin(), expected.end(), 0);
      std::ranges::stable_sort(expected, std::greater(), [&](std::int64_t i) { return line[i]; });
      EXPECT_EQ(to_vector<std::int64_t>(order.select(1, column)), expected);
    }
    EXPECT_TRUE(equal(std::get<1>(x.to(type).topk(2, 0)), order.slice(0, 0, 2)));
  }
}

TEST_F(Indexing, TiesShareTheMediansGradient) {
  const Tensor x = leaf({2, 1, 2, 3});
  x.median().backward();
  EXPECT_THAT(x.grad(), Holds({0.5, 0.0, 0.5, 0.0}));
}

TEST_F(Indexing, SearchFindsEveryPlaceAtEveryLength) {
  for (std::int64_t length = 0; length < 10; ++length) {
    const Tensor places = arange(length + 1, options(kInt64));
    EXPECT_TRUE(equal(searchsorted(places.slice(0, 1), places + 0.5), places)) << length;
  }
}

TEST_F(Indexing, BincountSumsWeights) {
  const Tensor weights = leaf({0.5, 1.0, 2.0});
  const Tensor sums = indices({2, 0, 2}).bincount(weights);
  EXPECT_THAT(sums, Holds({1.0, 0.0, 2.5}));
  sums.backward(constant({1, 2, 3}));
  EXPECT_THAT(weights.grad(), Holds({3, 1, 3}));
}

TEST_F(Indexing, MultinomialFollowsItsWeights) {
  constexpr std::int64_t kDraws = 2000;
  const Tensor weights = constant({1, 0, 3, 4});
  const auto shares = [](const Tensor& drawn) { return drawn.cpu().bincount({}, 4) / kDraws; };
  // Four standard deviations are at most 0.045.
  EXPECT_THAT(shares(weights.multinomial(kDraws, true)), Holds({0.125, 0.0, 0.375, 0.5}, 0.035));
  const Tensor drawn = weights.expand({kDraws, 4}).multinomial(3);
  EXPECT_THAT(drawn.sum(1), IsAll(0 + 2 + 3));
  EXPECT_THAT(shares(drawn.select(1, 0)), Holds({0.125, 0.0, 0.375, 0.5}, 0.035));
  // Category j comes second with probability p[j] times the sum of p[i] / (1 - p[i]) over the
  // others.
  EXPECT_THAT(shares(drawn.select(1, 1)), Holds({0.2, 0.0, 3 / 7.0, 13 / 35.0}, 0.035));
}

TEST_F(Indexing, MultinomialTakesAGenerator) {
  const Tensor weights = ones({20}, options());
  for (const bool replacement : {false, true}) {
    const Tensor first = weights.multinomial(20, replacement, Generator(5));
    EXPECT_TRUE(equal(weights.multinomial(20, replacement, Generator(5)), first));
    EXPECT_FALSE(equal(weights.multinomial(20, replacement, Generator(6)), first));
  }
}

TEST_F(Indexing, MultinomialRefusesBadProbabilities) {
  EXPECT_ERROR(constant({1.0, -0.5}).multinomial(1), "multinomial", "-0.5");
  EXPECT_ERROR(constant({1.0, kNan}).multinomial(1), "multinomial", "nan");
  EXPECT_ERROR(constant({1.0, kInfinity}).multinomial(1, true), "multinomial", "inf");
  EXPECT_ERROR(constant({{1, 0}, {0, 0}}).multinomial(1), "multinomial", "row 1");
  EXPECT_ERROR(constant({1, 1}).multinomial(3), "3 samples", "2 categories");
  EXPECT_ERROR(constant({1, 1}).multinomial(0), "multinomial", "is 0");
}

TEST(IndexingThreads, TheCountChangesNoBit) {
  manual_seed(1);
  const Tensor x = randn({96, 1024});
  const Tensor index = randint(96, {96, 1024});
  const auto results = [&](int threads) {
    const int before = get_num_threads();
    set_num_threads(threads);
    const Tensor all = stack({x.gather(0, index), x.scatter(0, index, x), x.scatter(1, index, x),
                              x.scatter_add(0, index, x), x.scatter_add(1, index, x), x.cumsum(0),
                              x.cumsum(1), std::get<0>(x.sort())});
    set_num_threads(before);
    return all;
  };
  EXPECT_TRUE(equal(results(3), results(1)));
}

}  // namespace
}  // namespace accrue::test
