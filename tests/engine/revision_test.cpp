// Telling whether a tensor has changed.
#include "runtime/tensor/revision.h"

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using detail::Revision;
using RevisionTest = DeviceTest;

TEST_F(RevisionTest, ChangesWithEveryWriteAndWithNothingElse) {
  EXPECT_EQ(Revision::of(Tensor()), Revision());
  const Tensor x = zeros({2, 2}, options());
  Revision last = Revision::of(x);
  const auto changed = [&] { return std::exchange(last, Revision::of(x)) != Revision::of(x); };
  EXPECT_NE(last, Revision());
  EXPECT_NE(Revision::of(x[0]), Revision::of(x[1]));
  x.clone().add_(x);
  EXPECT_FALSE(changed());
  x[1].add_(1);
  EXPECT_TRUE(changed());
  x.set_data(x.t());
  EXPECT_TRUE(changed());
}

TEST_F(RevisionTest, OfASparseTensorFollowsItsValues) {
  const Tensor x = sparse_coo_tensor(indices({{0, 2}}), constant({1.0, 2.0}), {3});
  const Revision before = Revision::of(x);
  EXPECT_EQ(Revision::of(x), before);
  x._values().mul_(2);
  EXPECT_NE(Revision::of(x), before);
}

TEST_F(RevisionTest, DiffersForALaterTensorAtTheSameAddress) {
  float memory[2] = {};
  const Revision wrapped = Revision::of(from_blob(memory, {2}));
  EXPECT_NE(Revision::of(from_blob(memory, {2})), wrapped);
  for (const std::int64_t size : {1, 100, 10000}) {
    const Revision first = Revision::of(empty({size}, options()));
    EXPECT_NE(Revision::of(empty({size}, options())), first);
  }
}

}  // namespace
}  // namespace accrue::test
