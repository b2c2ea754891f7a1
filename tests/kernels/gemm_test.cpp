// Gemm against plain f64 loops, over every layout, type and edge of its blocking.
#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "kernels/families/gemm.h"
#include "tests/kernels/bfloat16_models.h"
#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

enum Layout { RowMajor, ColumnMajor, PaddedRows, PaddedColumns, Gaps, SameRows, SameColumns };

struct Case {
  std::int64_t m, n, k;
  Layout a = RowMajor, b = RowMajor, c = RowMajor;
  ScalarType in = kFloat32, out = kFloat32;
  double alpha = 1;
  bool accumulate = false;
  std::int64_t bias_stride = -1;  // no bias if negative
  std::int64_t batch = 0;         // rank 2 if 0
  bool shared_b = false;          // one B for the whole batch
  bool chained = false;
  bool uneven = false;
  bool invariant = false;
};

std::ostream& operator<<(std::ostream& out, const Case& t) {
  return out << "m " << t.m << ", n " << t.n << ", k " << t.k << ", layouts " << t.a << t.b << t.c
             << ", " << toString(t.in) << " to " << toString(t.out) << ", alpha " << t.alpha
             << ", accumulate " << t.accumulate << ", bias stride " << t.bias_stride << ", batch "
             << t.batch << (t.shared_b ? " sharing B" : "");
}

Array matrix(ScalarType type, std::int64_t rows, std::int64_t columns, Layout layout,
             std::int64_t batch, bool shared = false) {
  const Sizes by_layout[] = {
      {columns, 1}, {1, rows}, {columns + 3, 1}, {1, rows + 5}, {2 * columns + 1, 2},
      {0, 1},       {1, 0}};
  const Sizes& s = by_layout[layout];
  if (batch == 0) return {type, {rows, columns}, s};
  return {type, {batch, rows, columns}, {shared ? 0 : rows * s[0] + columns * s[1], s[0], s[1]}};
}

struct Inputs {
  explicit Inputs(const Case& t)
      : a(matrix(t.in, t.m, t.k, t.a, t.batch)),
        b(matrix(t.in, t.k, t.n, t.b, t.batch, t.shared_b)),
        bias(t.in, {t.n}, {std::max<std::int64_t>(t.bias_stride, 0)}) {
    a.randomize(1);
    b.randomize(2);
    bias.randomize(3);
  }

  Array a, b, bias;
};

class GemmTest : public KernelTest {
 protected:
  // An output that is not to be read starts as NaN.
  static Array output(const Case& t) {
    Array c = matrix(t.out, t.m, t.n, t.c, t.batch);
    if (t.accumulate) c.randomize(4);
    return c;
  }

  static void multiply(const Case& t, const Inputs& in, const Array& c) {
    run(Op::Gemm, {c}, {in.a, in.b, t.bias_stride >= 0 ? Operand(in.bias) : Operand()},
        GemmParams{.alpha = t.alpha,
                   .accumulate = t.accumulate,
                   .chained = t.chained,
                   .uneven = t.uneven,
                   .invariant = t.invariant});
  }

  static void check(const Case& t) { check(t, Inputs(t)); }

  static void check(const Case& t, const Inputs& in) {
    const Array c = output(t);
    const std::vector<double> a = in.a.values(), b = in.b.values(), before = c.values();
    multiply(t, in, c);
    const double wide = epsilon(t.in == kFloat64 ? kFloat64 : kFloat32);
    for (std::int64_t i = 0; i < c.count(); ++i) {
      const double* row = a.data() + i / t.n * t.k;
      const double* matrix = b.data() + i / t.n / t.m * t.k * t.n;
      double sum = 0;
      for (std::int64_t p = 0; p < t.k; ++p) sum += row[p] * matrix[p * t.n + i % t.n];
      const double expected = t.alpha * sum + (t.accumulate ? before[i] : 0) +
                              (t.bias_stride >= 0 ? in.bias.get(i % t.n) : 0);
      // Rounding in the wide type along k, then half a unit of the output's type, once. Equal terms
      // round the same way each time, so with a stride of 0 the error grows faster.
      const auto k = static_cast<double>(t.k);
      const double growth = t.a == SameColumns && t.b == SameRows ? k * k : 2 * k;
      const double tolerance = wide * (growth + 4) + epsilon(t.out) / 2 * std::abs(expected);
      ASSERT_TRUE(near(c.get(i), expected, tolerance)) << "element " << i << " of " << t;
    }
  }

  static void expect_same_bits(const BlockKernel& real, const BlockKernel& model) {
    for (const ScalarType out : {kFloat32, kBFloat16}) {
      const Case t{.m = 48, .n = 80, .k = 100, .in = kBFloat16, .out = out, .accumulate = true};
      const auto bytes = [&](const BlockKernel* kernel) {
        const UseKernel use(kernel);
        const Array c = output(t);
        multiply(t, Inputs(t), c);
        return c.bytes();
      };
      EXPECT_TRUE(bytes(&real) == bytes(&model));
    }
  }
};

TEST_P(GemmTest, MultipliesAKnownPair) {
  for (const ScalarType type : kFloatingTypes) {
    Array a(type, {2, 3}), b(type, {3, 2}), bias(type, {2}), c(type, {2, 2});
    run(Op::Gemm, {c.assign({1, 1, 2, 2})},
        {a.assign({1, 2, 3, 4, 5, 6}), b.assign({1, 0, 2, -1, 0, 3}), bias.assign({10, 20})},
        GemmParams{.alpha = 2, .accumulate = true});
    EXPECT_EQ(c.values(), (std::vector<double>{21, 35, 40, 48})) << toString(type);
  }
}

TEST_P(GemmTest, CoversEveryTileShape) {
  for (std::int64_t m = 1; m <= 7; ++m) {
    for (std::int64_t n = 1; n <= 81; n += n < 17 ? 1 : 8) {
      check({.m = m, .n = n, .k = 27, .accumulate = n % 2 == 0});
      check({.m = m, .n = n, .k = 67, .b = ColumnMajor, .bias_stride = 1});
    }
  }
}

TEST_P(GemmTest, AddsProductsOfEveryShortInnerSize) {
  for (std::int64_t k = 1; k <= 9; ++k) {
    for (const std::int64_t m : {1, 2, 12, 13, 25, 50}) {
      for (const std::int64_t n : {1, 7, 16, 48, 77, 96}) {
        check({.m = m, .n = n, .k = k, .accumulate = true});
        check({.m = m, .n = n, .k = k, .a = ColumnMajor, .c = PaddedRows, .accumulate = true});
      }
    }
    for (const std::int64_t n : {341, 900, 1024}) {
      check({.m = 31, .n = n, .k = k, .a = ColumnMajor, .accumulate = true});
    }
    check({.m = 30, .n = 70, .k = k, .a = Gaps, .b = SameRows, .accumulate = true, .batch = 2});
    check({.m = 70,
           .n = 30,
           .k = k,
           .a = ColumnMajor,
           .b = Gaps,
           .c = ColumnMajor,
           .accumulate = true});
    check({.m = 70,
           .n = 67,
           .k = k,
           .c = ColumnMajor,
           .in = kBFloat16,
           .accumulate = true,
           .batch = 2});
    check({.m = 7, .n = 64, .k = k, .alpha = -2, .accumulate = true});
  }
}

TEST_P(GemmTest, ComputesTheThreeFormsOfALinearLayer) {
  constexpr std::int64_t kIn = 200, kOut = 72;
  for (const std::int64_t rows : {1, 2, 3, 8, 16, 17, 24, 33}) {
    check({.m = rows, .n = kOut, .k = kIn, .b = ColumnMajor, .bias_stride = 1});
    check({.m = rows, .n = kIn, .k = kOut});
    check({.m = kOut, .n = kIn, .k = rows, .a = ColumnMajor, .accumulate = true});
  }
}

TEST_P(GemmTest, CrossesEveryBlockBoundary) {
  for (const auto& [in, out] : {std::pair{kFloat32, kFloat32}, std::pair{kBFloat16, kBFloat16},
                                std::pair{kFloat64, kFloat64}}) {
    const auto typed = [in = in, out = out](Case t) {
      t.in = in;
      t.out = out;
      return t;
    };
    check(typed({.m = 20, .n = 210, .k = 530, .accumulate = true}));
    check(typed({.m = 70, .n = 33, .k = 1100, .a = ColumnMajor, .bias_stride = 1}));
    check(typed({.m = 29, .n = 704, .k = 101, .accumulate = true}));
    check(typed({.m = 14, .n = 1030, .k = 70, .alpha = 2, .bias_stride = 1}));
    check(typed({.m = 5, .n = 1101, .k = 41, .alpha = 0.5}));
    check(typed({.m = 2, .n = 7, .k = 17003, .b = ColumnMajor}));
    check(typed({.m = 7, .n = 2201, .k = 65, .b = ColumnMajor, .bias_stride = 1}));
    check(typed({.m = 130, .n = 300, .k = 3, .accumulate = true, .bias_stride = 2}));
  }
}

TEST_P(GemmTest, MatchesPlainLoopsOnRandomCases) {
  std::mt19937 engine(7);
  const auto below = [&](int limit) { return static_cast<int>(engine() % limit); };
  const auto size = [&] { return 1 + below(std::array{2, 9, 40, 90}[below(4)]); };
  for (int i = 0; i < 500 && !HasFailure(); ++i) {
    Case t{size(), size(), size(), Layout(below(7)), Layout(below(7)), Layout(below(5))};
    t.in = below(3) == 0 ? kFloat32 : kFloatingTypes[below(4)];
    t.out = t.in != kFloat64 && below(2) == 0 ? kFloat32 : t.in;
    t.alpha = below(2) == 0 ? 1 : -0.75;
    t.accumulate = below(2) == 0;
    t.bias_stride = below(6) - 3;
    t.batch = below(4) == 0 ? below(4) : 0;
    t.shared_b = below(2) == 0;
    t.chained = i % 3 == 0;
    t.uneven = i % 4 == 0;
    t.invariant = i % 5 < 2;
    check(t);
  }
}

// Added straight to 1, a term of 2^-25 is lost. So the error counts those in the first chain.
TEST_P(GemmTest, SmallTermsSurviveBesideALargeOne) {
  constexpr std::int64_t kM = 100, kN = 200, kK = 768;
  constexpr double kSmall = 0x1p-25;
  std::vector<double> terms(kM * kK, kSmall);
  for (std::int64_t row = 0; row < kM; ++row) terms[row * kK] = 1;
  Array a(kFloat32, {kM, kK}), b(kFloat32, {kK, kN});
  a.assign(terms);
  b.assign(std::vector<double>(kK * kN, 1));
  for (const auto& [uneven, lost] : {std::pair{false, 128}, {true, 64}}) {
    const Array c(kFloat32, {kM, kN});
    run(Op::Gemm, {c}, {a, b}, GemmParams{.uneven = uneven});
    for (const double sum : c.values()) ASSERT_NEAR(sum, 1 + (kK - 1) * kSmall, lost * kSmall);
  }
}

TEST_P(GemmTest, EveryBfloat16KernelMatchesPlainLoops) {
  for (const BlockKernel* kernel : every_bfloat16_kernel()) {
    const UseKernel use(kernel);
    std::mt19937 engine(8);
    const auto below = [&](int limit) { return static_cast<int>(engine() % limit); };
    const auto size = [&] { return below(3) == 0 ? 16 * (1 + below(4)) : 1 + below(70); };
    std::vector<Case> cases = {{33, 70, 700},
                               {40, 33, 1100, ColumnMajor, ColumnMajor},
                               {70, 460, 770},
                               {70, 40, 1990, ColumnMajor},
                               {70, 70, 1300},
                               {5, 1101, 70},
                               {70, 1030, 32, ColumnMajor},
                               {290, 20, 40, ColumnMajor, RowMajor, ColumnMajor},
                               {3, 7, 6001, RowMajor, ColumnMajor}};
    while (cases.size() < 100) {
      cases.push_back(
          {size(), size(), size(), Layout(below(7)), Layout(below(7)), Layout(below(5))});
      cases.back().batch = below(5) == 0 ? 2 : 0;
    }
    for (Case& t : cases) {
      t.in = kBFloat16;
      t.out = below(2) == 0 ? kFloat32 : kBFloat16;
      t.accumulate = below(2) == 0;
      t.bias_stride = t.accumulate ? -1 : below(4) - 2;
      t.chained = true;
      ASSERT_NO_FATAL_FAILURE(check(t));
    }
  }
}

TEST_P(GemmTest, ChainedProductsHaveTheSameBitsWhenJoinedOrTransposed) {
  constexpr std::int64_t kM = 50, kN = 70;
  for (const BlockKernel* kernel : every_bfloat16_kernel()) {
    const UseKernel use(kernel);
    const std::int64_t unit = GetParam()->table.chain_unit(kBFloat16);
    const GemmParams params{.accumulate = true, .chained = true};
    Array apart(kFloat32, {kM, kN}), joined(kFloat32, {kM, kN}, {1, kM});
    joined.assign(apart.randomize(1).values());

    Array all_a(kBFloat16, {kM, 256}, {1, kM}), all_b(kBFloat16, {256, kN});
    all_a.assign(std::vector<double>(all_a.count()));
    all_b.assign(std::vector<double>(all_b.count()));
    std::int64_t first = 0;
    for (const std::int64_t k : {3, 8, 33, 24, 1}) {
      Array a(kBFloat16, {kM, k}), b(kBFloat16, {k, kN});
      run(Op::Gemm, {apart}, {a.randomize(k), b.randomize(k + 1)}, params);
      for (std::int64_t i = 0; i < a.count(); ++i) all_a.set(i / k * 256 + first + i % k, a.get(i));
      for (std::int64_t i = 0; i < b.count(); ++i) all_b.set(first * kN + i, b.get(i));
      first += ceil_div(k, unit) * unit;
    }
    const Threads threads(3);
    run(Op::Gemm, {joined}, {all_a, all_b}, params);
    EXPECT_TRUE(joined.bytes() == apart.bytes());
  }
}

TEST_P(GemmTest, InvariantRowsHaveTheSameBitsAmongAnyOthersInAnyLayout) {
  std::mt19937 engine(9);
  const auto below = [&](int limit) { return static_cast<int>(engine() % limit); };
  for (int i = 0; i < 40; ++i) {
    const ScalarType type = std::array{kFloat32, kBFloat16, kFloat32, kFloat16, kFloat64}[i % 5];
    Case all{.m = 130,
             .n = 1 + below(i % 2 == 0 ? 20 : 300),
             .k = 1 + below(i % 3 == 0 ? 1200 : 250),
             .b = Layout(below(2)),
             .in = type,
             .out = type,
             .bias_stride = below(2) == 0 ? -1 : 1,
             .uneven = i % 4 == 0,
             .invariant = true};
    const Inputs in(all);
    const Array whole = output(all);
    multiply(all, in, whole);
    for (const std::int64_t rows : {1, 2 + below(14), 16 + below(60)}) {
      Case few = all;
      few.m = rows;
      few.a = Layout(below(5));
      few.c = Layout(below(5));
      const std::int64_t first = below(50);
      Inputs part(few);
      for (std::int64_t j = 0; j < part.a.count(); ++j) part.a.set(j, in.a.get(first * all.k + j));
      const Array c = output(few);
      multiply(few, part, c);
      for (std::int64_t j = 0; j < c.count(); ++j)
        ASSERT_EQ(c.get(j), whole.get(first * all.n + j)) << few;
    }
  }
}

TEST_P(GemmTest, InvariantSumHasTheSameBitsWhenCutAtItsBlocks) {
  for (const BlockKernel* kernel : every_bfloat16_kernel()) {
    const UseKernel use(kernel);
    for (const ScalarType type : {kFloat32, kBFloat16}) {
      constexpr std::int64_t kM = 110, kN = 37, kK = 1000;
      const GemmParams params{.accumulate = true, .invariant = true, .block = 64};
      Array a(type, {kM, kK}, {1, kM}), b(type, {kK, kN}), whole(kFloat32, {kM, kN});
      Array cut(kFloat32, {kM, kN}, {1, kM});
      cut.assign(whole.randomize(1).values());
      run(Op::Gemm, {whole}, {a.randomize(2), b.randomize(3)}, params);
      std::int64_t first = 0;
      for (const std::int64_t k : {64, 832, 64, 40}) {
        Array left(type, {kM, k}), right(type, {k, kN});
        for (std::int64_t i = 0; i < left.count(); ++i)
          left.set(i, a.get(i / k * kK + first + i % k));
        for (std::int64_t i = 0; i < right.count(); ++i) right.set(i, b.get(first * kN + i));
        run(Op::Gemm, {cut}, {left, right}, params);
        first += k;
      }
      EXPECT_TRUE(cut.bytes() == whole.bytes());
    }
  }
}

TEST_P(GemmTest, Avx512Bfloat16GivesTheBitsOfItsModel) {
  const BlockKernel* const real = cpu::gemm::avx512_bfloat16_kernel();
  if (!real) GTEST_SKIP() << "This CPU does not have AVX512-BF16.";
  expect_same_bits(*real, kAvx512Model);
}

TEST_P(GemmTest, AmxGivesTheBitsOfItsModel) {
  const BlockKernel* const real = cpu::gemm::amx_kernel();
  if (!real) GTEST_SKIP() << "This CPU does not have AMX, or Linux does not allow its use.";
  expect_same_bits(*real, kAmxModel);
}

TEST(Bfloat16Kernels, OneThatFailsItsTrialIsNamedAndPassedOver) {
  BlockKernel broken = kAmxModel;
  broken.name = "broken";
  broken.multiply = [](const cpu::gemm::Block& block) {
    cpu::gemm::Block shorter = block;
    shorter.steps -= kAmxModel.step_unit;
    kAmxModel.multiply(shorter);
  };
  static std::string reported;
  const auto before =
      cpu::on_unsound_instructions.exchange([](const char* name) noexcept { reported += name; });
  for (const BlockKernel* sound : {&kAvx512Model, &kAmxModel}) {
    EXPECT_EQ(cpu::gemm::if_sound(sound), sound);
  }
  EXPECT_EQ(cpu::gemm::if_sound(nullptr), nullptr);
  EXPECT_EQ(cpu::gemm::if_sound(&broken), nullptr);
  EXPECT_EQ(std::exchange(reported, ""), "broken");
  cpu::on_unsound_instructions = before;
}

// In f64 the product is Eigen's. Small integers make every sum exact, whatever its order.
TEST_P(GemmTest, EqualsEigenOnProductsTooLargeForPlainLoops) {
  const Case cases[] = {{150, 700, 400, ColumnMajor, RowMajor},
                        {130, 520, 1100, RowMajor, ColumnMajor},
                        {400, 370, 200, RowMajor, RowMajor, Gaps},
                        {9, 1024, 70},
                        {31, 512, 70},
                        {3, 40, 9001, ColumnMajor, RowMajor}};
  for (Case t : cases) {
    std::vector<double> results[2];
    for (const ScalarType type : {kFloat32, kFloat64}) {
      t.in = t.out = type;
      const Array a = matrix(type, t.m, t.k, t.a, 0), b = matrix(type, t.k, t.n, t.b, 0);
      std::minstd_rand engine;
      for (const Array* input : {&a, &b}) {
        const auto next = [&] { return static_cast<float>(engine() % 9) - 4; };
        if (type == kFloat32) {
          std::generate_n(static_cast<float*>(input->address(0)), input->count(), next);
        } else {
          std::generate_n(static_cast<double*>(input->address(0)), input->count(), next);
        }
      }
      const Array c = output(t);
      run(Op::Gemm, {c}, {a, b}, GemmParams());
      results[type == kFloat64] = c.values();
    }
    EXPECT_TRUE(results[0] == results[1]) << t;
  }
}

TEST_P(GemmTest, AnEmptySumLeavesTheOutputAndTheBias) {
  for (const ScalarType type : kFloatingTypes) {
    for (const Layout c : {RowMajor, ColumnMajor}) {
      check({5, 19, 0, RowMajor, RowMajor, c, type, type});
      check({5, 19, 0, RowMajor, RowMajor, c, type, type, 2, true, 1, 3});
    }
  }
}

TEST_P(GemmTest, AnEmptyOutputIsNotTouched) {
  check({.m = 0, .n = 4, .k = 3});
  check({.m = 4, .n = 0, .k = 3, .bias_stride = 1});
}

TEST_P(GemmTest, InfinityAndNanReachOnlyTheirOwnRowAndColumn) {
  for (const std::int64_t m : {2, 7, 20}) {
    for (const Layout b : {RowMajor, ColumnMajor}) {
      const Case t{.m = m, .n = 21, .k = 69, .b = b};
      Inputs in(t);
      in.a.set(t.k - 1, std::numeric_limits<double>::infinity());
      in.b.set((t.k - 2) * t.n + 3, -std::numeric_limits<double>::infinity());
      in.b.set(t.n - 1, std::numeric_limits<double>::quiet_NaN());
      check(t, in);
    }
  }
}

TEST_P(GemmTest, HalfPrecisionIsSummedInFloatAcrossAllOfK) {
  // Sums reach 6000 and fall back to 1, which neither type could add to 6000.
  constexpr std::int64_t kLength = 12001;
  std::vector<double> terms(kLength, 1);
  std::fill(terms.begin() + kLength / 2 + 1, terms.end(), -1);
  for (const ScalarType type : {kFloat16, kBFloat16}) {
    Array a(type, {20, kLength}, {0, 1}), b(type, {kLength, 20}, {0, 0}), c(type, {20, 20});
    for (std::int64_t p = 0; p < kLength; ++p) a.set(p, terms[p]);
    b.set(0, 1);
    run(Op::Gemm, {c}, {a, b}, GemmParams());
    EXPECT_EQ(c.values(), std::vector<double>(400, 1)) << toString(type);
  }
}

TEST_P(GemmTest, GivesTheSameBitsAtAnyThreadCount) {
  const Case cases[] = {
      {.m = 8, .n = 250, .k = 785, .b = ColumnMajor, .bias_stride = 1},
      {.m = 8, .n = 603, .k = 300},
      {.m = 250, .n = 403, .k = 8, .a = ColumnMajor, .alpha = 0.3, .accumulate = true},
      {.m = 250, .n = 403, .k = 7, .a = ColumnMajor, .accumulate = true},
      {.m = 9, .n = 9001, .k = 8, .accumulate = true},
      {.m = 101, .n = 299, .k = 300, .b = ColumnMajor, .bias_stride = 1},
      {.m = 90, .n = 70, .k = 300, .c = ColumnMajor, .in = kBFloat16, .accumulate = true},
      {.m = 50, .n = 45, .k = 130, .batch = 5},
      {.m = 17, .n = 33, .k = 64, .b = ColumnMajor, .batch = 31},
      {.m = 200, .n = 390, .k = 20, .in = kFloat64, .out = kFloat64},
  };
  for (const Case& t : cases) {
    const Inputs in(t);
    std::vector<unsigned char> alone;
    for (const int count : {1, 2, 3, 7}) {
      const Threads threads(count);
      const Array c = output(t);
      multiply(t, in, c);
      if (count == 1) alone = c.bytes();
      EXPECT_TRUE(c.bytes() == alone) << count << " threads, " << t;
    }
  }
}

TEST_P(GemmTest, GivesTheSameBitsAtAnyAlignment) {
  const Case cases[] = {{1, 1, 99}, {1, 37, 99}, {37, 1, 99}, {5, 6, 7}, {23, 29, 99}};
  for (const ScalarType type : {kFloat32, kFloat64}) {
    for (Case t : cases) {
      for (const Layout b : {RowMajor, ColumnMajor}) {
        t.in = t.out = type;
        t.b = b;
        // Items of a batch that differ only in where they start.
        const std::int64_t item = (t.m + t.n) * t.k * 16 + 1;
        const Inputs in(t);
        const Operand right = in.b;
        Array as(type, {8, t.m, t.k}, {item, t.k, 1});
        Array bs(type, {8, t.k, t.n}, {item, right.strides[0], right.strides[1]});
        Array cs(type, {8, t.m, t.n}, {item, t.n, 1});
        for (std::int64_t i = 0; i < as.count(); ++i) as.set(i, in.a.get(i % in.a.count()));
        for (std::int64_t i = 0; i < bs.count(); ++i) bs.set(i, in.b.get(i % in.b.count()));
        run(Op::Gemm, {cs}, {as, bs}, GemmParams());
        const std::vector<double> c = cs.values();
        EXPECT_TRUE(std::equal(c.begin() + t.m * t.n, c.end(), c.begin())) << t;
      }
    }
  }
}

ACCRUE_TEST_EVERY_TARGET(GemmTest);

}  // namespace
}  // namespace accrue::detail::kernel::test
