// The GPT-2 example on a tiny model: every split trains alike, and bad files are explained.
#include <sys/wait.h>

#include <cmath>
#include <cstdlib>
#include <fstream>

#include "examples/gpt2/files.h"
#include "examples/gpt2/pretrained.h"
#include "examples/gpt2/training.h"
#include "tests/support/device_test.h"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;
using accrue::Tensor;
using accrue::test::IsCloseTo;
using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Config kTiny{
    .vocabulary = 11, .positions = 8, .width = 8, .inner_width = 32, .heads = 2, .layers = 2};
const std::vector<Sequence> kText = {
    {1, 2, 3, 4, 5, 6, 7, 8, 9}, {0, 10}, {5, 6, 7, 8}, {2, 3, 4, 5, 6, 7}, {8, 9, 0}};

class Gpt2 : public accrue::test::DeviceTest {
 protected:
  // Always the same, with weights large enough for attention to matter.
  static Model tiny_model() {
    accrue::manual_seed(3);
    Model model(kTiny);
    for (const Tensor& parameter : model->parameters()) {
      parameter.detach().add_(accrue::randn_like(parameter), 0.2);
    }
    model->to(device());
    return model;
  }

  static std::vector<Step> steps_of(const Model& model, const Settings& settings) {
    std::vector<Step> steps;
    train(model, kText, settings, [&](const Step& step) { steps.push_back(step); });
    return steps;
  }
};

TEST_F(Gpt2, NoTokenSeesALaterOne) {
  const Model model = tiny_model();
  const Tensor logits = model->forward(indices({{1, 2, 3, 4}, {1, 2, 9, 4}}));
  EXPECT_THAT(logits[0].slice(0, 0, 2), IsCloseTo(logits[1].slice(0, 0, 2)));
  EXPECT_THAT(logits[0][3], testing::Not(IsCloseTo(logits[1][3], 1e-3)));
}

TEST_F(Gpt2, TheTiedEmbeddingsGradientIsTheSlopeOfTheLoss) {
  Model model = tiny_model();
  model->to(accrue::kFloat64);
  const Batch batch = make_batch(kText, device());
  mean_loss(model, batch).backward();

  const Tensor table = model->named_parameters()["wte.weight"];
  const Tensor direction = accrue::randn_like(table);
  constexpr double kStep = 1e-6;
  const auto loss_after = [&](double distance) {
    table.detach().add_(direction, distance);
    return mean_loss(model, batch).item<double>();
  };
  const double ahead = loss_after(kStep);
  const double behind = loss_after(-2 * kStep);
  EXPECT_NEAR((table.grad() * direction).sum().item<double>(), (ahead - behind) / (2 * kStep),
              1e-6);
}

TEST_F(Gpt2, AnySplitGivesTheFullBatchGradient) {
  const Model whole = tiny_model();
  const Tensor loss = mean_loss(whole, make_batch(kText, device()));
  loss.backward();

  for (int64_t size = 1; size <= std::ssize(kText); ++size) {
    SCOPED_TRACE(size);
    const Model model = tiny_model();
    const std::vector<Step> steps =
        steps_of(model, {.micro_batch_size = size, .window = 5, .max_norm = INFINITY});
    ASSERT_THAT(steps, ElementsAre(Field(&Step::tokens, 8 + 1 + 3 + 5 + 2)));
    EXPECT_NEAR(steps[0].loss, loss.item<double>(), 1e-5);
    for (const auto& each : whole->named_parameters()) {
      EXPECT_THAT(model->named_parameters()[each.key()].grad(), IsCloseTo(each.value().grad()))
          << each.key();
    }
  }
}

TEST_F(Gpt2, EachPassEndsWithAShortWindow) {
  const auto tokens = [](int64_t count) { return Field(&Step::tokens, count); };
  EXPECT_THAT(steps_of(tiny_model(), {.window = 2, .steps = 4}),
              ElementsAre(tokens(8 + 1), tokens(3 + 5), tokens(2), tokens(8 + 1)));
}

TEST_F(Gpt2, TheLossFalls) {
  const std::vector<Step> steps =
      steps_of(tiny_model(), {.micro_batch_size = 3, .steps = 30, .learning_rate = 0.02});
  EXPECT_GT(steps.front().loss, 2);
  EXPECT_LT(steps.back().loss, 0.6);
}

TEST_F(Gpt2, DivergingIsAnError) {
  EXPECT_THAT([] { steps_of(tiny_model(), {.steps = 5, .learning_rate = 1e30}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("Lower --learning-rate")));
}

class Gpt2Files : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "accrue-gpt2-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder_ = name;
    write_config("");
    write("tokens.txt", "1 2 3\n\n4 5\r\n6 7 8 9");
    save_weights(model_, folder_);
  }
  void TearDown() override { fs::remove_all(folder_); }

  void write(const std::string& name, const std::string& text) const {
    std::ofstream(folder_ / name) << text;
  }
  // Of a key that appears twice, the later value counts.
  void write_config(const std::string& more) const {
    write("config.json",
          R"({"vocab_size": 11, "n_positions": 8, "n_embd": 8, "n_head": 2, "n_layer": 2)" + more +
              "}");
  }
  void expect_refusal(const std::string& cause) const {
    EXPECT_THAT(
        [&] { load_pretrained(folder_); },
        ThrowsMessage<std::runtime_error>(AllOf(HasSubstr(cause), HasSubstr(folder_.string()))));
  }

  int run(const std::string& flags) const {
    const std::string command = "cd '" + folder_.string() + "' && '" GPT2_PROGRAM "' --model . ";
    const int status = std::system((command + flags + " >log 2>&1").c_str());
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
  std::string log() const { return read_file(folder_ / "log", ""); }

  fs::path folder_;
  Model model_{kTiny};
};

TEST_F(Gpt2Files, ASavedModelLoadsUnchanged) {
  const Tensor ids = accrue::tensor({{1, 2, 3}});
  EXPECT_TRUE(accrue::equal(load_pretrained(folder_)->forward(ids), model_->forward(ids)));
}

TEST_F(Gpt2Files, AConfigThatDoesNotFitIsExplained) {
  const std::pair<std::string, std::string> cases[] = {
      {",", "not a JSON object"},
      {R"(, "n_head": null)", "n_head is missing"},
      {R"(, "n_head": 0)", "n_head is 0"},
      {R"(, "n_head": "2")", "must be a whole number"},
      {R"(, "n_head": 3)", "not a multiple of n_head"},
      {R"(, "layer_norm_epsilon": "small")", "not a number above 0"},
      {R"(, "activation_function": "relu")", R"(only "gelu_new" is implemented)"},
      {R"(, "tie_word_embeddings": false)", "only true is implemented"},
      {R"(, "n_layer": 1)", "more layers than the 1"},
      {R"(, "n_layer": 3)", "lacks transformer.h.2."},
      {R"(, "n_inner": 16)", "mlp.c_fc.weight is [8, 32], not [8, 16]"}};
  for (const auto& [change, cause] : cases) {
    write_config(change);
    expect_refusal(cause);
  }
}

TEST_F(Gpt2Files, AMissingOrCutOffModelComesWithTheWayToGetOne) {
  fs::resize_file(folder_ / "model.safetensors", 3000);
  expect_refusal("prepare.py");
  for (const char* name : {"model.safetensors", "config.json"}) {
    fs::remove(folder_ / name);
    expect_refusal("prepare.py");
  }
}

TEST_F(Gpt2Files, BadTokensAreFoundByLine) {
  const std::pair<std::string, std::string> cases[] = {
      {" \n", "holds no tokens"},
      {"1 2\nplain text", "word 1 of line 2"},
      {"1 2x", "word 2 of line 1"},
      {"1 -2", "word 2 of line 1"},
      {"1 99999999999999999999", "word 2 of line 1"},
      {"1 11", "from 0 to 10"},
      {"1 2\n\n3", "line 3 has length 1"},
      {"0 1 2 3 4 5 6 7 8 9", "takes 2 to 9 ids"}};
  for (const auto& [text, cause] : cases) {
    write("tokens.txt", text);
    EXPECT_THAT([&] { read_sequences(folder_ / "tokens.txt", kTiny); },
                ThrowsMessage<FileError>(HasSubstr(cause)));
  }
}

TEST_F(Gpt2Files, TheProgramWritesAModelThatHasLearnt) {
  ASSERT_EQ(run("--steps 10 --lr 0.01 --threads 1 --output tuned --gradients first"), 0) << log();
  EXPECT_THAT(log(), AllOf(HasSubstr("3 sequences"), HasSubstr("step  10")));
  EXPECT_TRUE(fs::exists(folder_ / "first"));
  const Batch batch = make_batch(read_sequences(folder_ / "tokens.txt", kTiny), accrue::kCPU);
  EXPECT_LT(mean_loss(load_pretrained(folder_ / "tuned"), batch).item<double>(),
            mean_loss(model_, batch).item<double>() - 0.2);
}

TEST_F(Gpt2Files, TheProgramRefusesBadFlagsBeforeTraining) {
  for (const char* flags : {"--window 0", "--lr nan", "--device abacus", "--tokens absent",
                            "--tokens .", "--output .", "--output tokens.txt/tuned"}) {
    EXPECT_EQ(run(flags), 2) << flags;
    EXPECT_THAT(log(), testing::Not(HasSubstr("loss"))) << flags;
  }
}

}  // namespace
}  // namespace gpt2
