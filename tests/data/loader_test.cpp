// What a loop over a data loader sees, with and without worker threads.

#include <atomic>
#include <cfenv>
#include <latch>
#include <set>
#include <thread>

#include "tests/data/support.h"
#include "tests/support/child.h"
#include "tests/support/device_test.h"
#include "tests/support/emulator.h"

namespace accrue::test {
namespace {

using data::DataLoaderOptions, data::make_data_loader, data::WorkerException;

/// The parameter is the number of workers.
class LoaderThreads : public ::testing::TestWithParam<std::size_t> {
 protected:
  static DataLoaderOptions batches_of(std::size_t size) {
    return DataLoaderOptions(size).workers(GetParam());
  }
};
INSTANTIATE_TEST_SUITE_P(Workers, LoaderThreads, ::testing::Values(0, 1, 3));

TEST_P(LoaderThreads, GivesEveryBatchInOrderInEachEpoch) {
  const auto loader = in_order(numbers(7), batches_of(3));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(epoch_of(loader), (Batches{{0, 1, 2}, {3, 4, 5}, {6}}));
  EXPECT_EQ(epoch_of(in_order(numbers(7), batches_of(3).drop_last(true).max_jobs(1))),
            (Batches{{0, 1, 2}, {3, 4, 5}}));
  EXPECT_EQ(epoch_of(in_order(numbers(0), batches_of(3))), Batches());
}

/// Shuffles within `next`, and so as far ahead of the loop as the workers are.
struct DrawingSampler : data::samplers::SequentialSampler {
  using SequentialSampler::SequentialSampler;
  std::optional<Indices> next(std::size_t batch_size) override {
    std::optional<Indices> indices = SequentialSampler::next(batch_size);
    if (indices) indices->front() = randint(1000, {}, kInt64).item<std::int64_t>();
    return indices;
  }
};

/// All the numbers that the batches and the loop draw in two epochs, the first left early.
template <class Sampler>
std::vector<double> numbers_drawn(std::uint64_t seed, const DataLoaderOptions& options) {
  const auto draw = [] { return rand({}, kFloat64).item<double>(); };
  manual_seed(seed);
  const auto loader = make_data_loader<Sampler>(
      FunctionDataset<double>(20, [&](std::size_t i) { return i + draw(); }), options);
  std::vector<double> seen;
  for (const std::size_t enough : {6, 100}) {
    for (const std::vector<double>& batch : *loader) {
      seen.insert(seen.end(), batch.begin(), batch.end());
      seen.push_back(draw());
      if (seen.size() >= enough) break;
    }
  }
  return seen;
}

TEST_P(LoaderThreads, ASeedGivesTheSameNumbersToBatchesAndToTheLoopAtAnyWorkerCount) {
  using data::samplers::RandomSampler;
  const std::vector<double> seen = numbers_drawn<RandomSampler>(1, batches_of(2));
  EXPECT_EQ(seen, numbers_drawn<RandomSampler>(1, DataLoaderOptions(2).workers(2).max_jobs(7)));
  EXPECT_NE(seen, numbers_drawn<RandomSampler>(2, batches_of(2)));
  EXPECT_EQ(numbers_drawn<DrawingSampler>(1, batches_of(2)), numbers_drawn<DrawingSampler>(1, 2));

  std::set<std::int64_t> fractions;  // No batch, epoch or loop repeats another's numbers.
  for (const double each : seen) fractions.insert(std::int64_t(each * 0x1p30) % (1 << 30));
  EXPECT_EQ(fractions.size(), seen.size());
}

TEST_P(LoaderThreads, ASeedSetInsideGetHoldsOnlyForThatBatch) {
  const auto first_draw = [](std::size_t seed) {
    manual_seed(seed);
    return rand({}).item<float>();
  };
  const std::vector<float> expected{first_draw(0), first_draw(1), first_draw(2)};
  manual_seed(9);
  epoch_of(in_order(numbers(3)));
  const Tensor after_plain_epoch = rand({4});

  manual_seed(9);
  EXPECT_EQ(joined(epoch_of(in_order(FunctionDataset<float>(3, first_draw), batches_of(1)))),
            expected);
  EXPECT_THAT(rand({4}), IsCloseTo(after_plain_epoch, 0));
}

TEST_P(LoaderThreads, AnExceptionArrivesInPlaceOfItsBatchAndTheRestFollow) {
  const auto fail_some = [](std::size_t i) {
    if (i >= 1 && i <= 8) throw std::out_of_range("bad sample " + std::to_string(i));
  };
  const auto loader = in_order(numbers(10, fail_some), batches_of(1));
  auto batch = loader->begin();
  EXPECT_EQ(*batch, Indices{0});
  for (int i = 1; i <= 8; ++i) {  // More failures than there are jobs in flight.
    const auto says_which = ::testing::HasSubstr("bad sample " + std::to_string(i));
    try {
      ++batch;
      FAIL() << "no exception for batch " << i;
    } catch (const WorkerException& error) {
      EXPECT_GT(GetParam(), 0);
      EXPECT_THAT(error.what(), says_which);
      EXPECT_THROW(std::rethrow_exception(error.original_exception), std::out_of_range);
    } catch (const std::out_of_range& error) {
      EXPECT_EQ(GetParam(), 0);
      EXPECT_THAT(error.what(), says_which);
    }
  }
  EXPECT_EQ(*++batch, Indices{9});
  EXPECT_EQ(++batch, loader->end());
}

TEST_P(LoaderThreads, NoBatchIsLostOrRepeatedAfterAnException) {
  const auto fail_even = [](std::size_t i) {
    if (i % 2 == 0) throw std::out_of_range("bad sample");
  };
  const auto loader = in_order(numbers(5, fail_even), batches_of(1));
  auto batch = loader->begin();
  EXPECT_ANY_THROW(*batch);
  EXPECT_EQ(*++batch, Indices{1});
  EXPECT_ANY_THROW(++batch);
  EXPECT_EQ(*batch, Indices{3});
  EXPECT_ANY_THROW(++batch);
  EXPECT_EQ(batch, loader->end());
}

TEST_P(LoaderThreads, AnExceptionOfAnyTypeArrives) {
  EXPECT_THROW(epoch_of(in_order(numbers(4, [](std::size_t) { throw 7; }), batches_of(1))), int);
}

TEST_P(LoaderThreads, ASamplersExceptionArrivesAfterTheEarlierBatches) {
  struct EmptyThird : data::samplers::SequentialSampler {
    using SequentialSampler::SequentialSampler;
    std::optional<Indices> next(std::size_t batch_size) override {
      return index() == 2 ? Indices() : SequentialSampler::next(batch_size);
    }
  };
  const auto loader = make_data_loader<EmptyThird>(numbers(9), batches_of(1));
  auto batch = loader->begin();
  EXPECT_EQ(*++batch, Indices{1});
  EXPECT_ERROR(++batch, "empty batch");
}

TEST_P(LoaderThreads, CanBeLeftEarlyJoinedAndStartedAgain) {
  const auto loader = in_order(numbers(40), batches_of(2));
  for (int i = 0; i < 20; ++i) EXPECT_EQ(*loader->begin(), (Indices{0, 1}));
  auto old = loader->begin();
  EXPECT_EQ(old->size(), 2);
  EXPECT_EQ(joined(epoch_of(loader)), first_indices(40));
  EXPECT_ERROR(++old, "epoch is over");
  loader->begin();
  loader->join();
  EXPECT_EQ(std::distance(loader->begin(), loader->end()), 20);
}

TEST_P(LoaderThreads, DestroyedInMidEpochItFreesItsDatasetsAndBatches) {
  const auto token = std::make_shared<int>();
  for (int i = 0; i < 20; ++i) {
    auto loader = in_order(
        FunctionDataset<std::shared_ptr<int>>(100, [held = token](std::size_t) { return held; }),
        batches_of(2));
    auto batch = loader->begin();
    EXPECT_EQ(batch->at(1), token);
    loader.reset();
    EXPECT_EQ(token.use_count(), 3);  // The iterator still has its batch.
    EXPECT_ERROR(++batch, "destroyed");
  }
  EXPECT_EQ(token.use_count(), 1);
}

TEST_P(LoaderThreads, BatchesNeedNotBeCopyable) {
  const auto make = [](std::size_t i) { return std::make_unique<std::size_t>(i); };
  const auto loader =
      in_order(FunctionDataset<std::unique_ptr<std::size_t>>(3, make), batches_of(1));
  std::size_t sum = 0;
  for (const auto& batch : *loader) sum += *batch[0];
  EXPECT_EQ(sum, 3);
}

TEST_P(LoaderThreads, BatchesAreMadeInTheLoopsRoundingMode) {
  const auto loader =
      in_order(FunctionDataset<int>(4, [](std::size_t) { return fegetround(); }), batches_of(1));
  for (const int mode : {FE_DOWNWARD, FE_TONEAREST}) {
    fesetround(mode);
    EXPECT_EQ(joined(epoch_of(loader)), std::vector(4, mode));
  }
}

TEST_P(LoaderThreads, AStatefulDatasetEndsTheEpochAndIsResetForTheNext) {
  struct Counter : data::datasets::StatefulDataset<Counter, Indices> {
    std::optional<Indices> get_batch(std::size_t count) override {
      const std::size_t value = next++;
      return value < 11 ? std::optional(Indices(count, value)) : std::nullopt;
    }
    std::optional<std::size_t> size() const override { return std::nullopt; }
    void reset() override { next = 0; }
    void save(serialize::OutputArchive& archive) const override {
      archive.write("next", tensor(std::int64_t(next)));
    }
    void load(serialize::InputArchive& archive) override {
      Tensor saved;
      archive.read("next", saved);
      next = saved.item<std::int64_t>();
    }

    std::atomic<std::size_t> next = 99;
  };
  const data::transforms::Collate<std::size_t> last(
      [](const Indices& batch) { return batch.at(1); });
  auto counter = data::datasets::make_shared_dataset<Counter>();
  Counter restored;
  restored.reset();
  restore(restored, *counter);
  EXPECT_EQ(restored.next, 99);

  const auto loader = make_data_loader(counter.map(last), batches_of(2));
  for (int i = 0; i < 3; ++i) {
    EXPECT_THAT(epoch_of(loader), ::testing::UnorderedElementsAreArray(first_indices(11)));
    EXPECT_NE(loader->begin(), loader->end());
  }
  EXPECT_ERROR(make_data_loader(counter, batches_of(2).drop_last(true)), "drop_last");
}

TEST_P(LoaderThreads, FeedsTraining) {
  manual_seed(0);
  const FunctionDataset<data::Example<>> line(64, [](std::size_t) {
    const Tensor x = randn({1});
    return data::Example<>(x, 3 * x);
  });
  const Tensor w = zeros({1}, requires_grad());
  optim::SGD optimizer({w}, 0.1);
  const auto loader =
      make_data_loader(data::datasets::map(line, data::transforms::Stack<>()), batches_of(4));
  for (int epoch = 0; epoch < 4; ++epoch) {
    for (const data::Example<>& batch : *loader) {
      optimizer.zero_grad();
      mse_loss(batch.data * w, batch.target).backward();
      optimizer.step();
    }
  }
  EXPECT_THAT(w, IsAll(3, 1e-3));
}

TEST(WorkerThreads, KeepTheOrderWhenBatchesFinishInReverse) {
  std::atomic<std::size_t> turn = 3;
  const auto wait_for_turn = [&](std::size_t i) {
    while (turn != i) std::this_thread::yield();
    --turn;
  };
  EXPECT_EQ(joined(epoch_of(in_order(numbers(4, wait_for_turn), DataLoaderOptions().workers(4)))),
            first_indices(4));
}

TEST(WorkerThreads, WithoutOrderingASlowBatchHoldsUpNoOther) {
  std::latch others_arrived(1);
  const auto hold_first = [&](std::size_t i) {
    if (i == 0) others_arrived.wait();
  };
  const auto loader =
      in_order(numbers(9, hold_first), DataLoaderOptions().workers(2).enforce_ordering(false));
  Indices seen;
  for (const Indices& batch : *loader) {
    seen.push_back(batch[0]);
    if (seen.size() == 8) others_arrived.count_down();
  }
  EXPECT_EQ(seen, (Indices{1, 2, 3, 4, 5, 6, 7, 8, 0}));
}

TEST(WorkerThreads, EachHasItsOwnCopyOfTheDatasetAndTakesBatchesInTurn) {
  const FunctionDataset<int> calls(7, [count = 0](std::size_t) mutable { return count++; });
  EXPECT_EQ(joined(epoch_of(in_order(calls, DataLoaderOptions().workers(3)))),
            (std::vector{0, 0, 0, 1, 1, 1, 2}));
}

TEST(WorkerThreads, RunNoFurtherAheadThanMaxJobs) {
  std::atomic<int> made = 0;
  const auto loader = in_order(numbers(50, [&](std::size_t) { ++made; }),
                               DataLoaderOptions().workers(2).max_jobs(5));
  EXPECT_EQ(*loader->begin(), Indices{0});
  while (made < 6) std::this_thread::yield();
  loader->join();
  EXPECT_EQ(made, 6);
}

TEST(WorkerThreads, ATimeoutIsAnErrorAndLosesNoBatch) {
  std::latch go(1);
  const auto loader =
      in_order(numbers(1, [&](std::size_t) { go.wait(); }),
               DataLoaderOptions().workers(1).timeout(std::chrono::milliseconds(2)));
  const auto batch = loader->begin();
  EXPECT_ERROR(*batch, "timeout of 2 ms");
  go.count_down();
  while (fails_with([&] { *batch; }, {"timeout"})) continue;
  EXPECT_EQ(*batch, Indices{0});

  const auto endless = DataLoaderOptions().workers(1).timeout(std::chrono::milliseconds::max());
  EXPECT_EQ(joined(epoch_of(in_order(numbers(9), endless))), first_indices(9));
}

TEST(Loader, AForkedChildStartsWorkersOfItsOwn) {
#ifdef ACCRUE_SANITIZED
  GTEST_SKIP() << "a sanitizer's own allocator may be locked in the child";
#endif
  SKIP_IF_CHILD_CANNOT_START_THREADS();
  auto loader = in_order(numbers(30), DataLoaderOptions().workers(2));
  auto batch = loader->begin();
  EXPECT_EQ(*batch, Indices{0});
  EXPECT_TRUE(child_succeeds([&] {
    const bool worked = fails_with([&] { ++batch; }, {"before fork"}) &&
                        joined(epoch_of(loader)) == first_indices(30);
    loader.reset();
    return worked;
  }));
  EXPECT_EQ(*++batch, Indices{1});
}

TEST(Loader, RefusesBadOptionsAndUseOfTheEnd) {
  const auto make = [](const DataLoaderOptions& options) { return in_order(numbers(1), options); };
  EXPECT_ERROR(make(static_cast<std::size_t>(-4)), "batch_size is -4");
  EXPECT_ERROR(make(0), "batch_size is 0");
  EXPECT_ERROR(make(DataLoaderOptions().workers(-1)), "workers is -1");
  EXPECT_ERROR(make(DataLoaderOptions().workers(2).max_jobs(0)), "max_jobs is 0");
  EXPECT_ERROR(make(DataLoaderOptions().timeout(std::chrono::seconds(-1))), "-1000 ms");
  EXPECT_ERROR(make_data_loader(numbers(std::nullopt)), "size is unknown");
  const auto loader = make(1);
  EXPECT_ERROR(*loader->end(), "at the end");
  EXPECT_ERROR(++(++loader->begin()), "at the end");
}

}  // namespace
}  // namespace accrue::test
