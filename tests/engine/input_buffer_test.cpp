// InputBuffer::add: the sums, and whose memory they may use.
#include <utility>

#include "tests/support/probes.h"

namespace accrue::test {
namespace {

using autograd::InputBuffer;

class InputBufferTest : public DeviceTest {
 protected:
  /// Adds `grad` to the slot, and returns where its elements were.
  const void* add(Tensor grad) {
    const void* address = grad.is_sparse() ? nullptr : grad.data_ptr();
    buffer.add(0, std::move(grad));
    return address;
  }

  NoGradGuard as_in_backward;
  InputBuffer buffer{1};
};

TEST_F(InputBufferTest, SlotOutOfRangeIsAnErrorEvenWithoutAGradient) {
  EXPECT_ERROR(buffer.add(7, constant({1})), "InputBuffer", "7", "1");
  EXPECT_ERROR(buffer.add(1, Tensor()), "InputBuffer", "1");
  EXPECT_ERROR(buffer[3], "3");
}

TEST_F(InputBufferTest, UndefinedGradientChangesNothing) {
  buffer.add(0, Tensor());
  EXPECT_FALSE(buffer[0].defined());
  const void* first = add(constant({1, 2}));
  buffer.add(0, Tensor());
  EXPECT_EQ(buffer[0].data_ptr(), first);
  EXPECT_EQ(buffer[0]._version(), 0);
  EXPECT_THAT(buffer[0], Holds({1, 2}));
}

TEST_F(InputBufferTest, FirstGradientIsMovedIn) {
  const Tensor grad = constant({1, 2});
  add(grad);
  EXPECT_TRUE(buffer[0].is_same(grad));
  EXPECT_EQ(grad.use_count(), 2U);
}

TEST_F(InputBufferTest, SlotsAreSummedApartAndMayStayEmpty) {
  InputBuffer wide(5);
  wide.add(4, constant({1}));
  wide.add(0, constant({10, 20}));
  wide.add(4, constant({2}));
  const variable_list sums = InputBuffer::variables(std::move(wide));
  ASSERT_EQ(sums.size(), 5U);
  EXPECT_THAT(sums[0], Holds({10, 20}));
  EXPECT_FALSE(sums[2].defined());
  EXPECT_THAT(sums[4], Holds({3}));
}

TEST_F(InputBufferTest, MayStartFromGradients) {
  const Tensor kept = constant({1, 2});
  InputBuffer started(variable_list{kept, Tensor()});
  started.add(0, constant({10, 20}));
  started.add(1, constant({5}));
  EXPECT_THAT(started[0], Holds({11, 22}));
  EXPECT_THAT(started[1], Holds({5}));
  EXPECT_THAT(kept, Holds({1, 2}));
}

TEST_F(InputBufferTest, SumIsFreshAndDifferentiableInGradMode) {
  const AutoGradMode recording(true);
  const Tensor x = leaf({1, 2});
  const void* first = add(x * 2);
  add(x * x);
  EXPECT_NE(buffer[0].data_ptr(), first);
  EXPECT_THAT(buffer[0], Holds({3, 8}));
  EXPECT_THAT(grad_of(buffer[0].sum(), x), Holds({4, 6}));
}

TEST_F(InputBufferTest, SumsIntoAGradientThatNobodyElseHolds) {
  const void* first = add(constant({1, 2}));
  add(constant({10, 20}));
  add(constant({100}).expand({2}));
  EXPECT_EQ(buffer[0].data_ptr(), first);
  EXPECT_THAT(buffer[0], Holds({111, 122}));
}

TEST_F(InputBufferTest, SumsIntoATransposedGradient) {
  Tensor transposed = constant({{1, 2}, {3, 4}}).t();
  const void* first = add(std::move(transposed));
  add(constant({{10, 20}, {30, 40}}));
  EXPECT_EQ(buffer[0].data_ptr(), first);
  EXPECT_THAT(buffer[0], Holds({{11, 23}, {32, 44}}));
}

TEST_F(InputBufferTest, DoesNotSumIntoAnExpandedGradient) {
  Tensor expanded = constant({1}).expand({3});
  add(std::move(expanded));
  add(constant({10, 20, 30}));
  EXPECT_THAT(buffer[0], Holds({11, 21, 31}));
}

TEST_F(InputBufferTest, NeverChangesWhatTheCallerCanSee) {
  using Share = Tensor (*)(const Tensor&);
  for (const Share share :
       {+[](const Tensor& x) { return x; }, +[](const Tensor& x) { return x.detach(); },
        +[](const Tensor& x) { return x.view({2}); }}) {
    const Tensor kept = constant({1, 2});
    buffer = InputBuffer(1);
    add(share(kept));
    add(constant({10, 20}));
    add(share(kept));
    EXPECT_THAT(buffer[0], Holds({12, 24}));
    EXPECT_THAT(kept, Holds({1, 2}));
    EXPECT_EQ(kept._version(), 0);
  }
}

TEST_F(InputBufferTest, NeverChangesAGradientOfWhichTheCallerKeptAView) {
  Tensor grad = constant({1, 2});
  const Tensor part = grad[1];
  add(std::move(grad));
  add(constant({10, 20}));
  EXPECT_THAT(buffer[0], Holds({11, 22}));
  EXPECT_THAT(part, Holds(2));
}

TEST_F(InputBufferTest, HandleTakenFromASlotKeepsItsValue) {
  add(constant({1, 2}));
  const Tensor earlier = buffer[0];
  add(constant({10, 20}));
  EXPECT_THAT(earlier, Holds({1, 2}));
  add(buffer[0]);
  EXPECT_THAT(buffer[0], Holds({22, 44}));
}

TEST_F(InputBufferTest, LaterDenseGradientIsNeverTheDestination) {
  const Tensor kept = constant({1, 2});
  add(kept);
  const void* second = add(constant({10, 20}));
  EXPECT_NE(buffer[0].data_ptr(), second);
  EXPECT_THAT(buffer[0], Holds({11, 22}));
}

TEST_F(InputBufferTest, SparseIsSummedIntoDenseInEitherOrder) {
  const void* earlier = add(constant({{1}, {2}, {3}}));
  add(sparse_rows(3, {2, 2}, {{10}, {20}}));
  EXPECT_EQ(buffer[0].data_ptr(), earlier);
  EXPECT_THAT(buffer[0], Holds({{1}, {2}, {33}}));

  buffer = InputBuffer(1);
  add(sparse_rows(3, {2, 2}, {{10}, {20}}));
  const void* later = add(constant({{1}, {2}, {3}}));
  ASSERT_FALSE(buffer[0].is_sparse());
  EXPECT_EQ(buffer[0].data_ptr(), later);
  EXPECT_THAT(buffer[0], Holds({{1}, {2}, {33}}));
}

TEST_F(InputBufferTest, SparseIsNotSummedIntoDenseThatTheCallerKeeps) {
  const Tensor kept = constant({{1}, {2}});
  for (const bool sparse_first : {true, false}) {
    buffer = InputBuffer(1);
    if (!sparse_first) add(kept);
    add(sparse_rows(2, {1}, {{10}}));
    if (sparse_first) add(kept);
    EXPECT_THAT(buffer[0], Holds({{1}, {12}}));
    EXPECT_THAT(kept, Holds({{1}, {2}}));
  }
}

TEST_F(InputBufferTest, SparseWithSparseStaysSparseAndChangesNeither) {
  const Tensor first = sparse_rows(3, {0, 2}, {{1}, {2}});
  const Tensor second = sparse_rows(3, {2}, {{10}});
  add(first);
  add(second);
  EXPECT_TRUE(buffer[0].is_sparse());
  EXPECT_THAT(buffer[0], Holds({{1}, {0}, {12}}));
  EXPECT_THAT(first, Holds({{1}, {0}, {2}}));
  EXPECT_THAT(second, Holds({{0}, {0}, {10}}));
}

TEST_F(InputBufferTest, SparseThenDenseIsDifferentiableInGradMode) {
  const AutoGradMode recording(true);
  const Tensor x = leaf({{1}, {2}});
  add(sparse_rows(2, {1}, {{10}}));
  add(x * x);
  EXPECT_THAT(buffer[0], Holds({{1}, {14}}));
  EXPECT_THAT(grad_of(buffer[0].sum(), x), Holds({{2}, {4}}));
}

TEST_F(InputBufferTest, SumsInOrderOfArrival) {
  // 2^24 + 1 rounds to 2^24 in float32, so the order shows in the result.
  for (const double value : {0x1p24, 1.0, -0x1p24}) add(constant({value}));
  EXPECT_THAT(buffer[0], Holds({0}));
  buffer = InputBuffer(1);
  for (const double value : {0x1p24, -0x1p24, 1.0}) add(constant({value}));
  EXPECT_THAT(buffer[0], Holds({1}));
}

TEST_F(InputBufferTest, UnlikeGradientsAreSummedAsAdditionSumsThem) {
  add(constant({1}));
  add(constant({10, 20}));
  add(constant({0x1p-40, 0}, kFloat64));
  EXPECT_THAT(buffer[0], Holds({11 + 0x1p-40, 21}));
  EXPECT_EQ(buffer[0].scalar_type(), kFloat64);
}

TEST_F(InputBufferTest, GradientThatCannotBeAddedLeavesTheSlotAsItWas) {
  add(constant({1, 2}));
  EXPECT_ERROR(add(constant({1, 2, 3})), "[2]", "[3]");
  EXPECT_THAT(buffer[0], Holds({1, 2}));
}

TEST_F(InputBufferTest, CpuGradientsIgnoreBothStreams) {
  const Stream producer(device());
  const Stream consumer(device());
  buffer.add(0, ones({2}), producer, consumer);
  buffer.add(0, ones({2}), consumer, producer, nullptr);
  buffer.add(0, ones({2}), producer);
  buffer.wait(consumer);
  EXPECT_THAT(buffer[0], Holds({3, 3}));
}

TEST(InputBufferOnHost, NeverSumsIntoTheCallersOwnMemory) {
  const NoGradGuard as_in_backward;
  float memory[] = {1, 2};
  InputBuffer buffer(2);
  buffer.add(0, from_blob(memory, {2}));
  buffer.add(0, ones({2}));
  buffer.add(1, sparse_coo_tensor(tensor({0}).view({1, 1}), ones({1, 1}), {2, 1}));
  buffer.add(1, from_blob(memory, {2, 1}, [](void*) {}));
  EXPECT_THAT(buffer[0], Holds({2, 3}));
  EXPECT_THAT(buffer[1], Holds({{2}, {2}}));
  EXPECT_THAT(from_blob(memory, {2}), Holds({1, 2}));
}

}  // namespace
}  // namespace accrue::test
