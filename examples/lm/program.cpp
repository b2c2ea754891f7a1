#include "examples/lm/program.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cinttypes>
#include <csignal>
#include <limits>

#include "examples/flags.h"
#include "examples/hardware.h"
#include "examples/lm/files.h"
#include "examples/lm/lora.h"
#include "examples/lm/pretrained.h"
#include "examples/lm/progress.h"
#include "examples/lm/ranks.h"
#include "examples/lm/sample.h"

namespace lm {

namespace fs = std::filesystem;

namespace {

constexpr int kInterrupted = 130;
constexpr const char* kCheckpoint = "checkpoint.safetensors";
// An adapter starts as zeros, and has far to go.
constexpr double kLoraLearningRate = 1e-3;

struct Arguments {
  Program program;
  std::string model, model_name, tokens, output, gradients, decoder;
  std::string device = "cpu";
  int threads = accrue::get_num_threads();
  std::optional<double> learning_rate;
  bool use_lora = false;
  Lora lora;
  Sequence prompt;
  int64_t sample_tokens = 40;
  std::optional<double> memory_limit;
};

void add_flags(CLI::App& app, Arguments& arguments) {
  using Floats = std::numeric_limits<float>;
  Settings& settings = arguments.program.settings;
  const CLI::Validator count = within(1, 1e9, "a whole number from 1 to 1000000000");
  const CLI::Validator positive = within(Floats::min(), Floats::max(), "a finite number above 0");
  app.description(arguments.program.description);
  app.footer(
      "Exit status: 0 on success, 2 for any error, 77 if the GPU is too old, 130 after Ctrl-C.");
  app.add_option("--model", arguments.model, "Folder of config.json and the safetensors files")
      ->required();
  app.add_option("--tokens", arguments.tokens,
                 "File of token ids; by default the model's tokens.txt");
  app.add_option("--output", arguments.output,
                 "Folder for the tuned model or adapter, and for Ctrl-C to save the run in");
  app.add_option("--gradients", arguments.gradients, "File to write the first step's gradients to");
  CLI::Option* steps =
      app.add_option("--steps", settings.steps, "Optimizer steps, in place of --epochs")
          ->check(count);
  app.add_option("--learning-rate,--lr", arguments.learning_rate,
                 "AdamW's highest rate; by default 5e-5, or 1e-3 with --lora")
      ->check(positive);
  app.add_option("--prompt", arguments.prompt, "Token ids to continue, before and after training");
  app.add_option("--decoder", arguments.decoder, "Command that prints its arguments' ids as text");
  app.add_option("--model-name", arguments.model_name,
                 "The model's name on the Hub, for an adapter to record");
  app.add_option("--memory-limit", arguments.memory_limit,
                 "Bytes for all tensors, such as 3GiB. Each step's sequences are split to fit, "
                 "with the bits of --split-invariant")
      ->transform(CLI::AsNumberWithUnit(std::map<std::string, double>{{"B", 1},
                                                                      {"KB", 1e3},
                                                                      {"K", 0x1p10},
                                                                      {"KiB", 0x1p10},
                                                                      {"MB", 1e6},
                                                                      {"M", 0x1p20},
                                                                      {"MiB", 0x1p20},
                                                                      {"GB", 1e9},
                                                                      {"G", 0x1p30},
                                                                      {"GiB", 0x1p30}}))
      ->check(within(1, 1e18, "a size from 1 byte, such as 800MB or 3GiB"));
  app.add_flag(
      "--split-invariant", settings.split_invariant,
      "Gives the same bits however a step's sequences are split, and pads them to one length");
  CLI::Option* lora = app.add_flag("--lora", arguments.use_lora, "Train only low-rank adapters");

  app.option_defaults()->always_capture_default();
  app.add_option("--lora-rank", arguments.lora.rank, "Each adapter's rank")
      ->check(within(1, 4096, "a whole number from 1 to 4096"))
      ->needs(lora);
  app.add_option("--lora-alpha", arguments.lora.alpha, "Adapters are scaled by this over the rank")
      ->check(positive)
      ->needs(lora);
  app.add_option("--lora-targets", arguments.lora.targets, "The layers that get adapters")
      ->delimiter(',')
      ->needs(lora);
  app.add_option("--dtype", arguments.program.dtype, "Of the weights and activations")
      ->check(CLI::IsMember({"bfloat16", "float32"}));
  app.add_option("--epochs", settings.epochs, "Passes over the text")
      ->check(count)
      ->excludes(steps);
  app.add_option("--micro-batch-size", settings.micro_batch_size, "Sequences per backward pass")
      ->check(count);
  app.add_option("--window", settings.window, "Backward passes per optimizer step")->check(count);
  app.add_option("--schedule", settings.schedule, "How the rate falls after the warm-up")
      ->check(CLI::IsMember({"constant", "linear", "cosine"}));
  app.add_option("--warmup", settings.warmup, "The share of the steps over which the rate rises")
      ->check(within(0, 1, "a fraction from 0 to 1"));
  app.add_option("--max-norm", settings.max_norm, "Clips each step's gradient; inf does not")
      ->check(within(Floats::min(), Floats::infinity(), "a number above 0"));
  app.add_option("--sample-tokens", arguments.sample_tokens, "How far to continue the prompt")
      ->check(within(0, 4096, "a whole number from 0 to 4096"));
  app.add_option("--device", arguments.device, "Where to train, such as cuda:1");
  app.add_option("--threads", arguments.threads, "Threads for large kernels")
      ->check(within(1, 1024, "a whole number from 1 to 1024"));
}

volatile std::sig_atomic_t interrupted = 0;

// A second Ctrl-C ends the program at once.
void interrupt(int signal) {
  interrupted = 1;
  std::signal(signal, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends any program that reads the output, like tee.
}

void check_prompt(const Sequence& prompt, const Limits& limits) {
  if (std::ssize(prompt) > limits.positions) {
    throw std::runtime_error("--prompt has more than the model's " +
                             std::to_string(limits.positions) + " positions. Shorten it.");
  }
  for (const int64_t id : prompt) {
    if (id >= 0 && id < limits.vocabulary) continue;
    throw std::runtime_error("--prompt: " + std::to_string(id) + " is not a token id from 0 to " +
                             std::to_string(limits.vocabulary - 1) + ".");
  }
}

// Called before training, to fail early.
void make_output_folder(const Arguments& arguments) {
  const fs::path folder = arguments.output;
  const auto refusal = [&](const std::string& cause) {
    return FileError(folder, cause, kChooseAnotherOutput);
  };
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error = {errno, std::generic_category()};
  if (error) throw refusal("cannot write there: " + error.message());
  if (fs::equivalent(arguments.model, folder)) {
    throw refusal("this is the folder of the model being read");
  }
  // From a folder with both, transformers would load the adapter on top of the tuned model.
  if (fs::exists(folder / (arguments.use_lora ? kModelConfig : kAdapterConfig))) {
    throw refusal(arguments.use_lora ? "it holds a whole model, and this run writes an adapter"
                                     : "it holds an adapter, and this run writes a whole model");
  }
}

void print_sample(const char* title, const Model& model, const Arguments& arguments) {
  if (arguments.prompt.empty() || arguments.sample_tokens == 0) return;
  const Sequence ids = generate(model, arguments.prompt, arguments.sample_tokens);
  std::printf("\n%s:\n%s\n", title, decode(ids, arguments.decoder).c_str());
  std::fflush(stdout);
}

std::string model_options(const Arguments& arguments) {
  std::ostringstream flags;
  flags << "--dtype " << arguments.program.dtype;
  if (arguments.use_lora) {
    flags << " --lora --lora-rank " << arguments.lora.rank << " --lora-alpha "
          << arguments.lora.alpha << " --lora-targets";
    for (const std::string& target : arguments.lora.targets) flags << ' ' << target;
  }
  return flags.str();
}

// Returns false if the run was interrupted, and saved.
bool train(const Model& model, std::span<const Sequence> sequences, const Arguments& arguments) {
  Settings settings = arguments.program.settings;
  if (arguments.use_lora) settings.learning_rate = kLoraLearningRate;
  if (arguments.learning_rate) settings.learning_rate = *arguments.learning_rate;
  settings.splits_to_fit = arguments.memory_limit.has_value();
  settings.split_invariant |= settings.splits_to_fit;
  Trainer trainer(model, sequences, settings);

  const fs::path checkpoint = fs::path(arguments.output) / kCheckpoint;
  if (settings.ranks && !arguments.output.empty() && fs::exists(checkpoint)) {
    throw FileError(checkpoint, "a run cannot be resumed under mpirun",
                    "Finish it in one process, delete the file, or pass another --output.");
  }
  if (!settings.ranks && !arguments.output.empty()) {
    if (fs::exists(checkpoint)) {
      trainer.resume(checkpoint, model_options(arguments));
      std::printf("resuming after step %" PRId64 "\n", trainer.steps_done());
    }
    std::signal(SIGINT, interrupt);
    std::signal(SIGTERM, interrupt);
  }
  for (Progress progress(stdout, trainer); !trainer.done() && interrupted == 0;) {
    const std::optional<Step> step = trainer.advance();
    progress.update(step);
    if (step && step->number == 1 && !arguments.gradients.empty()) {
      save_gradients(model, arguments.gradients);
      progress.restart_step();
    }
  }
  if (trainer.done()) return true;
  trainer.save(checkpoint, model_options(arguments));
  std::printf("saved %s after step %" PRId64 " of %" PRId64 "; run the same command to go on\n",
              checkpoint.c_str(), trainer.steps_done(), trainer.steps());
  return false;
}

void save_output(const Model& model, const Arguments& arguments) {
  if (arguments.use_lora) {
    const std::string folder = fs::canonical(arguments.model);
    save_adapters(model, arguments.lora,
                  arguments.model_name.empty() ? folder : arguments.model_name, arguments.output);
  } else {
    save_pretrained(model, arguments.model, arguments.output);
  }
  fs::remove(fs::path(arguments.output) / kCheckpoint);
  std::printf("wrote the %s to %s\n", arguments.use_lora ? "adapter" : "model",
              arguments.output.c_str());
}

// Every rank ends with the same model, so only the first prints and writes.
void join_other_ranks(Arguments& arguments) {
  auto& ranks = arguments.program.settings.ranks = join_ranks(accrue::Device(arguments.device));
  if (!ranks) return;
  if (!ranks->device().is_cpu()) arguments.device = ranks->device().str();
  if (ranks->rank() == 0) return;
  arguments.output = arguments.gradients = "";
  arguments.prompt.clear();
  if (!std::freopen("/dev/null", "w", stdout)) throw std::runtime_error("cannot open /dev/null");
}

int fine_tune(const Arguments& given) {
  Arguments arguments = given;
  join_other_ranks(arguments);
  const Program& program = arguments.program;
  accrue::set_num_threads(arguments.threads);
  accrue::manual_seed(0);
  const accrue::Device device(arguments.device);
  if (is_refused(device)) return kSkipped;
  accrue::set_memory_limit(device, static_cast<int64_t>(arguments.memory_limit.value_or(0)));
  const accrue::TensorOptions options(program.dtype == "float32" ? accrue::kFloat32
                                                                 : accrue::kBFloat16);
  const std::shared_ptr<Model> model =
      load_pretrained(arguments.model, program.make_model, options.device(device));
  if (arguments.use_lora) add_adapters(*model, arguments.lora);
  const std::vector<Sequence> sequences =
      read_sequences(arguments.tokens.empty() ? arguments.model + "/tokens.txt" : arguments.tokens,
                     model->limits());
  check_prompt(arguments.prompt, model->limits());
  if (!arguments.output.empty()) make_output_folder(arguments);

  int64_t trained = 0;
  for (const accrue::Tensor& parameter : model->trainable()) trained += parameter.numel();
  const Settings& settings = program.settings;
  const std::string split =
      arguments.memory_limit
          ? std::to_string(settings.window * settings.micro_batch_size) + " per step, split to fit"
          : std::to_string(settings.window) + " micro-batches of " +
                std::to_string(settings.micro_batch_size) + " per step";
  std::printf("%zu sequences, %s; %s, threads: %d\n", sequences.size(), split.c_str(),
              hardware_of(device).c_str(), accrue::get_num_threads());
  std::printf("training %" PRId64 " parameters in %s, without dropout\n", trained,
              program.dtype.c_str());
  std::fflush(stdout);
  print_sample("before training", *model, arguments);
  if (!train(*model, sequences, arguments)) return kInterrupted;
  if (!arguments.output.empty()) save_output(*model, arguments);
  print_sample("after training", *model, arguments);
  return EXIT_SUCCESS;
}

}  // namespace

int run(int argc, char** argv, const Program& program) {
  return parse_and_run(argc, argv, add_flags, fine_tune,
                       {.program = program, .lora = {.targets = program.lora_targets}});
}

}  // namespace lm
