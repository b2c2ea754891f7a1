// The language models and their trainer, on any device.
#include <cmath>

#include "examples/lm/lora.h"
#include "examples/lm/sample.h"
#include "tests/examples/lm_support.h"

namespace lm {
namespace {

using accrue::Tensor;
using accrue::test::IsCloseTo;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kAllModels[] = {"gpt2", "llama", "llama3", "mistral", "qwen2"};

class Lm : public accrue::test::DeviceTest {
 protected:
  static accrue::safetensors::File from_pytorch(const std::string& name) {
    return accrue::safetensors::File((tiny_folder(name) / "expected.safetensors").string());
  }

  static Lora lora_for(const std::string& name) {
    if (name == "gpt2") return {.rank = 2, .alpha = 6, .targets = {"c_attn", "c_proj"}};
    return {.rank = 2, .alpha = 6, .targets = {"q_proj", "v_proj", "down_proj"}};
  }

  static std::vector<Step> finish(Trainer& trainer) {
    std::vector<Step> steps;
    while (!trainer.done()) {
      if (const std::optional<Step> step = trainer.advance()) steps.push_back(*step);
    }
    EXPECT_EQ(trainer.micro_batches_done(), trainer.micro_batches());
    return steps;
  }

  static std::vector<Step> steps_of(const Model& model, const Settings& settings) {
    Trainer trainer(model, kText, settings);
    return finish(trainer);
  }
};

TEST_F(Lm, AnySplitGivesPytorchsLossAndGradients) {
  for (const std::string name : kAllModels) {
    const auto expected = from_pytorch(name);
    for (const int64_t size : {1, 2, 5}) {
      SCOPED_TRACE(name + " in micro-batches of " + std::to_string(size));
      const auto model = tiny_model(name, options());
      const std::vector<Step> steps =
          steps_of(*model, {.micro_batch_size = size, .window = 5, .max_norm = INFINITY});
      ASSERT_THAT(steps, ElementsAre(Field(&Step::tokens, 8 + 1 + 3 + 5 + 2)));
      EXPECT_NEAR(steps[0].loss, expected.read("loss").item<double>(), 1e-5);
      EXPECT_EQ(model->parameters().size() + 2, expected.names().size());
      for (const auto& each : model->named_parameters()) {
        EXPECT_THAT(each.value().grad(), IsCloseTo(expected.read(each.key()))) << each.key();
      }
    }
  }
}

TEST_F(Lm, Bfloat16HasFloat32SumsNearPytorchsGradients) {
  for (const std::string name : {"gpt2", "llama"}) {
    const auto expected = from_pytorch(name);
    const auto model = tiny_model(name, options(accrue::kBFloat16));
    EXPECT_EQ(model->forward(indices({{1, 2}})).dtype(), accrue::kBFloat16);
    Trainer trainer(*model, kText, {.window = 5, .max_norm = INFINITY});
    EXPECT_NEAR(finish(trainer)[0].loss, expected.read("loss").item<double>(), 0.02);
    double error = 0, size = 0;
    for (const auto& each : model->named_parameters()) {
      const Tensor wanted = expected.read(each.key());
      ASSERT_EQ(each.value().grad().dtype(), accrue::kFloat32);
      error = std::hypot(error, (each.value().grad().cpu() - wanted).norm().item<double>());
      size = std::hypot(size, wanted.norm().item<double>());
    }
    EXPECT_LT(error / size, 0.1) << name;
  }
}

TEST_F(Lm, SamplesArePytorchsAndEndWithThePositions) {
  for (const std::string name : kAllModels) {
    const auto model = tiny_model(name, options());
    EXPECT_EQ(generate(*model, {1, 2}, 6),
              accrue::test::to_vector<int64_t>(from_pytorch(name).read("sample")));
    EXPECT_EQ(generate(*model, {1, 2}, 100).size(), 8 + 1);
  }
}

TEST_F(Lm, AnAdapterActsAsItsProductAddedToTheWeight) {
  for (const std::string name : {"gpt2", "llama"}) {
    const auto adapted = tiny_model(name, options());
    const auto merged = tiny_model(name, options());
    add_adapters(*adapted, lora_for(name));
    EXPECT_NEAR(loss_on_text(*adapted), loss_on_text(*merged), 1e-6);

    const auto as_out_by_in = [&](const Tensor& x) { return name == "gpt2" ? x.t() : x; };
    struct Layer {
      Tensor a, b, weight;
    };
    std::vector<Layer> layers;
    const auto parameters = adapted->named_parameters();
    for (const auto& each : parameters) {
      if (!each.key().ends_with("lora_A.weight")) continue;
      const std::string layer = each.key().substr(0, each.key().rfind("lora_A"));
      const auto& [a, b, weight] =
          layers.emplace_back(Layer{each.value(), parameters[layer + "lora_B.weight"],
                                    merged->named_parameters()[layer + "weight"]});
      b.detach().add_(accrue::randn_like(b), 0.1);
      as_out_by_in(weight.detach()).add_(b.detach().mm(a.detach()), 3);
    }
    ASSERT_EQ(layers.size(), 6);
    EXPECT_EQ(adapted->trainable().size(), 12);

    for (const auto& model : {adapted, merged}) {
      mean_loss(*model, make_batch(kText, device())).backward();
    }
    for (const auto& [a, b, weight] : layers) {
      const Tensor slope = 3 * as_out_by_in(weight.grad());
      EXPECT_THAT(a.grad(), IsCloseTo(b.t().mm(slope)));
      EXPECT_THAT(b.grad(), IsCloseTo(slope.mm(a.t())));
    }
  }
}

TEST_F(Lm, EachPassEndsWithAShortWindow) {
  const auto tokens = [](int64_t count) { return Field(&Step::tokens, count); };
  EXPECT_THAT(steps_of(*tiny_model("gpt2", options()), {.window = 2, .steps = 4}),
              ElementsAre(tokens(8 + 1), tokens(3 + 5), tokens(2), tokens(8 + 1)));
  EXPECT_THAT(steps_of(*tiny_model("gpt2", options()), {.window = 4, .epochs = 2}),
              ElementsAre(tokens(17), tokens(2), tokens(17), tokens(2)));
}

TEST_F(Lm, TheRateRisesAndFalls) {
  const auto rates = [](const char* schedule) {
    std::vector<double> list;
    const Settings settings{.learning_rate = 8, .schedule = schedule, .warmup = 0.4};
    for (int64_t step = 1; step <= 5; ++step) list.push_back(learning_rate_at(settings, step, 5));
    return list;
  };
  const auto near = [](double rate) { return DoubleNear(rate, 1e-12); };
  EXPECT_THAT(rates("constant"), ElementsAre(4, 8, 8, 8, 8));
  EXPECT_THAT(rates("linear"), ElementsAre(4, 8, 8, near(16.0 / 3), near(8.0 / 3)));
  EXPECT_THAT(rates("cosine"), ElementsAre(4, 8, 8, near(6), near(2)));

  // AdamW's first step moves each element by about the rate.
  const auto model = tiny_model("llama", options());
  const Tensor before = model->head().detach().clone();
  Trainer(*model, kText, {.window = 1, .steps = 4, .learning_rate = 0.04, .warmup = 1}).advance();
  EXPECT_NEAR((model->head() - before).abs().max().item<double>(), 0.01, 2e-4);
}

TEST_F(Lm, TheLossFalls) {
  for (const std::string name : {"gpt2", "llama"}) {
    for (const auto type : {accrue::kFloat32, accrue::kBFloat16}) {
      const std::vector<Step> steps =
          steps_of(*tiny_model(name, options(type)),
                   {.micro_batch_size = 5, .steps = 30, .learning_rate = 0.03});
      EXPECT_GT(steps.front().loss, 2);
      EXPECT_LT(steps.back().loss, 0.6) << name << type;
    }
  }
}

TEST_F(Lm, DivergingIsAnError) {
  EXPECT_THAT([] { steps_of(*tiny_model("gpt2", options()), {.steps = 5, .learning_rate = 1e30}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("Lower --learning-rate")));
}

TEST_F(Lm, ARunResumedAfterAnyMicroBatchHasTheSameBits) {
  const ModelCopy folder("llama");
  const Settings settings{.window = 3, .steps = 3, .learning_rate = 0.01, .schedule = "cosine"};
  for (const bool lora : {false, true}) {
    const auto start = [&] {
      accrue::manual_seed(0);
      auto model = tiny_model("llama", options(accrue::kBFloat16));
      if (lora) add_adapters(*model, lora_for("llama"));
      return model;
    };
    const auto unbroken = start();
    const std::vector<Step> steps = steps_of(*unbroken, settings);

    // Each micro-batch is run by a new model and trainer.
    std::shared_ptr<Model> model;
    for (int64_t done = 0; done < 3 + 2 + 3; ++done) {
      model = start();
      Trainer trainer(*model, kText, settings);
      if (done > 0) trainer.resume(folder / "run", "");
      if (const std::optional<Step> step = trainer.advance()) {
        EXPECT_EQ(step->loss, steps.at(step->number - 1).loss);
        EXPECT_EQ(step->grad_norm, steps.at(step->number - 1).grad_norm);
      }
      trainer.save(folder / "run", "");
    }
    for (const auto& each : unbroken->named_parameters()) {
      EXPECT_TRUE(model->named_parameters()[each.key()].equal(each.value())) << each.key();
    }
  }
}

TEST_F(Lm, SplitInvariantRunsEndWithTheSameWeights) {
  for (const std::string name : {"gpt2", "llama"}) {
    const auto train = [&](int64_t size, int64_t window, bool splits_to_fit) {
      accrue::manual_seed(0);
      auto model = tiny_model(name, options(name == "gpt2" ? accrue::kFloat32 : accrue::kBFloat16));
      if (name == "llama") add_adapters(*model, lora_for(name));
      steps_of(*model, {.micro_batch_size = size,
                        .window = window,
                        .steps = 3,
                        .learning_rate = 0.01,
                        .split_invariant = true,
                        .splits_to_fit = splits_to_fit});
      return model->named_parameters();
    };
    const auto expected = train(1, 4, false);
    for (const auto& found : {train(2, 2, false), train(1, 4, true)}) {
      for (const auto& each : expected)
        EXPECT_TRUE(found[each.key()].equal(each.value())) << each.key();
    }
  }
}

TEST_F(Lm, AnotherRunsCheckpointIsRefused) {
  const ModelCopy folder("llama");
  const auto model = tiny_model("llama", options());
  add_adapters(*model, lora_for("llama"));
  Trainer(*model, kText, {}).save(folder / "run", "a");
  const auto expect_refusal = [&](std::span<const Sequence> text, const Settings& settings,
                                  const char* model_options) {
    Trainer trainer(*model, text, settings);
    EXPECT_THAT([&] { trainer.resume(folder / "run", model_options); },
                ThrowsMessage<FileError>(HasSubstr("of another run")));
  };
  expect_refusal(kText, {}, "b");
  expect_refusal(kText, {.learning_rate = 1}, "a");
  expect_refusal(std::span(kText).first(4), {}, "a");
  model->head().add_(1);
  expect_refusal(kText, {}, "a");
}

}  // namespace
}  // namespace lm
