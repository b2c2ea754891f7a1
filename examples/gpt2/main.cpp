// The command line of the GPT-2 example.
#include <accrue/accrue.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string>

#include "examples/flags.h"
#include "examples/gpt2/pretrained.h"
#include "examples/gpt2/training.h"
#include "examples/hardware.h"

namespace {

struct Arguments {
  gpt2::Settings settings;
  std::string model, tokens, output, gradients;
  std::string device = "cpu";
  int threads = accrue::get_num_threads();
};

void add_flags(CLI::App& app, Arguments& arguments) {
  using Limits = std::numeric_limits<float>;
  gpt2::Settings& settings = arguments.settings;
  const CLI::Validator count = within(1, 1e9, "a whole number from 1 to 1000000000");
  app.description("Fine-tunes a published GPT-2 model, accumulating over micro-batches.");
  app.footer("Exit status: 0 on success, 2 for any error, 77 if the GPU is too old.");
  app.add_option("--model", arguments.model, "Folder of config.json and model.safetensors")
      ->required();
  app.add_option("--tokens", arguments.tokens,
                 "File of token ids; by default the model's tokens.txt");
  app.add_option("--output", arguments.output, "Folder to write the tuned model to");
  app.add_option("--gradients", arguments.gradients, "File to write the first step's gradients to");
  app.add_option("--steps", settings.steps, "Optimizer steps; by default one pass over the text")
      ->check(count);
  app.option_defaults()->always_capture_default();
  app.add_option("--micro-batch-size", settings.micro_batch_size, "Sequences per backward pass")
      ->check(count);
  app.add_option("--window", settings.window, "Backward passes per optimizer step")->check(count);
  app.add_option("--learning-rate,--lr", settings.learning_rate, "AdamW's rate")
      ->check(within(Limits::min(), Limits::max(), "a finite number above 0"));
  app.add_option("--max-norm", settings.max_norm, "Clips each step's gradient; inf does not")
      ->check(within(Limits::min(), Limits::infinity(), "a number above 0"));
  app.add_option("--device", arguments.device, "Where to train, such as cuda:1");
  app.add_option("--threads", arguments.threads, "Threads for large kernels")
      ->check(within(1, 1024, "a whole number from 1 to 1024"));
}

int fine_tune(const Arguments& arguments) {
  accrue::set_num_threads(arguments.threads);
  const accrue::Device device(arguments.device);
  if (is_refused(device)) return kSkipped;
  gpt2::Model model = gpt2::load_pretrained(arguments.model);
  const std::vector<gpt2::Sequence> sequences = gpt2::read_sequences(
      arguments.tokens.empty() ? arguments.model + "/tokens.txt" : arguments.tokens,
      model->config());
  if (!arguments.output.empty()) gpt2::make_model_folder(arguments.model, arguments.output);
  model->to(device);

  std::printf("%zu sequences, %lld micro-batches of %lld per step; %s, threads: %d\n",
              sequences.size(), static_cast<long long>(arguments.settings.window),
              static_cast<long long>(arguments.settings.micro_batch_size),
              hardware_of(device).c_str(), accrue::get_num_threads());
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  gpt2::train(model, sequences, arguments.settings, [&](const gpt2::Step& step) {
    const std::chrono::duration<double> time = Clock::now() - start;
    std::printf("step %3lld  loss %.6f  norm %7.4f  tokens %4lld  %.3f s\n",
                static_cast<long long>(step.number), step.loss, step.grad_norm,
                static_cast<long long>(step.tokens), time.count());
    std::fflush(stdout);
    if (step.number == 1 && !arguments.gradients.empty()) {
      gpt2::save_gradients(model, arguments.gradients);
    }
    start = Clock::now();
  });
  if (!arguments.output.empty()) gpt2::save_weights(model, arguments.output);
  return EXIT_SUCCESS;
}

}  // namespace

int main(int argc, char** argv) { return parse_and_run(argc, argv, add_flags, fine_tune); }
