// Data parallelism. mpirun starts this with 2 and with 4 ranks, and every rank runs every test.
// With the argument "nccl", each has a GPU.
#include <accrue/checkpoint.h>
#include <accrue/mpi.h>
#include <accrue/nccl.h>

#include <csignal>

#include "tests/io/bytes.h"
#include "tests/support/device_test.h"
#include "tests/support/probes.h"
#include "tests/support/run_tests.h"
#include "tests/train/recipes.h"

namespace accrue::test {
namespace {

std::shared_ptr<ProcessGroup> world;

/// Counts the buckets that go through the real group.
struct Counting final : ProcessGroup {
  int rank() const override { return world->rank(); }
  int size() const override { return world->size(); }
  Device device() const override { return world->device(); }
  void start_sum(const Tensor& values) override {
    if (values.dtype() == kFloat32) sizes.push_back(values.numel());
    world->start_sum(values);
  }
  void poll() override { world->poll(); }
  void finish() override { world->finish(); }

  Sizes sizes;
};

class Ranks : public DeviceTest {
 protected:
  const int rank = world->rank();
  const int size = world->size();
};

TEST_F(Ranks, ParameterUsedOnlyEarlyIsSummedOnceAndAnUnusedOneStaysUndefined) {
  const Tensor a = leaf(0), b = leaf(0), c = leaf(0);
  const auto group = std::make_shared<Counting>();
  Accumulator acc({a, b, c}, {.steps = 2, .group = group});
  const int factor = rank % 2 == 0 ? 1 : 3;
  acc.backward(a * factor);
  EXPECT_THAT(group->sizes, ::testing::IsEmpty());
  ASSERT_TRUE(acc.backward(b * (10 * factor)));
  EXPECT_THAT(a.grad(), IsAll(1));
  EXPECT_THAT(b.grad(), IsAll(10));
  EXPECT_FALSE(c.grad().defined());
  EXPECT_EQ(group->sizes.size(), 1U);
}

TEST_F(Ranks, MeanOfEqualGradientsIsThatGradientThoughSeedsAreRounded) {
  const Tensor w = zeros({3}, options(kBFloat16)).requires_grad_();
  Accumulator acc({w}, {.steps = 2, .group = world});
  acc.backward(w.sum(), 1000);
  ASSERT_TRUE(acc.backward(w.sum(), 1003));
  EXPECT_THAT(w.grad(), IsAll(1));
}

TEST_F(Ranks, BucketsLeaveWhileBackwardIsStillRunning) {
  const Tensor first = leaf({1, 1}), last = leaf({1, 1});
  const auto group = std::make_shared<Counting>();
  Accumulator acc({first, last}, {.group = group, .flat = true, .bucket_bytes = 8});
  Sizes sent_by_then;
  ASSERT_TRUE(
      acc.backward((on_backward(first, [&] { sent_by_then = group->sizes; }) * last).sum()));
  EXPECT_EQ(sent_by_then, Sizes{2});
}

TEST_F(Ranks, UnevenRanksTrainLikeOneProcess) {
  const auto train = [&](const std::shared_ptr<ProcessGroup>& group) {
    manual_seed(group ? rank : 0);
    const nn::Sequential model(nn::Embedding(nn::EmbeddingOptions(7, 4).sparse(true)), nn::Tanh(),
                               nn::Linear(4, 7));
    model->to(device(), kFloat64);
    variable_list parameters = model->parameters();
    if (group) broadcast(*group, parameters);
    optim::SGD sgd(parameters, optim::SGDOptions(0.5).momentum(0.9));
    Accumulator acc(parameters, {.steps = group ? 3 : 99,
                                 .max_norm = 0.3,
                                 .loss_scaling = LossScaling(),
                                 .group = group,
                                 .bucket_bytes = 64});
    manual_seed(1);
    for (int window = 0; window < 5; ++window) {
      bool ended = false, step = false;
      for (int owner = 0; owner < size; ++owner) {
        // From no micro-batch to a full window, each of another length.
        for (int i = 0; i < (owner + window) % 4; ++i) {
          const Tensor tokens = randint(0, 7, {1 + i + 2 * owner}, options(kInt64));
          if (group && owner != rank) continue;
          step = acc.backward(nn::functional::cross_entropy(model->forward(tokens), tokens),
                              static_cast<double>(tokens.numel()));
          ended = acc.position() == 0;
        }
      }
      if (ended ? step : acc.flush()) sgd.step();
    }
    EXPECT_FALSE(acc.flush());
    EXPECT_EQ(acc.windows(), 5);
    return parameters;
  };
  const variable_list alone = train(nullptr), together = train(world);
  for (std::size_t i = 0; i < alone.size(); ++i)
    EXPECT_THAT(together[i], IsCloseTo(alone[i], 1e-12));
}

TEST_F(Ranks, AllSkipAWindowThatOneSpoils) {
  const Warnings warnings;
  const Tensor w = leaf(1);
  Accumulator acc({w}, {.steps = 2, .loss_scaling = LossScaling{.initial = 8}, .group = world});
  acc.backward(w * (rank == 1 ? INFINITY : 1));
  EXPECT_FALSE(acc.backward(w * 1));
  EXPECT_EQ(acc.loss_scale(), 4);

  for (const int failing_step : {0, 1}) {
    for (int i = 0; i < 2; ++i) {
      if (rank != 1 || i != failing_step) {
        EXPECT_FALSE(acc.backward(w * 1));
        continue;
      }
      EXPECT_ERROR(acc.backward(on_backward(w, [] { throw std::bad_cast(); })), "discarded");
    }
  }
  EXPECT_EQ(acc.skipped(), 3);
  acc.backward(w * 2);
  ASSERT_TRUE(acc.backward(w * 4));
  EXPECT_THAT(w.grad(), IsAll(3));
}

TEST_F(Ranks, NestedPassIntoAGradientThatWasSentStillCounts) {
  const Tensor w = leaf(1), other = leaf(1);
  Accumulator acc({other, w}, {.group = world, .bucket_bytes = 4});
  const Tensor late = on_backward(other, [&] {
    const AutoGradMode record(true);
    if (rank == 0) (w * size).backward();
  });
  ASSERT_TRUE(acc.backward(late + w * 2));
  EXPECT_THAT(w.grad(), IsAll(3));
}

TEST_F(Ranks, ParameterFrozenInMidWindowKeepsWhatItHadGot) {
  const Tensor a = leaf(1), b = leaf(1), codes = indices({1});
  Accumulator acc({a, codes, b}, {.steps = 2, .loss_scaling = LossScaling(), .group = world});
  acc.backward(rank == 0 ? a + b * (2 * size) : a * 1);
  b.requires_grad_(false);
  ASSERT_TRUE(acc.backward(a * 3));
  EXPECT_THAT(a.grad(), IsAll(2));
  EXPECT_THAT(b.grad(), IsAll(1));
  acc.backward(a + b);
  ASSERT_TRUE(acc.flush());
  EXPECT_FALSE(b.grad().defined());
}

TEST_F(Ranks, ThatDisagreeAllHearHowBeforeAnyGradientIsSent) {
  const bool differs = rank == size - 1;
  const auto expect = [&](const variable_list& others, std::int64_t bytes, const char* topic,
                          const char* fact) {
    const auto group = std::make_shared<Counting>();
    variable_list all = others;
    all.push_back(leaf(1));
    Accumulator acc(all, {.steps = 2, .group = group, .bucket_bytes = bytes});
    acc.backward(all.back() * 1);
    const std::string theirs = "rank " + std::to_string(size - 1) + " has " + fact;
    EXPECT_ERROR(rank == 0 ? acc.flush() : acc.backward(all.back() * 1), topic, theirs);
    EXPECT_THAT(group->sizes, ::testing::IsEmpty());
    EXPECT_EQ(acc.position(), 1);
  };
  expect({leaf(1)}, differs ? 4 : 64, "bucket_bytes", "4");
  expect({differs ? constant(1) : leaf(1)}, 64, "which parameters require grad",
         "parameter 0 frozen");
  expect({random_leaf({differs ? 3 : 2})}, 64, "sizes", "[3] for parameter 0");
  expect({leaf(1, differs ? kBFloat16 : kFloat32)}, 64, "type", "bfloat16");
  expect(differs ? variable_list{leaf(1)} : variable_list(), 64, "number of parameters", "2");

  const Tensor w = leaf(1);
  EXPECT_ERROR(Accumulator({w}, {.max_norm = differs ? 1 : 100, .group = world}).flush(),
               "max_norm", "100");
  EXPECT_ERROR(differs ? broadcast(*world, w) : void(Accumulator({w}, {.group = world}).flush()),
               "different calls");

  const Tensor values = full({differs ? 3 : 2}, rank, options());
  EXPECT_ERROR(broadcast(*world, values), "broadcast", "sizes", "[2]", "[3]");
  EXPECT_THAT(values, IsAll(rank));
}

TEST_F(Ranks, BroadcastTakesEveryType) {
  const std::int64_t large = -(std::int64_t{1} << 62) - 1;
  const variable_list all = {
      full({2}, large + rank, options(kInt64)), full({}, rank == 0, options(kBool)),
      full({1, 2}, rank + 0.5, options(kBFloat16)), zeros({0}, options(kInt8))};
  broadcast(*world, all);
  EXPECT_THAT(to_vector<std::int64_t>(all[0]), ::testing::ElementsAre(large, large));
  EXPECT_THAT(all[1], IsAll(1));
  EXPECT_THAT(all[2], IsAll(0.5));
}

TEST_F(Ranks, CallbacksEditCountsWhetherOrNotTheGradientHadLeft) {
  for (const bool is_late : {false, true}) {
    const Tensor first = leaf(1), last = leaf(1), unused = leaf(1);
    Accumulator acc({unused, first, last}, {.group = world, .bucket_bytes = 4});
    const auto queue = [&] { autograd::queue_callback([&] { last.grad().mul_(10); }); };
    const Tensor inner = is_late ? on_backward(first, queue) : first;
    const Tensor loss = inner * last * (rank % 2 == 0 ? 1 : 3);
    ASSERT_TRUE(acc.backward(is_late ? loss : on_backward(loss, queue), 2));
    EXPECT_THAT(last.grad(), IsAll(20));
    EXPECT_THAT(first.grad(), IsAll(2));
    EXPECT_FALSE(unused.grad().defined());
  }
}

TEST_F(Ranks, NoBucketLeavesInsideMicroBatchAndMeanLossIsOverAll) {
  const Tensor w = leaf(1);
  const auto group = std::make_shared<Counting>();
  Accumulator acc({w}, {.group = group});
  ASSERT_TRUE(rank % 2 == 0 ? acc.backward(w * 1, 1) : acc.backward_sum(w * 15, 3));
  EXPECT_THAT(w.grad(), IsAll(4));
  EXPECT_EQ(acc.mean_loss(), 4);
  group->sizes.clear();
  ASSERT_TRUE(rank > 0 ? acc.backward(w * 2) : acc.micro_batch(1, [&](double seed) {
    for (int i = 0; i < 2; ++i) (w * seed).backward();
    EXPECT_THAT(group->sizes, ::testing::IsEmpty());
  }));
  EXPECT_THAT(w.grad(), IsAll(2));
  EXPECT_FALSE(acc.mean_loss());
}

TEST_F(Ranks, EachFindsItsOwnSplitOfABatchAndAllSkipOneThatFails) {
  const Warnings warnings;
  const Tensor w = random_leaf({3, 5}), x = randn({9, 5}, options()) + rank;
  Accumulator acc({w}, {.group = world, .split_invariant = true});
  const auto run = [&](std::int64_t most) {
    return acc.backward_batch(rank == 1 ? 9 : 7, [&](std::int64_t first, std::int64_t count) {
      if (count > most) throw OutOfMemoryError("too many");
      return SummedLoss{linear(x.narrow(0, first, count), w).sin().sum(), count};
    });
  };
  ASSERT_TRUE(run(9));
  const Tensor whole = w.grad().clone();
  if (rank == 0) {
    EXPECT_THROW(run(0), OutOfMemoryError);
  } else {
    EXPECT_FALSE(run(9));
  }
  ASSERT_TRUE(run(rank + 1));
  EXPECT_THAT(w.grad(), IsCloseTo(whole, 0));
  EXPECT_EQ(acc.windows(), 3);
}

TEST_F(Ranks, ThatLoadOneCheckpointDrawDifferentNumbers) {
  const Scratch scratch;
  const Tensor w = leaf(1);
  Accumulator alone({w}), together({w}, {.group = world});
  alone.backward(w * 1);
  save_checkpoint(scratch / "alone", {.accumulator = &alone});
  // Every rank has written a file of the same length, and now gets that of rank 0.
  std::string file = read_file(scratch / "alone");
  broadcast(*world, from_blob(file.data(), {std::ssize(file)}, kUInt8));
  write_file(scratch / "alone", file);
  const Tensor unbroken = rand({}, kFloat64);
  for (Accumulator* acc : {&together, &alone, static_cast<Accumulator*>(nullptr)}) {
    load_checkpoint(scratch / "alone", {.accumulator = acc});
    save_checkpoint(scratch / "own", {.accumulator = acc});
    const Tensor drawn = zeros({size}, kFloat64);
    const auto own = drawn[rank].copy_(rand({}, kFloat64)).item<double>();
    const Tensor all = drawn.to(world->device());
    world->start_sum(all);
    world->finish();
    EXPECT_THAT(all[0], IsCloseTo(unbroken, 0));
    EXPECT_THAT((all == own).sum(), IsAll(1));
    load_checkpoint(scratch / "own", {.accumulator = acc});
    EXPECT_EQ(rand({}, kFloat64).item<double>(), own);
  }
}

TEST_F(Ranks, ManyTokensDoNotOverflowNativeFloat16) {
  const Tensor w = leaf(1, kFloat16);
  Accumulator acc({w}, {.precision = Precision::Native, .group = world, .flat = true});
  ASSERT_TRUE(acc.backward(w * 100, 1e6));
  EXPECT_THAT(acc.flat_gradients(), IsAll(100));
}

TEST_F(Recipes, UnevenRanks) {
  Parts own;
  for (int i = 0; i < 4; ++i) {
    if (world->rank() == (i == 1 ? 1 : 0)) own.push_back(parts()[i]);
  }
  Accumulator acc(model->parameters(), {.group = world});
  ASSERT_TRUE(add_own_share(acc, model, own));
  expect_gradient_of(cross_entropy_loss(model->forward(inputs), targets), model->parameters());
}

/// Rank 1 goes away in the manner given, while the others are in a window.
int lose_a_rank(std::string_view manner) try {
  const std::shared_ptr<ProcessGroup> group = mpi_world();
  const Tensor w = ones({}).requires_grad_();
  Accumulator acc({w}, {.group = group});
  acc.backward(w * 1);
  if (group->rank() == 1 && manner == "killed") std::raise(SIGKILL);
  if (group->rank() == 1 && manner == "throws") throw std::runtime_error("rank 1 has failed");
  if (group->rank() != 1) acc.backward(w * 1);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

}  // namespace
}  // namespace accrue::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (argc > 1 && std::string_view(argv[1]) != "nccl") return accrue::test::lose_a_rank(argv[1]);
  accrue::test::world = accrue::mpi_world();
#ifdef HAS_NCCL
  if (argc > 1) {
    accrue::test::world = accrue::nccl_group(*accrue::test::world);
    setenv("ACCRUE_TEST_DEVICE", accrue::test::world->device().str().c_str(), /*replace=*/1);
  }
#endif
  const int status = accrue::test::run_tests();
  accrue::test::world.reset();
  return status;
}
