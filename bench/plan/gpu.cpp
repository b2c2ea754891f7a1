// The suite gpu: whole training steps and attention on a device, beside PyTorch.
#include "bench/plan/suites.h"

namespace cli::bench {
namespace {

struct GpuCase {
  std::string work;
  int window, batch, tokens;
};

constexpr int kFullWidth = 768;

void add_gpu_case(const Planner& planner, const GpuCase& sizes, int width) {
  const std::string& work = sizes.work;
  Trial& trial = planner.add(work + " bf16 width=" + std::to_string(width) +
                                 " tokens=" + std::to_string(sizes.window) + "x" +
                                 std::to_string(sizes.batch) + "x" + std::to_string(sizes.tokens),
                             {{"family", "gpu"},
                              {"work", work},
                              {"width", std::to_string(width)},
                              {"tokens", std::to_string(sizes.tokens)},
                              {"batch", std::to_string(sizes.batch)},
                              {"window", std::to_string(sizes.window)}});
  trial.work.axes.insert({"work", work});
  trial.rehearses = planner.device.is_cuda();
  trial.entrants.push_back({"accrue", Role::Accrue});
  if (work == "attention") {
    planner.enter_pytorch(trial, "bf16", "flash");
    trial.goals.push_back(never_behind_a_peer(0.7));
    return;
  }
  for (const std::string precision : {"bf16", "AMP"}) {
    planner.enter_pytorch(trial, precision, "eager");
    if (work == "gpt2") planner.enter_pytorch(trial, precision, "compiled");
  }
  if (work == "gpt2-peak") {
    trial.measure = Measure::FirstBytes;
    trial.work.unit = Unit::Bytes;
    trial.samples = 1;
  }
  trial.goals.push_back(never_behind_a_peer(work == "gpt2" ? 1 : work == "gpt2-captured" ? 3 : 2));
  if (work == "gpt2" && width == kFullWidth && sizes.tokens == 1024) {
    constexpr double kTokensPerSecond = 420'000;  // For an H100.
    trial.goals.push_back(below(sizes.window * sizes.batch * sizes.tokens / kTokensPerSecond));
  }
}

}  // namespace

void plan_gpu(const Planner& planner) {
  if (planner.device.is_cpu()) {
    if (!planner.options.suites.empty()) planner.left_out.insert("the suite gpu is for a GPU");
    return;
  }
  for (const GpuCase& usual :
       {GpuCase{"gpt2", 4, 16, 1024}, GpuCase{"gpt2-peak", 2, 16, 1024},
        GpuCase{"gpt2-captured", 32, 1, 128}, GpuCase{"lora", 4, 1, 2048},
        GpuCase{"attention", 1, 16, 1024}, GpuCase{"attention", 1, 4, 4096}}) {
    for (const int width : given_or(planner.options.widths, {kFullWidth})) {
      check_width(width);
      // A narrower model is a rehearsal, and takes few rows.
      const int most = width < kFullWidth ? 2 : usual.window * usual.batch;
      for (const int tokens : given_or(planner.options.tokens, {usual.tokens})) {
        add_gpu_case(
            planner,
            {usual.work, std::min(usual.window, most), std::min(usual.batch, most), tokens}, width);
      }
    }
  }
}

}  // namespace cli::bench
