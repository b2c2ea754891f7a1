// The gpt2 and llama programs, run as a user runs them.
#include <sys/wait.h>

#include <csignal>

#include "tests/examples/lm_support.h"

namespace lm {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

struct Outcome {
  int status;
  std::string output;
};

// With a signal, it is sent once the first step has been printed.
Outcome run_in(const ModelCopy& folder, const std::string& flags, int signal = 0) {
  const std::string program = folder.name() == "gpt2" ? GPT2_PROGRAM : LLAMA_PROGRAM;
  // The shell prints its process number, which the program takes over.
  const std::string command = "echo $$; cd '" + folder.path().string() + "' && exec '" + program +
                              "' --model . " + flags + " 2>&1";
  std::FILE* pipe = popen(command.c_str(), "r");
  char line[256];
  if (pipe == nullptr || std::fgets(line, sizeof line, pipe) == nullptr) return {-1, "no shell"};
  const pid_t child = std::stoi(line);
  std::string output;
  while (std::fgets(line, sizeof line, pipe)) {
    output += line;
    if (signal != 0 && std::string_view(line).starts_with("step   1 ")) kill(child, signal);
  }
  const int status = pclose(pipe);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
}

TEST(LmProgram, WritesAModelThatHasLearnt) {
  for (const std::string name : {"gpt2", "llama"}) {
    for (const std::string dtype : {"float32", "bfloat16"}) {
      const ModelCopy folder(name);
      const auto [status, output] = run_in(
          folder,
          "--steps 10 --lr 0.01 --threads 1 --output tuned --gradients first --dtype " + dtype);
      ASSERT_EQ(status, 0) << output;
      EXPECT_THAT(output, AllOf(HasSubstr("5 sequences"), HasSubstr("step  10"),
                                HasSubstr("tokens/s"), Not(HasSubstr("\r"))));
      EXPECT_TRUE(fs::exists(folder / "first"));
      EXPECT_THAT(folder.read("tuned/config.json"), HasSubstr(dtype));
      EXPECT_LT(loss_on_text(*load_pretrained(folder / "tuned", maker_of(name))),
                loss_on_text(*folder.load()) - 0.2);
    }
  }
}

TEST(LmProgram, WritesAnAdapterUnderPeftsNames) {
  const ModelCopy folder("llama");
  const auto [status, output] =
      run_in(folder, "--lora --lora-rank 3 --lora-targets up_proj --model-name a/b --output tuned");
  ASSERT_EQ(status, 0) << output;
  EXPECT_THAT(folder.read("tuned/adapter_config.json"),
              AllOf(HasSubstr(R"("r": 3)"), HasSubstr(R"("up_proj")"), HasSubstr(R"("a/b")")));
  const accrue::safetensors::File file((folder / "tuned/adapter_model.safetensors").string());
  EXPECT_EQ(file.names().size(), 4);
  const accrue::Tensor b = file.read("base_model.model.model.layers.1.mlp.up_proj.lora_B.weight");
  EXPECT_THAT(b.sizes(), testing::ElementsAre(12, 3));
  EXPECT_GT(b.abs().max().item<double>(), 0);
  EXPECT_THAT(run_in(folder, "--output tuned").output, HasSubstr("it holds an adapter"));
}

TEST(LmProgram, ShowsASampleBeforeAndAfter) {
  const ModelCopy folder("llama");
  const auto [status, output] =
      run_in(folder, "--epochs 30 --lr 0.03 --prompt 1 2 --sample-tokens 4 --decoder 'echo ids'");
  ASSERT_EQ(status, 0) << output;
  EXPECT_THAT(output, AllOf(HasSubstr("before training:\nids 1 2 "),
                            HasSubstr("after training:\nids 1 2 3 4 5 6\n")));
}

TEST(LmProgram, CtrlCSavesAndTheSameCommandGoesOn) {
  const ModelCopy folder("llama");
  // The run prints more than a pipe holds, so it cannot end before the signal.
  const std::string flags = "--steps 1000 --window 2 --lr 0.001 --threads 1 --output ";
  ASSERT_EQ(run_in(folder, flags + "broken", SIGINT).status, 130);
  EXPECT_FALSE(fs::exists(folder / "broken/model.safetensors"));
  EXPECT_THAT(run_in(folder, flags + "broken --lora").output, HasSubstr("Use the same flags"));
  EXPECT_THAT(run_in(folder, flags + "broken").output, HasSubstr("resuming after step"));
  EXPECT_FALSE(fs::exists(folder / "broken/checkpoint.safetensors"));
  ASSERT_EQ(run_in(folder, flags + "unbroken").status, 0);
  EXPECT_TRUE(folder.read("broken/model.safetensors") == folder.read("unbroken/model.safetensors"));
}

TEST(LmProgram, AMemoryLimitGivesTheBitsOfAnySplit) {
  const ModelCopy folder("gpt2");
  std::string text;
  for (int line = 0; line < 400; ++line)
    text += "1 2 3 4 5 6 7 " + std::to_string(line % 11) + "\n";
  folder.write("tokens.txt", text);
  const auto run = [&](const std::string& flags) { return run_in(folder, "--steps 2 " + flags); };
  ASSERT_EQ(run("--window 8 --micro-batch-size 50 --split-invariant --output fixed").status, 0);
  ASSERT_EQ(run("--window 400 --memory-limit 0.3MB --output fitted").status, 0);
  EXPECT_TRUE(folder.read("fixed/model.safetensors") == folder.read("fitted/model.safetensors"));
}

TEST(LmProgram, RefusesBadFlagsBeforeTraining) {
  const ModelCopy folder("gpt2");
  for (const char* flags :
       {"--window 0", "--lr nan", "--device abacus", "--tokens absent", "--tokens .", "--output .",
        "--output tokens.txt/tuned", "--dtype int8", "--schedule steep", "--warmup 10",
        "--steps 1 --epochs 2", "--lora-rank 4", "--lora --lora-targets q_proj", "--prompt 11",
        "--prompt 1 --decoder false", "--memory-limit 0", "--memory-limit much"}) {
    const auto [status, output] = run_in(folder, flags);
    EXPECT_EQ(status, 2) << flags;
    EXPECT_THAT(output, Not(HasSubstr("loss"))) << flags;
  }
}

}  // namespace
}  // namespace lm
