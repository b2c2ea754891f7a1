// The suites memory, sim and build: what using accrue costs, beside time in kernels.
#include "bench/driver/quantities.h"
#include "bench/plan/suites.h"
#include "cli/support/process.h"

namespace cli::bench {
namespace {

using Arguments = std::map<std::string, std::string>;

Trial& add_cost(const Planner& planner, const std::string& work, const Arguments& arguments,
                Measure measure, Unit unit) {
  Trial& trial = planner.add(work, arguments);
  trial.work.axes["work"] = work;
  trial.work.unit = unit;
  trial.measure = measure;
  if (measure != Measure::Time)
    trial.samples = unit == Unit::Seconds ? std::min(trial.samples, 5) : 1;
  return trial;
}

Arguments chain(std::int64_t nodes) {
  return {{"family", "chain"}, {"work", "mul_leaf"}, {"nodes", std::to_string(nodes)}};
}

void add_scaling(const Planner& planner, const std::string& work, Measure measure, Unit unit) {
  constexpr double kOurBytes = 800, kTheirBytes = 1600;
  std::string shortest;
  for (std::int64_t nodes = 10'000; nodes <= 10'000'000; nodes *= 10) {
    Trial& trial =
        add_cost(planner, work + " nodes=" + format_size(nodes), chain(nodes), measure, unit);
    trial.units = static_cast<double>(nodes);
    planner.enter_both(trial);
    for (Entrant& entrant : trial.entrants) {
      const bool ours = entrant.role == Role::Accrue;
      if (!ours && nodes > 1'000'000) entrant.skipped = "it would take minutes";
      if (trial.units * (ours ? kOurBytes : kTheirBytes) > planner.device.memory) {
        entrant.skipped = "there is too little memory";
      }
    }
    if (shortest.empty()) {
      shortest = trial.work.name;
    } else {
      trial.goals.push_back(below_times_case(2, shortest));
    }
  }
}

/// The example and, if it is a shared one, the library. Only a build tree has the former.
double stripped_example_bytes(const fs::path& copy) {
  const fs::path build = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  const fs::path example = build / "examples/fashion_mnist";
  if (!fs::exists(example)) throw worker::Skipped("it needs the build tree's fashion_mnist");
  double bytes = 0;
  for (const fs::path& file : {example, build / "runtime/libaccrue.so"}) {
    if (!fs::exists(file)) continue;
    run_checked({"strip", "-o", copy, file}, "cannot strip " + in_quotes(file));
    bytes += static_cast<double>(fs::file_size(copy));
  }
  return bytes;
}

}  // namespace

void plan_memory(const Planner& planner) {
  const auto add = [&](const std::string& work, const Arguments& arguments, Measure measure,
                       Unit unit, const Goal& goal) {
    Trial& trial = add_cost(planner, work, arguments, measure, unit);
    planner.enter_both(trial);
    trial.goals.push_back(goal);
  };
  add("mallocs nodes=1000", chain(1000), Measure::Allocations, Unit::Count, is_zero());
  add("mallocs mlp",
      {{"family", "mlp"}, {"widths", "784 256 128 10"}, {"batch", "32"}, {"optimizer", "SGD"}},
      Measure::Allocations, Unit::Count, is_zero());
  // One block of malloc's smallest size, lost in every step, would add 312 KiB.
  add("growth steps=10K",
      {{"family", "mlp"}, {"widths", "32 64 10"}, {"batch", "64"}, {"optimizer", "AdamW"}},
      Measure::Growth, Unit::Bytes, below(128 << 10));
  add_scaling(planner, "time-per-node", Measure::FirstTime, Unit::Seconds);
  add_scaling(planner, "bytes-per-node", Measure::FirstBytes, Unit::Bytes);
}

void plan_sim(const Planner& planner) {
  Trial& sums = add_cost(planner, "host-time-per-gradient", {{"family", "fan-in"}}, Measure::Time,
                         Unit::Seconds);
  sums.units = 256;
  sums.entrants = {{"accrue", Role::Accrue, {{"streams", "2"}}},
                   {"accrue, one stream", Role::Variant, {{"streams", "1"}}}};

  for (const bool locations : {false, true}) {
    for (const bool timed : {true, false}) {
      const std::string work =
          std::string(timed ? "checker-time" : "checker-bytes") + (locations ? " locations" : "");
      std::string shortest;
      for (const std::int64_t count : {10'000, 1'000'000}) {
        Trial& trial = add_cost(planner, work + " operations=" + format_size(count),
                                {{"family", "checker"},
                                 {"operations", std::to_string(count)},
                                 {"locations", locations ? "1" : "0"}},
                                timed ? Measure::FirstTime : Measure::FirstBytes,
                                timed ? Unit::Seconds : Unit::Bytes);
        trial.units = timed ? static_cast<double>(count) : 1;
        trial.entrants.push_back({"accrue", Role::Accrue});
        if (!shortest.empty()) trial.goals.push_back(below_times_case(2, shortest));
        shortest = trial.work.name;
      }
    }
  }
}

/// With BENCH_LIBTORCH among `own_flags`, accrue too is included as <torch/torch.h>.
void plan_compile_time(const Planner& planner, const char* work, const Strings& own_flags,
                       double target) {
  Trial& time = add_cost(planner, work, {}, Measure::Direct, Unit::Seconds);
  planner.enter_both(time);
  time.goals.push_back(faster_than("libtorch", target));
  for (Entrant& entrant : time.entrants) {
    const bool is_peer = entrant.role == Role::Peer;
    entrant.sample = [&toolchain = planner.toolchain, is_peer,
                      flags = is_peer ? planner.peers.libtorch_flags : own_flags] {
      return toolchain.seconds_to_compile("workloads/one_file.cpp", flags,
                                          /*with_torch_api=*/!is_peer);
    };
  }
}

void plan_build(const Planner& planner) {
  Toolchain& toolchain = planner.toolchain;
  Trial& size = add_cost(planner, "binary-size", {}, Measure::Direct, Unit::Bytes);
  planner.enter_both(size);
  size.goals.push_back(below(5e6));
  size.entrants.back().sample = [folder = planner.peers.libtorch_folder] {
    return static_cast<double>(fs::file_size(folder / "libtorch_cpu.so") +
                               fs::file_size(folder / "libc10.so"));
  };
  size.entrants.front().sample = [&toolchain] {
    return stripped_example_bytes(toolchain.scratch() / "stripped");
  };

  plan_compile_time(planner, "compile-time", {}, 10);
  plan_compile_time(planner, "compile-time-torch", {"-DBENCH_LIBTORCH"}, 5);
}

}  // namespace cli::bench
