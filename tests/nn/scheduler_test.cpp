// Learning rate schedulers.
#include <cmath>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using Plateau = optim::ReduceLROnPlateauScheduler;
using ::testing::ElementsAre;

class Scheduler : public ::testing::Test {
 protected:
  double rate(std::size_t group = 0) const { return sgd_.param_groups()[group].options().get_lr(); }

  std::vector<double> rates_after(Plateau scheduler, const std::vector<float>& metrics) const {
    std::vector<double> rates;
    rates.reserve(metrics.size());
    for (const float metric : metrics) {
      scheduler.step(metric);
      rates.push_back(rate());
    }
    return rates;
  }

  optim::SGD sgd_{{zeros({}, requires_grad())}, 8};
};

TEST_F(Scheduler, StepLrDecaysEveryGroupAfterEachWholePeriod) {
  optim::StepLR scheduler(sgd_, 2, 0.5);
  sgd_.add_param_group({{}, std::make_unique<optim::SGDOptions>(1)});
  for (const double expected : {8, 8, 4, 4, 2}) {
    scheduler.step();
    EXPECT_EQ(rate(0), expected);
    EXPECT_EQ(rate(1), expected / 8);
  }
}

TEST_F(Scheduler, AUsersScheduleSeesTheRatesAndTheCount) {
  struct Ramp : optim::LRScheduler {
    using LRScheduler::LRScheduler;
    std::vector<double> get_lrs() override { return {get_current_lrs()[0] + step_count_}; }
  } ramp(sgd_);
  for (int i = 0; i < 3; ++i) ramp.step();
  EXPECT_EQ(rate(), 8 + 0 + 1 + 2);
  sgd_.add_param_group(std::vector<Tensor>());
  EXPECT_ERROR(ramp.step(), "1 rates", "2 groups");
  EXPECT_EQ(rate(), 11);
}

TEST_F(Scheduler, PlateauWaitsOutItsPatienceAndItsCooldownAndKeepsToItsFloor) {
  const Plateau scheduler(sgd_, Plateau::min, 0.5F, 1, 0.25, Plateau::rel, 1, {3});
  EXPECT_THAT(rates_after(scheduler, {8, 7, 5, 4, NAN, 9, 9, 9, 9}),
              ElementsAre(8, 8, 8, 8, 4, 4, 4, 3, 3));
}

TEST_F(Scheduler, PlateauFollowsARisingNegativeMetric) {
  const Plateau scheduler(sgd_, Plateau::max, 0.5F, 0, 1, Plateau::abs, 0, {}, 2);
  EXPECT_THAT(rates_after(scheduler, {-9, -7, -6, -5, -5}), ElementsAre(8, 8, 4, 4, 4));
}

TEST_F(Scheduler, PlateauPrintsEachChangeIfAsked) {
  ::testing::internal::CaptureStdout();
  rates_after({sgd_, Plateau::min, 0.5F, 0, 0, Plateau::rel, 0, {}, 0, true}, {1, 1});
  EXPECT_EQ(::testing::internal::GetCapturedStdout(),
            "Step 2: the learning rate of group 0 is now 4\n");
}

TEST_F(Scheduler, BadOptionsAreErrors) {
  EXPECT_ERROR(optim::StepLR(sgd_, 0), "StepLR", "step_size");
  EXPECT_ERROR(optim::StepLR(sgd_, 1, -1), "StepLR", "gamma", "-1");
  EXPECT_ERROR(Plateau(sgd_, Plateau::min, 1), "ReduceLROnPlateauScheduler", "factor");
  EXPECT_ERROR(Plateau(sgd_, Plateau::min, 0.5F, -1), "patience", "-1");
  EXPECT_ERROR(Plateau(sgd_, Plateau::min, 0.5F, 1, 0, Plateau::rel, 0, {1, 2}), "2 rates",
               "1 groups");
}

}  // namespace
}  // namespace accrue::test
