// The manual's recipes beside the full batch. ranks_test.cpp has the one for ranks.
#include "tests/train/recipes.h"

namespace accrue::test {
namespace {

TEST_F(Recipes, PaddedSequences) {
  targets.narrow(0, 0, 3).fill_(-100);  // All of the first micro-batch, and half of the second.
  Accumulator acc(model->parameters(), {.steps = 4});
  for (int i = 0; i < 4; ++i) {
    const Part sequence{parts()[i].inputs.unsqueeze(0), parts()[i].targets.unsqueeze(0)};
    EXPECT_EQ(add_padded(acc, model, sequence), i == 3);
  }
  expect_gradient_of(cross_entropy_loss(model->forward(inputs).slice(0, 3), targets.slice(0, 3)),
                     model->parameters());
}

TEST_F(Recipes, WarmUpAndCosineDecay) {
  optim::SGD sgd(model->parameters(), 1.0);
  for (const auto& [step, rate] : {std::pair(0, 0.5), {3, 2.0}, {4, 2.0}, {7, 1.0}, {10, 0.0}}) {
    set_rate(sgd, 2, step, 4, 10);
    EXPECT_NEAR(sgd.param_groups()[0].options().get_lr(), rate, 1e-12) << "step " << step;
  }
}

TEST_F(Recipes, TokenWeights) {
  const Tensor weights = rand({10}, options(kFloat64));
  Accumulator acc(model->parameters(), {.steps = 4});
  for (int i = 0; i < 4; ++i)
    EXPECT_EQ(add_weighted(acc, model, parts()[i], split(weights)[i]), i == 3);
  const Tensor losses = cross_entropy_loss(model->forward(inputs), targets, {}, Reduction::None);
  expect_gradient_of((losses * weights).sum() / weights.sum(), model->parameters());
}

TEST_F(Recipes, AuxiliaryLoss) {
  targets.narrow(0, 0, 3).fill_(-100);
  Accumulator acc(model->parameters());
  ASSERT_TRUE(add_with_auxiliary(acc, model, parts()));
  const Tensor logits = model->forward(inputs);
  expect_gradient_of(cross_entropy_loss(logits, targets) + 0.1 * logits.pow(2).sum(1).mean(),
                     model->parameters());
}

TEST_F(Recipes, Gan) {
  for (const bool invariant : {false, true}) {
    nn::Sequential critic = network(1), generator = network(3);
    const Tensor noise = randn_like(inputs);
    Accumulator critic_acc(critic->parameters(), {.steps = 4, .split_invariant = invariant});
    Accumulator generator_acc(generator->parameters(), {.steps = 4, .split_invariant = invariant});
    for (int i = 0; i < 4; ++i) {
      EXPECT_EQ(
          add_gan(critic_acc, critic, generator_acc, generator, split(inputs)[i], split(noise)[i]),
          i == 3);
    }
    const auto on_fakes = [&] { return critic->forward(generator->forward(noise)); };
    expect_gradient_of((critic->forward(inputs) - 1).pow(2).mean() + on_fakes().pow(2).mean(),
                       critic->parameters());
    expect_gradient_of((on_fakes() - 1).pow(2).mean(), generator->parameters());
  }
}

TEST_F(Recipes, ContrastiveLoss) {
  const Tensor keys = randn_like(inputs), log_scale = leaf(0.5, kFloat64);
  variable_list parameters = model->parameters();
  parameters.push_back(log_scale);
  Accumulator acc(parameters, {.loss_scaling = LossScaling()});
  ASSERT_TRUE(add_contrastive(acc, model, log_scale, inputs, keys, 3));
  const Tensor scores = mm(model->forward(inputs), model->forward(keys).t()) * log_scale.exp();
  expect_gradient_of(cross_entropy_loss(scores, arange(10, device())), parameters);
}

TEST_F(Recipes, GradientPenalty) {
  for (const bool invariant : {false, true}) {
    nn::Sequential critic = network(1);
    Accumulator acc(critic->parameters(),
                    {.steps = 4, .loss_scaling = LossScaling(), .split_invariant = invariant});
    for (int i = 0; i < 4; ++i) EXPECT_EQ(add_with_penalty(acc, critic, split(inputs)[i]), i == 3);
    const Tensor x = inputs.detach().requires_grad_(), scores = critic->forward(x);
    const Tensor slopes = autograd::grad({scores}, {x}, {ones_like(scores)}, true, true)[0];
    expect_gradient_of(scores.mean() + 10 * (slopes.pow(2).sum(1).sqrt() - 1).pow(2).mean(),
                       critic->parameters());
  }
}

/// Steps on whole batches of these sizes. Returns the weights at the start and after each step.
std::vector<variable_list> train_plainly(const nn::Sequential& model, const Part& all,
                                         IntArrayRef sizes) {
  optim::SGD sgd(model->parameters(), 0.5);
  std::vector<variable_list> history;
  for (std::size_t i = 0;; ++i) {
    history.emplace_back();
    for (const Tensor& each : model->parameters()) history.back().push_back(each.detach().clone());
    if (i == sizes.size()) return history;
    sgd.zero_grad();
    cross_entropy_loss(model->forward(all.inputs.split(sizes)[i]), all.targets.split(sizes)[i])
        .backward();
    sgd.step();
  }
}

TEST_F(Recipes, GrowingBatch) {
  manual_seed(1);
  const variable_list expected = train_plainly(network(4), {inputs, targets}, {1, 6, 3}).back();
  manual_seed(1);
  model = network(4);
  optim::SGD sgd(model->parameters(), 0.5);
  train_with_growing_batch(model, sgd, parts());
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_THAT(model->parameters()[i], IsCloseTo(expected[i], 1e-12));
}

TEST_F(Recipes, AveragedWeights) {
  manual_seed(1);
  const std::vector<variable_list> history = train_plainly(network(4), {inputs, targets}, {5, 5});
  manual_seed(1);
  model = network(4);
  optim::SGD sgd(model->parameters(), 0.5);
  Accumulator acc(model->parameters(), {.steps = 2});
  variable_list averages;
  for (const Tensor& each : history[0]) averages.push_back(each.clone());
  for (const Part& part : parts()) add_and_average(acc, model, sgd, part, averages);
  for (std::size_t i = 0; i < averages.size(); ++i) {
    EXPECT_THAT(
        averages[i],
        IsCloseTo(0.81 * history[0][i] + 0.09 * history[1][i] + 0.1 * history[2][i], 1e-12));
  }
}

}  // namespace
}  // namespace accrue::test
