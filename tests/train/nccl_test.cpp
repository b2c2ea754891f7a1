// What only NCCL's group does. Its ranks are threads here, which an id brings together.
#include <accrue/nccl.h>

#include <thread>

#include "tests/cuda/support.h"

namespace {

class NcclRanks : public testing::Test {
 protected:
  using Group = std::shared_ptr<ProcessGroup>;

  void SetUp() override {
    if (cuda::device_count() < 2) GTEST_SKIP() << "it needs two GPUs";
  }

  static void on_two_threads(const std::function<void(int rank, const NcclId&)>& work) {
    const NcclId id = nccl_unique_id();
    const auto guarded = [&](int rank) { EXPECT_NO_THROW(work(rank, id)); };
    std::thread other(guarded, 1);
    guarded(0);
    other.join();
  }

  static void on_two_ranks(const std::function<void(Group)>& work, double timeout = 60) {
    on_two_threads(
        [&](int rank, const NcclId& id) { work(nccl_group(id, rank, 2, kCUDA, {timeout})); });
  }
};

TEST_F(NcclRanks, SumsAreInPlaceOnTheirOwnStreamAndOverlapBackward) {
  struct Watching final : ProcessGroup {
    int rank() const override { return group->rank(); }
    int size() const override { return group->size(); }
    Device device() const override { return group->device(); }
    void finish() override { group->finish(); }
    void start_sum(const Tensor& values) override {
      in_place += values.is_alias_of(flat) ? 1 : 0;
      group->start_sum(values);
    }

    Group group;
    Tensor flat;
    int in_place = 0;
  };
  on_two_ranks([](Group group) {
    const auto watching = std::make_shared<Watching>();
    watching->group = std::move(group);
    const Device gpu = watching->device();
    const Tensor first = ones({3}, gpu).requires_grad_(), last = ones({3}, gpu).requires_grad_();
    Accumulator acc({first, last}, {.group = watching, .flat = true, .bucket_bytes = 12});
    watching->flat = acc.flat_gradients();
    int by_then = 0;
    const Tensor loss = (on_backward(first, [&] { by_then = watching->in_place; }) * last).sum();
    ASSERT_TRUE(acc.backward(loss * (1 + 4 * watching->rank()), 1 + 2 * watching->rank()));
    EXPECT_EQ(by_then, 1);
    EXPECT_EQ(watching->in_place, 2);
    EXPECT_THAT(acc.flat_gradients(), IsAll(4));  // (1 * 1 + 3 * 5) / 4
  });
}

TEST_F(NcclRanks, ReplaysAreSummedOverRanks) {
  on_two_ranks([](const Group& group) {
    const Tensor w = ones({2}, group->device()).requires_grad_(), x = ones({2}, group->device());
    Accumulator acc({w}, {.steps = 2, .group = group});
    const CapturedMicroBatch step = acc.capture([&] { return (w * x).sum(); });
    for (int i = 0; i < 4; ++i) {
      x.fill_(i + 10 * group->rank());
      ASSERT_EQ(step(), i % 2 == 1);
    }
    EXPECT_THAT(w.grad(), IsAll(7.5));
    EXPECT_FALSE(acc.flush());
    EXPECT_THAT(w.grad(), IsAll(7.5));
  });
}

TEST_F(NcclRanks, RanksThatDisagreeKeepTheirWindows) {
  on_two_ranks([](const Group& group) {
    const Tensor a = ones({2}, group->device()).requires_grad_();
    const Tensor b = ones({100}, group->device()).requires_grad_(group->rank() == 0);
    Accumulator acc({a, b}, {.steps = 2, .group = group});
    acc.backward(a.sum() * (1 + group->rank()));
    const Tensor loss = a.sum() * (3 + 3 * group->rank());
    EXPECT_ERROR(acc.backward(loss), "differ in which parameters require grad");
    b.requires_grad_();
    ASSERT_TRUE(acc.backward(loss));
    EXPECT_THAT(a.grad(), IsAll(3));
  });
}

TEST_F(NcclRanks, RanksWithDifferentLayoutsAreRefused) {
  on_two_ranks([](const Group& group) {
    const Tensor square = ones({2, 2}, group->device());
    const Tensor w = (group->rank() == 0 ? square : square.t()).detach().requires_grad_();
    Accumulator acc({w}, {.group = group});
    EXPECT_ERROR(acc.backward(w.sum()), "layouts");
  });
}

TEST_F(NcclRanks, GradientThatAHookAssignsIsTheOneSummed) {
  on_two_ranks([](const Group& group) {
    const Tensor w = ones({2}, group->device()).requires_grad_();
    w.register_post_accumulate_grad_hook([](const Tensor& p) { p.mutable_grad() = p.grad() * 2; });
    Accumulator acc({w}, {.group = group});
    ASSERT_TRUE(acc.backward(w.sum() * (1 + 2 * group->rank())));
    EXPECT_THAT(w.grad(), IsAll(4));
  });
}

TEST_F(NcclRanks, RankLostInMidSumEndsAWaitOutsideTheGroup) {
  on_two_ranks(
      [](const Group& group) {
        const Tensor x = ones({2}, group->device());
        group->start_sum(x);
        group->finish();
        if (group->rank() == 1) return;
        const auto sum_and_block = [&] {
          group->start_sum(x);
          synchronize(group->device());
          group->finish();
        };
        EXPECT_ERROR(sum_and_block(), "rank 0", "has gone");
      },
      standin_function<long()>("standin_launches") ? 2 : 20);
}

TEST_F(NcclRanks, LostRankIsAnErrorAndEagerWorkGoesOn) {
  on_two_ranks(
      [](const Group& group) {
        const Tensor w = ones({2}, group->device()).requires_grad_();
        Accumulator acc({w}, {.steps = 2, .group = group});
        acc.backward(w.sum());
        ASSERT_TRUE(acc.backward(w.sum()));
        if (group->rank() == 1) return;
        acc.backward(w.sum() * 5);
        EXPECT_ERROR(acc.backward(w.sum()), "rank 0", "has gone");
        EXPECT_EQ(acc.position(), 1);
        EXPECT_THAT(w.grad(), IsAll(5));
        EXPECT_ERROR(acc.flush(), "the group has failed");
        empty_cache(group->device());
        EXPECT_THAT(w * 2, IsAll(2));
      },
      standin_function<long()>("standin_launches") ? 2 : 20);
}

TEST_F(NcclRanks, BadWaysToJoinAreErrors) {
  on_two_threads([](int rank, const NcclId& id) {
    EXPECT_ERROR(nccl_group(id, rank, 2, "cuda:0"), "nccl_group", "a GPU of its own");
  });
  const NcclId id = nccl_unique_id();
  EXPECT_ERROR(nccl_group(id, 2, 2), "no rank 2 among 2");
  EXPECT_ERROR(nccl_group(id, 0, 2, kCPU), "must be a GPU");
  EXPECT_ERROR(nccl_group(id, 0, 2, kCUDA, {.timeout_seconds = 0}), "timeout_seconds is 0");
  EXPECT_ERROR(nccl_group(id, 0, 2, kCUDA, {.timeout_seconds = 0.1}), "has waited 0.1 s");
}

// It needs only one card, so that is enough to try the real library.
TEST(NcclRank, AloneItSumsToItself) {
  if (cuda::device_count() == 0) GTEST_SKIP() << "it needs a GPU";
  const std::shared_ptr<ProcessGroup> group = nccl_group(nccl_unique_id(), 0, 1);
  EXPECT_ERROR(group->start_sum(ones({2})),
               "needs a contiguous float32 or float64 tensor on cuda:0");
  const Tensor w = ones({2}, group->device()).requires_grad_();
  Accumulator acc({w}, {.group = group});
  ASSERT_TRUE(acc.backward(w.sum() * 3, 7));
  EXPECT_THAT(w.grad(), IsAll(3));
}

}  // namespace
