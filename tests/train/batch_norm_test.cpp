// Batch norm under accumulation, and its running statistics where a forward pass is run again.
#include <map>
#include <sstream>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using ::testing::HasSubstr;

template <class Layer>
Tensor checkpointed(const Layer& layer, const Tensor& input) {
  return autograd::checkpoint([layer](const Tensor& x) { return layer(x); }, input);
}

class BatchNormTraining : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    model.register_module("stem", nn::Sequential(norm));
    scale = model.register_parameter("scale", ones({1}));
    model.to(device());
    // Sample i is (i, i + 2), counting from 1, so its mean is i + 1.
    x = (arange(1, 9, options()).view({8, 1, 1}) + constant({0, 2}));
  }

  SummedLoss part(std::int64_t first, std::int64_t count) const {
    const Tensor samples = x.narrow(0, first, count);
    return {(norm(samples) * scale * samples).sum(), count};
  }
  BatchLoss parts() const {
    return [this](std::int64_t first, std::int64_t count) { return part(first, count); };
  }
  Tensor mean_loss(std::int64_t first, std::int64_t count) const {
    return part(first, count).loss / count;
  }
  void expect_statistics(double mean, std::int64_t batches) const {
    EXPECT_THAT(norm->running_mean, IsAll(mean, 1e-6));
    EXPECT_THAT(norm->num_batches_tracked, Holds(batches));
  }

  nn::Module model;
  const nn::BatchNorm1d norm{1};
  Tensor scale, x;
};

TEST_F(BatchNormTraining, CheckpointUpdatesTheStatisticsOnce) {
  const Tensor batch = leaf({{1}, {3}});
  checkpointed(norm, batch).pow(3).sum().backward();
  expect_statistics(0.2, 1);
  EXPECT_THAT(norm->running_var, IsAll(1.1, 1e-6));
}

TEST_F(BatchNormTraining, NestedCheckpointsKeepACumulativeAverage) {
  norm->options.momentum(std::nullopt);
  const auto inner = [&](const Tensor& input) { return checkpointed(norm, input).tanh(); };
  for (const std::int64_t i : {0, 1, 5})
    autograd::checkpoint(inner, x.narrow(0, i, 1)).sum().backward();
  expect_statistics((2 + 3 + 7) / 3.0, 3);
}

TEST_F(BatchNormTraining, CheckpointUpdatesInstanceNormOnceToo) {
  const nn::InstanceNorm1d layer(nn::InstanceNormOptions(1).track_running_stats(true));
  layer->to(device());
  checkpointed(layer, leaf({{{1, 3}}})).pow(3).sum().backward();
  EXPECT_THAT(layer->running_mean, IsAll(0.2, 1e-6));
}

TEST_F(BatchNormTraining, CheckAccumulationNamesTheLayerAndLeavesItsStatistics) {
  const auto check = [&] {
    return check_accumulation(
        model.parameters(), [&] { return mean_loss(0, 8); }, 2,
        [&](std::int64_t i) {
          return MicroBatch{mean_loss(4 * i, 4), 4};
        });
  };
  const AccumulationReport report = check();
  EXPECT_FALSE(report);
  EXPECT_THAT((std::ostringstream() << report).str(),
              HasSubstr("batch norm \"stem.0\" is in training mode"));
  EXPECT_ERROR(check_accumulation(model.parameters(), 8, parts(), 4), "batch norm \"stem.0\"");
  expect_statistics(0, 0);

  model.eval();
  EXPECT_TRUE(check());
  EXPECT_EQ(check().batch_norm, "");
  EXPECT_TRUE(check_accumulation(model.parameters(), 8, parts(), 3));
}

TEST_F(BatchNormTraining, SplitInvariantWindowRefusesItByName) {
  Accumulator acc(model.parameters(), {.steps = 2, .split_invariant = true});
  EXPECT_ERROR(acc.backward_batch(8, parts()), "split-invariant", "batch norm \"stem.0\"", "eval");
  expect_statistics(0, 0);
  EXPECT_ERROR(acc.backward_sum(part(0, 1).loss, 1), "split-invariant", "batch norm \"stem.0\"");
  const Tensor unnamed = batch_norm(x * scale, {}, {}, {}, {}, true, 0.1, 1e-5, true);
  EXPECT_ERROR(acc.backward_sum(unnamed.sum(), 8), "split-invariant: batch norm is in training");
}

TEST_F(BatchNormTraining, FrozenLayerInTrainingModeIsNamedToo) {
  for (const Tensor& each : norm->parameters()) each.requires_grad_(false);
  const AccumulationReport report = check_accumulation(model.parameters(), 8, parts(), 4);
  EXPECT_FALSE(report);
  EXPECT_THAT(std::string(report.batch_norm), HasSubstr("stem.0"));
  Accumulator acc(model.parameters(), {.split_invariant = true});
  EXPECT_ERROR(acc.backward_batch(8, parts()), "batch norm \"stem.0\"");

  const Warnings warnings;
  for (int i = 0; i < 2; ++i) acc.backward_sum(part(0, 4).loss, 4);
  EXPECT_THAT(warnings.messages(), ::testing::ElementsAre(HasSubstr("batch norm \"stem.0\"")));
}

TEST_F(BatchNormTraining, RangeThatRunsOutOfMemoryInForwardCountsOnce) {
  Accumulator acc(model.parameters());
  ASSERT_TRUE(acc.backward_batch(8, [&](std::int64_t first, std::int64_t count) {
    const SummedLoss loss = part(first, count);
    if (count > (first == 0 ? 4 : 2)) throw OutOfMemoryError("no room");
    return loss;
  }));
  // Samples 1 to 4, 5 and 6, and 7 and 8.
  expect_statistics(0.081 * 3.5 + 0.09 * 6.5 + 0.1 * 8.5, 3);
}

TEST_F(BatchNormTraining, BatchThatStartsAgainCountsOnce) {
  norm->options.momentum(std::nullopt);
  Accumulator acc(model.parameters());
  ASSERT_TRUE(acc.backward_batch(8, [&](std::int64_t first, std::int64_t count) {
    const SummedLoss loss = part(first, count);
    if (count > (first == 0 ? 4 : 2)) {
      loss.loss.register_hook([](const Tensor&) { throw OutOfMemoryError("no room"); });
    }
    return loss;
  }));
  expect_statistics(5.5, 4);
}

TEST_F(BatchNormTraining, EachPartCountsOnceUnderAnyMemoryLimit) {
  norm->options.momentum(std::nullopt);
  x = x.repeat({1, 1, 512});
  for (const std::int64_t kibibytes : {40, 70, 100, 130}) {
    norm->reset_running_stats();
    Accumulator acc(model.parameters());
    std::map<std::int64_t, double> means;  // Of the parts that have not been tried again.
    set_memory_limit(device(), memory_stats(device()).in_use + (kibibytes << 10));
    EXPECT_NO_THROW(acc.backward_batch(8, [&](std::int64_t first, std::int64_t count) {
      means.erase(means.lower_bound(first), means.end());
      means[first] = static_cast<double>(2 * first + count + 3) / 2;
      return part(first, count);
    }));
    set_memory_limit(device(), 0);
    double sum = 0;
    for (const auto& each : means) sum += each.second;
    EXPECT_TRUE(kibibytes > 70 || means.size() > 1);
    expect_statistics(sum / static_cast<double>(means.size()), std::ssize(means));
  }
}

TEST_F(BatchNormTraining, BatchThatIsDiscardedDoesNotCount) {
  Accumulator acc(model.parameters());
  const auto never_fits = [&](std::int64_t first, std::int64_t count) {
    const SummedLoss loss = part(first, count);
    if (first + count == 8) throw OutOfMemoryError("no room");
    return loss;
  };
  EXPECT_THROW(acc.backward_batch(8, never_fits), OutOfMemoryError);
  expect_statistics(0, 0);
  EXPECT_THAT(norm->running_var, IsAll(1));
}

TEST_F(BatchNormTraining, EachReplayUpdatesTheStatisticsAndCapturingDoesNot) {
  for (const std::optional<double> momentum : {std::optional(0.1), std::optional<double>()}) {
    norm->options.momentum(momentum);
    norm->reset_running_stats();
    const Tensor input = x.narrow(0, 7, 1).clone();
    Accumulator acc(model.parameters(), {.steps = 2});
    const CapturedMicroBatch replay =
        acc.capture([&] { return (checkpointed(norm, input) * input).sum(); });
    expect_statistics(0, 0);
    for (const std::int64_t i : {0, 3}) {
      input.copy_(x.narrow(0, i, 1));
      replay();
    }
    expect_statistics(momentum ? 0.09 * 2 + 0.1 * 5 : 3.5, 2);
    EXPECT_THAT(norm->bias.grad(), IsAll(7, 1e-6));
  }
}

TEST_F(BatchNormTraining, OtherImageLayersKeepAWindowSplitInvariant) {
  const nn::BatchNorm2d fixed(4);
  const nn::BatchNorm1d last(8);
  const nn::Sequential layers(
      nn::GroupNorm(2, 4), nn::MaxPool2d(nn::MaxPool2dOptions(3).stride(2).padding(1)), fixed,
      nn::Upsample(nn::UpsampleOptions().size(std::vector<std::int64_t>{5, 6}).mode(kBilinear)),
      nn::InstanceNorm2d(nn::InstanceNormOptions(4).affine(true)), nn::Tanh(),
      nn::AvgPool2d(nn::AvgPool2dOptions(2).stride(1)), nn::PixelShuffle(2),
      nn::Upsample(nn::UpsampleOptions().scale_factor(std::vector{1.0, 2.0})),
      nn::PixelUnshuffle(4), nn::AdaptiveMaxPool2d(2), nn::AdaptiveAvgPool2d(1));
  const nn::Linear head(16, 8);
  nn::Sequential all(layers, head, last);
  all->eval();
  for (const ScalarType type : {kFloat32, kBFloat16}) {
    all->to(device(), type);
    for (const Tensor& each : all->parameters()) nn::init::uniform_(each, 0.5, 1.5);
    const Tensor images = random_leaf({5, 4, 7, 6}, type).detach();
    const auto loss = [&](std::int64_t first, std::int64_t count) {
      const Tensor features = layers->forward(images.narrow(0, first, count)).flatten(1);
      return SummedLoss{last(head(features)).sin().sum(), count};
    };
    for (const std::int64_t size : {1, 2}) {
      const AccumulationReport report = check_accumulation(all->parameters(), 5, loss, size);
      EXPECT_TRUE(report) << type << ": " << report;
    }
  }
}

}  // namespace
}  // namespace accrue::test
