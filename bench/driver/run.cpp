#include "bench/driver/run.h"

#include <algorithm>
#include <fstream>
#include <iostream>

#include "bench/driver/runner.h"
#include "bench/driver/table.h"
#include "bench/plan/plan.h"
#include "bench/results/files.h"
#include "bench/results/standings.h"
#include "cli/support/signals.h"

namespace cli::bench {
namespace {

Strings own_flags() {
  std::ifstream file("/proc/self/cmdline");
  Strings words;
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  const auto command = std::ranges::find(words, "bench");
  return {command == words.end() ? command : command + 1, words.end()};
}

void refuse_overwriting(const Options& options) {
  if (is_same_file(options.json, options.csv)) {
    throw std::runtime_error("--json and --csv both name " + in_quotes(options.json));
  }
  Strings inputs = options.kernels;
  append(inputs, options.tensors);
  for (const std::string& input : inputs) {
    if (fs::exists(input) &&
        (is_same_file(input, options.json) || is_same_file(input, options.csv))) {
      throw std::runtime_error("the results would overwrite " + in_quotes(input));
    }
  }
}

/// A file is replaced after every case. A pipe is written once, at the end.
void save(const Options& options, const Results& results, bool last) {
  if (!options.json.empty() && (last || !is_stream(options.json)))
    write_json(options.json, results);
  if (!options.csv.empty() && (last || !is_stream(options.csv))) write_csv(options.csv, results);
}

void require_a_case_for_a_kernel(const Plan& plan, const Peers& peers, const Options& options) {
  // A narrower run may leave some out, but one that leaves all out is a mistake.
  for (const Trial& trial : plan) {
    for (const Entrant& entrant : trial.entrants) {
      if (entrant.role == Role::User && entrant.skipped.empty()) return;
    }
  }
  if (options.kernels.empty()) return;
  const Kernel& kernel = peers.kernels.front();
  throw std::runtime_error("no case suits any kernel; " + in_quotes(kernel.name) + " is for " +
                           kernel.types.text() + " on " + (kernel.is_cuda ? "cuda" : "the CPU") +
                           (kernel.takes_stride ? "" : ", with no stride"));
}

void require_one_case_to_profile(const Plan& plan, const Options& options) {
  if (!options.json.empty() || !options.csv.empty()) {
    throw std::runtime_error("--profile measures nothing, so it has no --json or --csv");
  }
  if (plan.size() == 1) return;
  std::string text = "--profile takes one case; choose with --filter or the axes among:";
  for (const Trial& trial : plan) text += "\n  " + printable(trial.work.name);
  throw std::runtime_error(text);
}

Strings row_names(const Plan& plan) {
  Strings names;
  for (const Trial& trial : plan) {
    for (const Entrant& entrant : trial.entrants) names.push_back(entrant.by);
  }
  return names;
}

void measure(const Plan& plan, const Options& options, Workers& workers, Results& results,
             std::ostream& out) {
  // A short run can afford to wait longer for each case.
  const double seconds = std::clamp(30.0 / static_cast<double>(plan.size()), 1.0, 10.0);
  const double max_seconds = options.samples ? 0 : options.max_seconds.value_or(seconds);
  const Trial* previous = nullptr;

  for (const Trial& trial : plan) {
    if (previous && (previous->device != trial.device || previous->threads != trial.threads))
      workers.end_all();
    previous = &trial;
    Case work = trial.work;
    work.rows = run_trial(trial, workers, [&](const std::vector<Timer>& timers, int rounds) {
      // Each core is disturbed at times of its own, so rows share their noise only on the same one.
      // The checks keep every core, or they would miss a race.
      std::optional<OneCore> one_core;
      if (trial.uses_arena && trial.device == "cpu" && trial.threads == 1) one_core.emplace();
      Sampled sampled = sample_in_turns(timers, rounds, max_seconds);
      work.left_out = sampled.left_out;
      return std::move(sampled.rows);
    });
    for (const Goal& goal : trial.goals) {
      if (const std::optional<Target> target = goal(work, results)) work.targets.push_back(*target);
    }
    results.cases.push_back(work);
    save(options, results, /*last=*/false);
    print_last_case(out, results);
  }
  results.complete = true;
}

}  // namespace

void run_bench(const Options& options) {
  refuse_overwriting(options);
  const SignalCatcher catcher;
  std::string no_gpu;
  std::vector<Device> devices =
      options.devices.empty() ? default_devices(no_gpu) : std::vector<Device>();
  for (const std::string& name : options.devices) devices.push_back(open_device(name));
  Toolchain toolchain(options, devices);
  Workers workers(options.timeout_seconds);
  Peers peers;
  add_user_kernels(peers, options, toolchain, workers);

  // Bad flags are refused before any peer is compiled.
  std::set<std::string> left_out;
  Plan plan = make_plan(options, devices, peers, toolchain, left_out);
  for (const std::string& reason : left_out)
    std::cerr << "Some cases are left out: " << reason << ".\n";
  require_a_case_for_a_kernel(plan, peers, options);
  if (options.list) {
    for (const Trial& trial : plan) std::cout << printable(trial.work.name) << '\n';
    return;
  }
  if (options.profile) require_one_case_to_profile(plan, options);
  for (const std::string& peer : peers_for(plan)) {
    if (options.peers.empty() || is_one_of(peer, options.peers))
      add_peer(peers, peer, options, toolchain, workers);
  }
  plan = make_plan(options, devices, peers, toolchain, left_out);
  if (options.profile) return profile_trial(plan.front(), workers, std::cout);

  require_baseline(options.baseline, row_names(plan));

  Results results = describe_run(devices);
  results.baseline = options.baseline;
  results.flags = own_flags();
  results.peers = peers.versions;
  results.missing = peers.missing;
  save(options, results, /*last=*/false);
  const bool piped =
      is_same_file(options.json, "/dev/stdout") || is_same_file(options.csv, "/dev/stdout");
  std::ostream& out = piped ? std::cerr : std::cout;
  if (!no_gpu.empty())
    out << "There is no GPU, so only the CPU's cases are run. " << no_gpu << '\n';
  print_heading(out, results);
  const auto finish = [&] {
    save(options, results, /*last=*/true);
    return print_summary(out, results);
  };
  try {
    measure(plan, options, workers, results, out);
  } catch (const Interrupted&) {
    finish();
    throw;
  }
  const Tally tally = finish();
  if (tally.wrong > 0 || (options.strict && tally.missed > 0)) throw ChecksFailed();
  if (options.strict && tally.unjudged > 0) throw Inconclusive();
}

}  // namespace cli::bench
