// Indexing, against plain loops.
#include <random>

#include "kernels/families/indexing.h"
#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

using Values = std::vector<double>;
constexpr std::int64_t kSkipped = -100;
constexpr IndexParams kSkipping{.skip = kSkipped};

Array random_index(std::mt19937& engine, std::int64_t count, std::int64_t limit) {
  Array index(kInt64, {count}, {static_cast<std::int64_t>(1 + engine() % 2)});
  for (std::int64_t i = 0; i < count; ++i)
    index.set(i, engine() % 6 == 0 ? kSkipped : static_cast<std::int64_t>(engine()) % limit);
  return index;
}

Array random_array(std::mt19937& engine, ScalarType type, const Sizes& sizes) {
  Array array(type, sizes, random_strides(engine, sizes));
  array.randomize(engine(), 0, 9);
  return array;
}

class Indexing : public KernelTest {
 protected:
  static void check_rows(std::mt19937& engine, ScalarType type, ScalarType term_type,
                         const Sizes& sizes, std::int64_t count) {
    const std::int64_t length = sizes[2];
    const Array table = random_array(engine, type, sizes);
    const Array index = random_index(engine, count, sizes[1]);
    const Array rows = random_array(engine, type, {sizes[0], count, length});
    const Array terms = random_array(engine, term_type, rows.sizes());
    Values gathered(rows.count());
    Values sums = table.values();
    const ScalarType wide = type == kFloat64 ? type : kFloat32;
    for (std::int64_t i = 0; i < rows.count(); ++i) {
      const auto entry = static_cast<std::int64_t>(index.get(i / length % count));
      if (entry == kSkipped) continue;
      const std::int64_t at = (i / length / count * sizes[1] + entry) * length + i % length;
      gathered[i] = table.get(at);
      sums[at] = rounded(wide, sums[at] + rounded(wide, terms.get(i)));
    }
    run(Op::Gather, {rows}, {table, index}, kSkipping);
    ASSERT_EQ(rows.values(), gathered);
    if (!isFloatingType(type)) return;
    const Values original = table.values();
    for (double& sum : sums) sum = rounded(type, sum);
    run(Op::ScatterAdd, {table}, {terms, index}, kSkipping);
    ASSERT_EQ(table.values(), sums);
    run(Op::Scatter, {table}, {rows, index}, kSkipping);
    ASSERT_EQ(table.values(), original);
  }
};
ACCRUE_TEST_EVERY_TARGET(Indexing);

TEST_P(Indexing, RowsAreGatheredAndSummedInOrderWithOneRounding) {
  std::mt19937 engine(1);
  for (int trial = 0; trial < 140; ++trial) {
    SCOPED_TRACE(trial);
    check_rows(engine, kAllTypes[trial % kScalarTypeCount], kFloatingTypes[trial % 4],
               {1 + trial % 3, 1 + trial % 5, trial % 37}, trial % 13);
  }
}

TEST_P(Indexing, ThreadsKeepThatOrder) {
  const Threads threads(3);
  std::mt19937 engine(2);
  check_rows(engine, kFloat32, kFloat32, {1, 20, 1100}, 70);
  check_rows(engine, kBFloat16, kBFloat16, {1, 20, 1100}, 80);
}

TEST_P(Indexing, PickAndPlaceUseOneColumnOfEachRow) {
  std::mt19937 engine(3);
  for (int trial = 0; trial < 42; ++trial) {
    const std::int64_t count = trial % 9;
    const std::int64_t length = 1 + trial % 11;
    const Array matrix = random_array(engine, kAllTypes[trial % kScalarTypeCount], {count, length});
    const Array column = random_array(engine, matrix.dtype(), {count});
    const Array index = random_index(engine, count, length);
    Values picked(count);
    Values placed(matrix.count());
    for (std::int64_t i = 0; i < count; ++i) {
      const auto entry = static_cast<std::int64_t>(index.get(i));
      if (entry != kSkipped)
        picked[i] = placed[i * length + entry] = matrix.get(i * length + entry);
    }
    run(Op::Pick, {column}, {matrix, index}, kSkipping);
    ASSERT_EQ(column.values(), picked);
    run(Op::Place, {matrix}, {column, index}, kSkipping);
    ASSERT_EQ(matrix.values(), placed);
  }
}

TEST_P(Indexing, ABadIndexIsReportedBeforeAnyWrite) {
  const struct {
    Op op;
    Sizes out;
    Sizes in;
  } cases[] = {{Op::Gather, {1, 2, 4}, {1, 3, 4}},
               {Op::Gather, {1, 2, 0}, {1, 3, 0}},
               {Op::Scatter, {1, 3, 4}, {1, 2, 4}},
               {Op::ScatterAdd, {1, 3, 4}, {1, 2, 4}},
               {Op::Pick, {2}, {2, 3}},
               {Op::Place, {2, 3}, {2}}};
  for (const auto& call : cases) {
    for (const double bad : {3.0, -1.0, 0x1p32, double{kSkipped}}) {
      Array out(kFloat32, call.out);
      const auto before = out.randomize(1).bytes();
      const Status status =
          try_run(call.op, {out},
                  {Array(kFloat32, call.in).randomize(2), Array(kInt64, {2}).assign({0, bad})},
                  IndexParams());
      EXPECT_EQ(status.code, Status::BadIndex);
      EXPECT_EQ(status.value, bad);
      EXPECT_EQ(out.bytes(), before);
    }
  }
}

TEST_P(Indexing, UniqueSortsAndLocatesEachValue) {
  const Array distinct(kInt64, {6});
  const Array positions(kInt64, {6});
  const Array count(kInt64, {});
  run(Op::Unique, {distinct, positions, count}, {Array(kInt64, {6}).assign({9, -2, 9, 4, 4, 9})});
  EXPECT_EQ(count.get(0), 3);
  EXPECT_EQ((Values{distinct.get(0), distinct.get(1), distinct.get(2)}), (Values{-2, 4, 9}));
  EXPECT_EQ(positions.values(), (Values{2, 0, 2, 1, 1, 2}));
  const Array none(kInt64, {0});
  run(Op::Unique, {none, none, count}, {none});
  EXPECT_EQ(count.get(0), 0);
}

}  // namespace
}  // namespace accrue::detail::kernel::test
