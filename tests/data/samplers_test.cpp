// The indices that each sampler gives.
#include "tests/data/support.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using namespace data::samplers;
using ::testing::UnorderedElementsAreArray;

Batches rest_of(Sampler<>& sampler, std::size_t batch_size) {
  Batches batches;
  while (auto batch = sampler.next(batch_size)) batches.push_back(*batch);
  return batches;
}

template <class Distributed>
Batches shares(std::size_t size, std::size_t ranks, bool duplicates, std::size_t epoch = 0) {
  Batches all;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    Distributed sampler(size, ranks, rank, duplicates);
    sampler.set_epoch(epoch);
    sampler.reset();
    all.push_back(joined(rest_of(sampler, 2)));
  }
  return all;
}

TEST(SequentialSampler, CountsUpAndStartsAgainWithANewSize) {
  SequentialSampler sampler(5);
  EXPECT_EQ(rest_of(sampler, 2), (Batches{{0, 1}, {2, 3}, {4}}));
  EXPECT_EQ(sampler.index(), 5);
  sampler.reset(3);
  EXPECT_EQ(rest_of(sampler, SIZE_MAX), (Batches{{0, 1, 2}}));
  sampler.reset(0);
  EXPECT_FALSE(sampler.next(1));
}

TEST(RandomSampler, GivesANewPermutationInEachEpochAndTheSameOnesForASeed) {
  const auto two_epochs = [](std::uint64_t seed) {
    manual_seed(seed);
    RandomSampler sampler(50);
    const Indices first = joined(rest_of(sampler, 7));
    sampler.reset();
    return Batches{first, joined(rest_of(sampler, 7))};
  };
  const Batches orders = two_epochs(1);
  for (const Indices& order : orders)
    EXPECT_THAT(order, UnorderedElementsAreArray(first_indices(50)));
  EXPECT_NE(orders[0], orders[1]);
  EXPECT_EQ(two_epochs(1), orders);
  EXPECT_NE(two_epochs(2), orders);
}

TEST(RandomSampler, TakesANarrowIndexTypeWhileTheSizeFits) {
  RandomSampler sampler(200, kUInt8);
  EXPECT_THAT(joined(rest_of(sampler, 64)), UnorderedElementsAreArray(first_indices(200)));
  EXPECT_ERROR(sampler.reset(300), "cannot hold", "299");
  EXPECT_ERROR(RandomSampler(-1), "RandomSampler", "-1");
  EXPECT_FALSE(RandomSampler(0).next(1));
}

TEST(DistributedSampler, RepeatsTheFirstSamplesOrDropsTheLastToMakeEqualShares) {
  using Sequential = DistributedSequentialSampler;
  EXPECT_EQ(shares<Sequential>(7, 3, true), (Batches{{0, 1, 2}, {3, 4, 5}, {6, 0, 1}}));
  EXPECT_EQ(shares<Sequential>(7, 3, false), (Batches{{0, 1}, {2, 3}, {4, 5}}));
  EXPECT_EQ(shares<Sequential>(2, 5, true), (Batches{{0}, {1}, {0}, {1}, {0}}));
  EXPECT_EQ(shares<Sequential>(0, 2, true), Batches(2));
  EXPECT_THAT(joined(shares<DistributedRandomSampler>(2, 5, true)),
              UnorderedElementsAreArray({0, 0, 0, 1, 1}));
  EXPECT_EQ(shares<DistributedRandomSampler>(0, 2, true), Batches(2));
}

TEST(DistributedSampler, ShufflesByTheEpochAndNotByTheSeed) {
  manual_seed(1);
  const Batches first = shares<DistributedRandomSampler>(30, 3, true);
  EXPECT_THAT(joined(first), UnorderedElementsAreArray(first_indices(30)));
  manual_seed(2);
  EXPECT_EQ(shares<DistributedRandomSampler>(30, 3, true), first);
  EXPECT_NE(shares<DistributedRandomSampler>(30, 3, true, 1), first);
}

TEST(DistributedSampler, RefusesARankThatDoesNotExist) {
  EXPECT_ERROR(DistributedRandomSampler(8, 2, 2), "rank is 2", "num_replicas is 2");
  EXPECT_ERROR(DistributedSequentialSampler(8, 0), "num_replicas is 0");
}

template <class Kind>
void expect_to_resume(Kind original, Kind fresh) {
  original.next(3);
  restore(fresh, original);
  const Batches rest = rest_of(original, 2);
  EXPECT_FALSE(rest.empty());
  EXPECT_EQ(rest_of(fresh, 2), rest);
}

TEST(Samplers, GoOnFromWhereTheyWereSaved) {
  manual_seed(0);
  expect_to_resume(SequentialSampler(9), SequentialSampler(9));
  expect_to_resume(RandomSampler(9), RandomSampler(4));
  expect_to_resume(DistributedSequentialSampler(19, 2, 1), DistributedSequentialSampler(19, 2, 1));
  DistributedRandomSampler shuffled(19, 2, 1);
  shuffled.set_epoch(4);
  shuffled.reset();
  expect_to_resume(shuffled, DistributedRandomSampler(19, 2, 1));

  StreamSampler stream(9), fresh(9);
  stream.next(7);
  restore(fresh, stream);
  EXPECT_EQ(fresh.next(7)->size(), 2);
}

TEST(Samplers, RefuseAStateThatDoesNotFitAndStayAsTheyWere) {
  SequentialSampler far(9), small(2);
  far.next(5);
  EXPECT_ERROR(restore(small, far), "SequentialSampler::load", "is 5", "from 0 to 2");
  EXPECT_EQ(small.index(), 0);
  DistributedRandomSampler last_rank(9, 3, 2);
  EXPECT_ERROR(restore(last_rank, DistributedRandomSampler(9, 3, 0)), "is 0", "from 6 to 9");

  struct Damaged : SequentialSampler {
    using SequentialSampler::SequentialSampler;
    void save(serialize::OutputArchive& archive) const override {
      SequentialSampler::save(archive);
      archive.write("indices", tensor({0, 2}));
    }
  };
  RandomSampler random(2);
  EXPECT_ERROR(restore(random, Damaged(2)), "indices");
  EXPECT_ERROR(restore(random, far), "indices");
}

TEST(StreamSampler, AsksForExactlyAnEpochOfSamples) {
  struct Zeros : data::datasets::StreamDataset<Zeros, Indices> {
    Indices get_batch(std::size_t count) override { return Indices(count); }
    std::optional<std::size_t> size() const override { return std::nullopt; }
  };
  const auto loader = data::make_data_loader(Zeros(), StreamSampler(5), 2);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(epoch_of(loader), (Batches{{0, 0}, {0, 0}, {0}}));
}

}  // namespace
}  // namespace accrue::test
