// The command line of the Fashion-MNIST example.
#include <accrue/accrue.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string>

#include "examples/fashion_mnist/dataset.h"
#include "examples/fashion_mnist/training.h"
#include "examples/flags.h"
#include "examples/hardware.h"

namespace {

constexpr int kBelowMinimum = 1;
constexpr int kInterrupted = 130;

volatile std::sig_atomic_t interrupted = 0;

// A second Ctrl-C ends the program at once.
void interrupt(int signal) {
  interrupted = 1;
  std::signal(signal, SIG_DFL);
}

struct Arguments {
  fashion_mnist::Settings settings;
  std::string folder = fashion_mnist::kDebianFolder;
  std::string device = "cpu";
  int threads = accrue::get_num_threads();
  double min_accuracy = 0;
};

void add_flags(CLI::App& app, Arguments& arguments) {
  auto& [settings, folder, device, threads, min_accuracy] = arguments;
  const CLI::Validator count = within(1, 1e9, "a whole number from 1 to 1000000000");
  app.description("Trains a classifier on Fashion-MNIST, accumulating over micro-batches.");
  app.footer(
      "Exit status: 0 on success, 1 below --min-accuracy, 2 for any error, 77 if the GPU is too "
      "old, 130 after Ctrl-C.");
  app.add_option("--max-steps", settings.max_steps, "Stop after this many optimizer steps")
      ->check(count);
  // Flags take effect in the order of these calls, so the later ones override a model's defaults.
  app.add_option_function<std::string>(
         "--model",
         [&arguments](const std::string& name) {
           if (name != "conv") return;
           arguments.settings.model = fashion_mnist::Model::Conv;
           arguments.settings.epochs = 4;
           arguments.settings.learning_rate = 4e-3;
         },
         "mlp, the default, or conv, whose defaults are 4 epochs and a rate of 0.004")
      ->check(CLI::IsMember({"mlp", "conv"}));
  app.option_defaults()->always_capture_default();
  app.add_option("--micro-batch-size", settings.micro_batch_size, "Samples per backward pass")
      ->check(count);
  app.add_option("--micro-batches", settings.micro_batches, "Backward passes per optimizer step")
      ->check(count);
  app.add_option("--epochs", settings.epochs, "Passes over the training set")->check(count);
  app.add_option("--learning-rate,--lr", settings.learning_rate, "AdamW's rate; it falls to 0")
      ->check(within(std::numeric_limits<double>::min(), std::numeric_limits<float>::max(),
                     "a finite number above 0"));
  app.add_option("--seed", settings.seed, "Sets the first weights and the order of samples");
  app.add_option("--device", device, "Where to train, such as cuda:1");
  app.add_option("--threads", threads, "Threads for large kernels")
      ->check(within(1, 1024, "a whole number from 1 to 1024"));
  app.add_option("--data", folder, "Folder of the four IDX files, gzipped or plain");
  app.add_option("--checkpoint", settings.checkpoint, "Where Ctrl-C saves the run, to resume it");
  app.add_option("--min-accuracy", min_accuracy, "Fail below this test accuracy, in percent")
      ->check(within(0, 100, "a percentage from 0 to 100"));
}

int train(const Arguments& arguments) {
  auto [settings, folder, device, threads, min_accuracy] = arguments;
  accrue::set_num_threads(threads);
  settings.device = device;
  if (is_refused(settings.device)) return kSkipped;
  const fashion_mnist::Dataset data = fashion_mnist::load_dataset(folder);
  std::signal(SIGINT, interrupt);
  std::printf("%lld training images, %d micro-batches of %d per step; %s, threads: %d\n",
              static_cast<long long>(data.train.count()), settings.micro_batches,
              settings.micro_batch_size, hardware_of(settings.device).c_str(),
              accrue::get_num_threads());
  std::fflush(stdout);
  const std::optional<double> accuracy = fashion_mnist::train(data, settings, stdout, interrupted);
  if (!accuracy) return kInterrupted;
  if (*accuracy >= min_accuracy) return EXIT_SUCCESS;
  std::fflush(stdout);
  std::fprintf(stderr, "error: %.2f%% is below --min-accuracy %g\n", *accuracy, min_accuracy);
  return kBelowMinimum;
}

}  // namespace

int main(int argc, char** argv) { return parse_and_run(argc, argv, add_flags, train); }
