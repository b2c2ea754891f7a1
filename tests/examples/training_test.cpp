// The example's micro-batches add up to the full batch, and its command line does what it says.
#include "examples/fashion_mnist/training.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>

#include "examples/fashion_mnist/progress.h"
#include "tests/examples/data_folder.h"

namespace fashion_mnist {
namespace {

using accrue::Tensor;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

struct Outcome {
  int status;
  std::string output;
};

Outcome run_example(const std::string& flags) {
  std::FILE* pipe = popen(("'" FASHION_MNIST_PROGRAM "' " + flags + " 2>&1").c_str(), "r");
  std::string output;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  const int status = pclose(pipe);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
}

class ExampleTraining : public DataFolder {
 protected:
  Outcome run(const std::string& flags) const {
    return run_example("--data '" + folder_.string() + "' " + flags);
  }
};

TEST_F(ExampleTraining, UnevenMicroBatchesGiveTheFullBatchGradient) {
  const Samples samples = load_dataset(folder_).train;
  const Tensor window = accrue::arange(samples.count());
  accrue::manual_seed(1);
  accrue::nn::Sequential model = make_model();
  accrue::Accumulator accumulator(model->parameters(), {.steps = 23});
  const double whole_loss =
      accumulate_gradients(model, accumulator, samples, window, samples.count()).value();
  std::vector<Tensor> whole;
  for (const Tensor& parameter : model->parameters()) whole.push_back(parameter.grad().clone());

  for (const int64_t micro_batch_size : {1, 5, 22, 1000}) {
    SCOPED_TRACE(micro_batch_size);
    model->zero_grad();
    EXPECT_NEAR(accumulate_gradients(model, accumulator, samples, window, micro_batch_size).value(),
                whole_loss, 1e-5);
    for (size_t i = 0; i < whole.size(); ++i) {
      ASSERT_GT(whole[i].norm().item<double>(), 1e-3);
      EXPECT_TRUE(accrue::allclose(model->parameters()[i].grad(), whole[i], 1e-4, 1e-6)) << i;
    }
  }
}

TEST_F(ExampleTraining, ShortWindowIsAveragedOverItsOwnSamples) {
  const Samples samples = load_dataset(folder_).train;
  accrue::nn::Sequential model = make_model();
  for (Tensor& parameter : model->parameters()) parameter.detach().zero_();
  // With no weights every class has probability 0.1, and labels 0, 1 and 2 are a third each.
  accrue::Accumulator accumulator(model->parameters(), {.steps = 4});
  EXPECT_NEAR(accumulate_gradients(model, accumulator, samples, accrue::arange(3), 2).value(),
              std::log(10), 1e-6);
  const Tensor bias_grad = model->parameters().back().grad();
  for (int64_t label = 0; label < kClasses; ++label) {
    EXPECT_NEAR(bias_grad[label].item<double>(), 0.1 - (label < 3 ? 1.0 / 3 : 0), 1e-6);
  }
}

TEST_F(ExampleTraining, LearnsAndStepsOnTheShortLastWindowToo) {
  const Outcome outcome = run("--micro-batch-size 4 --micro-batches 2 --min-accuracy 100");
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("epoch 5/5"), HasSubstr("after 15 steps"),
                                    HasSubstr("samples/s"), Not(HasSubstr("\r"))));
}

TEST_F(ExampleTraining, TheConvolutionalModelLearnsToo) {
  const std::string flags = "--micro-batch-size 4 --micro-batches 2 --epochs 10 --lr 2e-3 ";
  const Outcome outcome = run(flags + "--model conv --min-accuracy 100");
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output, HasSubstr("epoch 10/10"));
  const auto first_loss = [](const std::string& output) {
    return output.substr(output.find("loss"), 11);
  };
  EXPECT_NE(first_loss(outcome.output), first_loss(run(flags).output));
}

TEST_F(ExampleTraining, SeedDecidesTheResult) {
  const auto first_loss = [&](const std::string& flags) {
    const std::string output = run("--epochs 1 --micro-batch-size 2 " + flags).output;
    return output.substr(output.find("loss"), 11);
  };
  EXPECT_EQ(first_loss("--seed 1"), first_loss("--seed 1"));
  EXPECT_NE(first_loss("--seed 1"), first_loss("--seed 2"));
}

TEST_F(ExampleTraining, LossOnTheDeviceFollowsTheCpus) {
  const char* chosen = std::getenv("ACCRUE_TEST_DEVICE");
  if (!chosen) setenv("ACCRUE_SIM", "1", 1);
  const auto losses = [&](const std::string& device) {
    std::istringstream words(
        run("--epochs 3 --micro-batch-size 12 --micro-batches 2 --device " + device).output);
    std::vector<double> found;
    for (std::string word; words >> word;) {
      if (word == "loss") words >> found.emplace_back();
    }
    return found;
  };
  const std::vector<double> expected = losses("cpu");
  ASSERT_EQ(expected.size(), 3U);
  EXPECT_THAT(losses(chosen ? chosen : "sim:1"),
              testing::Pointwise(testing::DoubleNear(2e-4), expected));
  unsetenv("ACCRUE_SIM");
}

TEST_F(ExampleTraining, ResumesAfterCtrlCAsIfNeverStopped) {
  const std::string path = (folder_ / "run.safetensors").string();
  const std::string flags =
      "--epochs 150 --lr 1e-5 --micro-batch-size 4 --micro-batches 2 --checkpoint '" + path + "'";
  // The shell prints its process number, which the program takes over. Its first line follows the
  // signal handler.
  const std::string command =
      "echo $$; exec '" FASHION_MNIST_PROGRAM "' --data '" + folder_.string() + "' " + flags;
  std::FILE* pipe = popen(command.c_str(), "r");
  char line[256];
  ASSERT_NE(std::fgets(line, sizeof line, pipe), nullptr);
  const pid_t child = std::stoi(line);
  for (int i = 0; i < 2; ++i) ASSERT_NE(std::fgets(line, sizeof line, pipe), nullptr);
  kill(child, SIGINT);
  while (std::fgets(line, sizeof line, pipe)) {
  }
  ASSERT_EQ(WEXITSTATUS(pclose(pipe)), 130);

  EXPECT_THAT(run(flags + " --seed 5").output, HasSubstr("Use the same flags"));
  const std::string resumed = run(flags).output;
  EXPECT_THAT(resumed, HasSubstr("resuming after step"));
  EXPECT_FALSE(std::filesystem::exists(path));
  const auto last_loss = [](const std::string& output) {
    return output.substr(output.rfind("loss"), 11);
  };
  EXPECT_EQ(last_loss(resumed), last_loss(run(flags).output));
}

TEST_F(ExampleTraining, MissedAccuracySetsTheExitStatus) {
  const Outcome outcome = run("--max-steps 1 --lr 1e-9 --min-accuracy 99");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("after 1 steps"), HasSubstr("below --min-accuracy")));
}

TEST_F(ExampleTraining, BadFlagsAreNamed) {
  for (const std::string flag :
       {"--micro-batch-size=0", "--micro-batches=-1", "--epochs=1.5", "--max-steps=x",
        "--learning-rate=nan", "--threads=0", "--min-accuracy=101", "--model=rnn", "--unknown=1"}) {
    const Outcome outcome = run(flag);
    EXPECT_EQ(outcome.status, 2) << flag;
    EXPECT_THAT(outcome.output, HasSubstr(flag.substr(0, flag.find('='))));
  }
}

TEST_F(ExampleTraining, BadDataAndDivergenceEndWithAMessage) {
  const Outcome diverged = run("--lr 1e30");
  EXPECT_EQ(diverged.status, 2);
  EXPECT_THAT(diverged.output, HasSubstr("Lower --learning-rate"));
  write(kTestLabels, "");
  const Outcome damaged = run("");
  EXPECT_EQ(damaged.status, 2);
  EXPECT_THAT(damaged.output, HasSubstr("the file is empty"));
}

TEST(ExampleOnRealData, FiftyStepsLearnMostClasses) {
  if (!std::filesystem::exists(kDebianFolder)) GTEST_SKIP() << "needs dataset-fashion-mnist";
  const Outcome outcome = run_example("--max-steps 50 --micro-batches 2 --min-accuracy 65");
  EXPECT_EQ(outcome.status, 0) << outcome.output;
}

TEST(ExampleProgress, DrawsABarOnATerminal) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  if (terminal < 0 || unlockpt(terminal) != 0) GTEST_SKIP() << "no pseudo-terminal is available";
  std::FILE* out = fdopen(open(ptsname(terminal), O_WRONLY | O_NOCTTY), "w");
  ASSERT_NE(out, nullptr);
  Progress progress(out, 2, 3, 100);
  progress.advance(50, 1.0);
  progress.advance(50, 2.0);
  progress.finish(87.5);

  std::string shown;
  for (char c = 0; c != '\n' && read(terminal, &c, 1) == 1;) shown += c;
  EXPECT_THAT(shown, AllOf(HasSubstr("epoch 2/3 [########        ]  loss 1.0000"),
                           HasSubstr("epoch 2/3 [################]  loss 1.5000"),
                           HasSubstr("test 87.50%")));
  std::fclose(out);
  close(terminal);
}

}  // namespace
}  // namespace fashion_mnist
