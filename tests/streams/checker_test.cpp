// The race checker. This file has debug information, so that reports give its lines.
#include <random>
#include <set>

#include "tests/streams/support.h"

namespace {

using Kind = sim::Race::Kind;
using ::testing::Field;

auto IsA(Kind kind) { return ElementsAre(Field(&sim::Race::kind, kind)); }

TEST(Failure, IsMadeFromAListThatBeginsWithItsBase) {
  const sim::Failure failure{{}, 7, {sim::Race{{}, Kind::WriteAfterRead}}, "text"};
  EXPECT_EQ(failure.seed, 7);
  EXPECT_THAT(failure.races, IsA(Kind::WriteAfterRead));
}

class Checker : public ::testing::Test {
 protected:
  Checker() { synchronize(sim_device()); }

  sim::Machine machine{{.devices = 2}};
  const Stream a{sim_device()};
  const Stream b{sim_device()};
  Tensor x = zeros({4, 8}, sim_device());
};

TEST_F(Checker, ReportNamesOperationsStreamsTensorPlacesAndFix) {
  x.set_label("activations");
  const int first_line = __LINE__ + 1;
  on(a, [&] { x.add_(1); });
  on(b, [&] { x.sum(); });
  const std::vector<sim::Race> races = machine.races();
  ASSERT_THAT(races, IsA(Kind::ReadAfterWrite));
  const auto place = [](int line) { return HasSubstr("checker_test.cpp:" + std::to_string(line)); };
  EXPECT_THAT(races[0].first.location, place(first_line));
  EXPECT_THAT(races[0].second.location, place(first_line + 1));
  EXPECT_THAT(text_of(races[0]),
              AllOf(HasSubstr("\"activations\" (float32 [4, 8])"),
                    HasSubstr("add_ writes on sim:0 stream 1"),
                    HasSubstr("sum reads on sim:0 stream 2"), Not(HasSubstr("runtime/")),
                    HasSubstr("b.wait_stream(a) before sum, where b is sim:0 stream 2 and a is "
                              "sim:0 stream 1")));
}

TEST_F(Checker, ANamedTensorHasItsOwnShapeAndNotThatOfAView) {
  x.set_label("weight");
  on(a, [&] { x.view({32}).add_(1); });
  on(b, [&] { x.t().sum(); });
  const std::vector<sim::Race> races = machine.races();
  ASSERT_THAT(races, IsA(Kind::ReadAfterWrite));
  EXPECT_EQ(races[0].tensor, "\"weight\" (float32 [4, 8])");
}

TEST_F(Checker, ThePartsOfARaceOutliveIt) {
  on(a, [&] { sim::launch("a kernel with a long name", {.writes = {x}}, [] {}); });
  on(b, [&] { x.sum(); });
  const sim::Race::Access first = machine.races().at(0).first;
  const std::string_view fix = machine.races().at(0).fix;
  EXPECT_EQ(first.op, "a kernel with a long name");
  EXPECT_TRUE(fix.starts_with("call b.wait_stream(a) before sum"));
}

TEST_F(Checker, ReportOfABackwardKernelNamesItsNodeAndForwardPlace) {
  const Tensor w = ones({4, 8}, sim_device()).requires_grad_();
  const int forward_line = __LINE__ + 1;
  const Tensor product = w * x;
  product.sum().backward();
  on(a, [&] { w.grad().zero_(); });
  const std::vector<sim::Race> races = machine.races();
  ASSERT_THAT(races, IsA(Kind::WriteAfterWrite));
  EXPECT_EQ(races[0].first.op, "mul in MulBackward0");
  EXPECT_THAT(races[0].first.location, ::testing::ContainsRegex("forward at .*checker_test.cpp:" +
                                                                std::to_string(forward_line)));
}

TEST_F(Checker, FindsAWriteAfterARead) {
  on(a, [&] { x.sum(); });
  on(b, [&] { x.sum(); });
  EXPECT_THAT(machine.races(), IsEmpty());
  on(b, [&] { x.fill_(1); });
  EXPECT_THAT(machine.races(), IsA(Kind::WriteAfterRead));
}

TEST_F(Checker, FollowsOrderThroughOtherStreamsDevicesAndTheHost) {
  on(a, [&] { x.add_(1); });
  const Stream far(sim_device(1));
  far.wait_stream(a);
  b.wait_stream(far);
  on(b, [&] { x.add_(1); });
  b.synchronize();
  EXPECT_THAT(x, IsAll(2));
  EXPECT_THAT(machine.races(), IsEmpty());
}

TEST_F(Checker, ListsARepeatedRaceOnce) {
  for (int i = 0; i < 5; ++i) {
    on(a, [&] { x.add_(1); });
    on(b, [&] { x.add_(1); });
    synchronize(sim_device());
  }
  EXPECT_THAT(machine.races(), ElementsAre(Field(&sim::Race::count, 5)));
}

TEST_F(Checker, FindsMemoryReusedWhileAnotherStreamReadsIt) {
  x.set_label("old");
  on(a, [&] { x.sum(); });
  x.reset();
  const Tensor next = ones({32}, sim_device());
  const std::vector<sim::Race> races = machine.races();
  ASSERT_THAT(races, IsA(Kind::EarlyReuse));
  EXPECT_THAT(races[0].tensor, HasSubstr("old"));
  EXPECT_THAT(races[0].fix, AllOf(HasSubstr("record_stream"), HasSubstr("sim:0 stream 1")));
}

TEST_F(Checker, FindsANewTensorUsedBeforeItsBlockIsFree) {
  x.add_(1);
  x.reset();
  const Tensor next = empty({32}, sim_device());
  on(a, [&] { next.zero_(); });
  const std::vector<sim::Race> races = machine.races();
  ASSERT_THAT(races, IsA(Kind::EarlyReuse));
  EXPECT_THAT(races[0].fix, HasSubstr("wait_stream"));
}

TEST_F(Checker, FindsHostReadsWithoutASync) {
  on(a, [&] { x.add_(1); });
  x[0][0].item<float>();
  EXPECT_THAT(machine.races(), IsA(Kind::HostAccess));
  sim::host_access("peek", {.reads = {x}});
  const std::vector<sim::Race> races = machine.races();
  ASSERT_THAT(races, SizeIs(2));
  EXPECT_THAT(races[1].fix, HasSubstr("synchronize() before peek"));
  a.synchronize();
  sim::host_access("poke", {.writes = {x}});
  EXPECT_EQ(*x.data_ptr<float>(), 1);
  EXPECT_THAT(machine.races(), SizeIs(2));
}

TEST_F(Checker, ChecksAUsersOwnKernel) {
  const auto triple = [&] {
    sim::launch("triple", {.writes = {x}}, [data = x.data_ptr<float>()] { data[0] = 3; });
  };
  const std::int64_t version = x._version();
  triple();
  EXPECT_EQ(x._version(), version + 1);
  EXPECT_THAT(x[0][0], IsAll(3));
  on(a, triple);
  x.sum();
  ASSERT_THAT(machine.races(), IsA(Kind::ReadAfterWrite));
  EXPECT_EQ(machine.races()[0].first.op, "triple");
}

TEST_F(Checker, UsersKernelMayThrowOrHoldTensorsButNotCallTheLibrary) {
  sim::launch("holds", {.reads = {x}}, [held = x + 1] { throw std::bad_cast(); });
  EXPECT_THROW(synchronize(sim_device()), std::bad_cast);
  sim::launch("calls", {.reads = {x}}, [&] { x.add_(1); });
  EXPECT_ERROR(synchronize(sim_device()), "add_", "pointers only");
  EXPECT_ERROR(sim::launch("none", {}, [] {}), "none", "no tensor");
  EXPECT_ERROR(sim::launch("empty", {.reads = {x}}, nullptr), "is empty");
  EXPECT_ERROR(sim::launch("mixed", {.reads = {x, ones({1})}}, [] {}), "different devices");
}

TEST(CheckerOfPointers, RefusesMemoryThatAKernelCannotReach) {
  const sim::Machine machine({.devices = 2, .peer_access = no_peers(2)});
  const Tensor x = zeros({64}, sim_device(0));
  EXPECT_ERROR(from_blob(x.data_ptr(), {64}, sim_device(1)).add_(1), "add_", "cannot reach");
  EXPECT_ERROR(from_blob(x.data_ptr(), {65}, sim_device(0)).add_(1), "4 bytes past");
  EXPECT_ERROR(from_blob(x.data_ptr(), {65}, sim_device(0)).cpu(), "4 bytes past");
}

TEST_F(Checker, RemembersForeignMemoryBetweenItsTensors) {
  std::vector<float> buffer(8);
  for (const Stream stream : {a, b}) {
    on(stream, [&] { from_blob(buffer.data(), {8}, sim_device()).fill_(1); });
  }
  EXPECT_THAT(machine.races(), IsA(Kind::WriteAfterWrite));
}

TEST(Schedules, KernelThatAllocatesWhileTheCacheIsReturnedGetsAnError) {
  const auto program = [] {
    const Tensor x = ones({1}, sim_device()) + 1;
    sim::launch("allocates", {.writes = {x}}, [] { ones({8}, sim_device()); });
    empty_cache(sim_device());
    EXPECT_ERROR(synchronize(sim_device()), "pointers only");
  };
  EXPECT_FALSE(sim::explore(program, 8));
}

TEST(CheckerOfViews, ReportsTwoViewsExactlyWhenTheyShareAnElement) {
  int overlapping = 0;
  constexpr int kTrials = 400;
  for (int seed = 0; seed < kTrials; ++seed) {
    const sim::Machine machine({.seed = static_cast<std::uint64_t>(seed), .locations = false});
    std::mt19937 random(seed);
    const auto below = [&](std::int64_t bound) {
      return static_cast<std::int64_t>(random() % bound);
    };
    const Tensor buffer = zeros({3, 4, 5}, sim_device());
    synchronize(sim_device());
    std::vector<std::int64_t> touched;
    for (const bool writes : {true, below(2) == 0}) {
      Tensor view = buffer;
      Tensor positions = arange(60).view({3, 4, 5});
      for (int dim = 0; dim < 3; ++dim) {
        const std::int64_t first = below(view.size(dim) - 1), step = 1 + below(2);
        view = view.slice(dim, first, {}, step);
        positions = positions.slice(dim, first, {}, step);
      }
      view = view.transpose(0, below(3));
      on(Stream(sim_device()), [&] {
        writes ? view.fill_(1) : view.expand({2, -1, -1, -1}).sum();
      });
      for (const auto each : to_vector<std::int64_t>(positions)) touched.push_back(each);
    }
    const bool shared = std::set(touched.begin(), touched.end()).size() < touched.size();
    overlapping += shared ? 1 : 0;
    EXPECT_EQ(machine.races().size(), shared ? 1U : 0U) << "seed " << seed;
  }
  EXPECT_GT(overlapping, kTrials / 10);
  EXPECT_LT(overlapping, kTrials * 9 / 10);
}

Tensor without_a_wait() {
  const Tensor x = zeros({4}, sim_device());
  const Stream side(sim_device());
  side.wait_stream(current_stream(sim_device()));
  on(side, [&] { x.fill_(1); });
  Tensor copy = x.clone();
  synchronize(sim_device());
  return copy;
}

TEST(Schedules, MissingWaitIsAlwaysReportedAndSometimesWrong) {
  std::set<float> results;
  for (std::uint64_t seed = 0; seed < 32; ++seed) {
    std::set<float> replays;
    for (int replay = 0; replay < 2; ++replay) {
      const sim::Machine machine({.seed = seed, .locations = false});
      replays.insert(without_a_wait()[0].item<float>());
      EXPECT_THAT(machine.races(), IsA(Kind::ReadAfterWrite));
    }
    EXPECT_THAT(replays, SizeIs(1));
    results.merge(replays);
  }
  EXPECT_THAT(results, ElementsAre(0, 1));
}

TEST(Schedules, ExploreReturnsTheFirstSeedThatRaces) {
  const auto failure = sim::explore(without_a_wait, 10, {.seed = 5});
  ASSERT_TRUE(failure);
  EXPECT_THAT(text_of(*failure), AllOf(HasSubstr("seed 5 fails"), HasSubstr("read after write")));
  EXPECT_ERROR(sim::explore(without_a_wait, 0), "positive", "0");
}

TEST(Schedules, ExploreFindsOtherBitsThatTheCheckerCannotSeeAndTheSeedReplays) {
  const auto undeclared = [] {
    Tensor x = zeros({1}, sim_device());
    const Tensor decoy = zeros({1}, sim_device());
    synchronize(sim_device());
    on(Stream(sim_device()), [&] {
      sim::launch("lies", {.writes = {decoy}}, [data = x.data_ptr<float>()] { *data += 1; });
    });
    x.mul_(2);
    synchronize(sim_device());
    return x;
  };
  const auto failure = sim::explore(undeclared, 100);
  ASSERT_TRUE(failure);
  EXPECT_THAT(failure->races, IsEmpty());
  EXPECT_THAT(failure->problem, HasSubstr("element 0 of result 0"));
  const auto result = [&](std::uint64_t seed) {
    const sim::Machine machine({.seed = seed});
    return undeclared().item<float>();
  };
  EXPECT_NE(result(failure->seed), result(0));
  EXPECT_EQ(result(failure->seed - 1), result(0));
}

TEST(Schedules, ExploreReportsAnException) {
  const auto failure = sim::explore([] { return ones({1}, "sim:3"); }, 2);
  ASSERT_TRUE(failure);
  EXPECT_THAT(failure->problem, HasSubstr("Invalid device id 3"));
}

TEST(Schedules, CorrectProgramGivesTheSameBitsUnderAll) {
  const Warnings quiet;
  const auto program = [] {
    const Tensor w = randn({8, 8}, sim_device()).requires_grad_();
    const auto branch = [&] { return dropout(mm(randn({8, 8}, sim_device()), w), 0.5, true); };
    const Tensor far = fork_join(Stream(sim_device()), branch).to(sim_device(1)).tanh();
    (far.to(sim_device()) * fork_join(Stream(sim_device()), branch)).sum().backward();
    return w.grad();
  };
  const auto failure = sim::explore(program, 100, {.devices = 2, .locations = false});
  EXPECT_FALSE(failure) << *failure;
}

}  // namespace
