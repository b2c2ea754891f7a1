// accrue bench
#include <cmath>
#include <iostream>

#include "bench/driver/run.h"
#include "bench/own/entry.h"
#include "bench/plan/plan.h"
#include "cli/commands.h"
#include "cli/support/process.h"

namespace cli {
namespace {

using bench::Options;

CLI::Validator between(int least, int most) { return CLI::Range(least, most).description(""); }

CLI::Validator seconds() {
  const auto refuse_nan = [](const std::string& text) {
    return std::isnan(std::strtod(text.c_str(), nullptr)) ? text + " is not a number" : "";
  };
  return (CLI::Range(0.0, 1e6) & CLI::Validator(refuse_nan, "")).description("");
}

/// A flag that takes several values, with spaces or commas between them.
template <class Values>
CLI::Option* add_list(CLI::App& group, const char* name, Values& values, const char* type,
                      const char* help) {
  return group.add_option(name, values, help)->delimiter(',')->type_name(type);
}

void add_choice_flags(CLI::App& group, Options& options) {
  add_list(group, "--suite", options.suites, "NAME",
           "Default: the first six, or those that the axes suit")
      ->check(CLI::IsMember(bench::suite_names()));
  group.add_flag("--all", options.all, "Every suite, type pair and model; it takes many minutes");
  group.add_option("--filter", options.filter, "Only the cases whose names match")
      ->type_name("REGEX");
  group.add_flag("--list", options.list, "Print the cases' names, and measure nothing");
  group.add_flag("--profile", options.profile,
                 "Take one step of each row of one case, for a profiler");
}

void add_axis_flags(CLI::App& group, Options& options) {
  add_list(group, "--device", options.devices, "NAME",
           "cpu, cuda:N or sim:N (default: the CPU and the first GPU)");
  add_list(group, "--threads", options.threads, "N", "Default: 1, then all cores")
      ->check(between(1, 1024));
  add_list(group, "--size", options.sizes, "SIZE",
           "Elements in a tensor, as in 64K, 1Mi or 2^20; or bytes, as in 8MiB");
  add_list(group, "--types", options.types, "PAIR", "Of sum and term, as in f32, f32+=bf16 or all");
  add_list(group, "--offset", options.offsets, "N", "Elements by which the terms miss alignment")
      ->check(between(0, 1 << 20));
  add_list(group, "--stride", options.strides, "N", "Elements from one term to the next")
      ->check(between(1, 1 << 20));
  add_list(group, "--streams", options.streams, "N", "Streams that share a device's work")
      ->check(between(1, 32));
  add_list(group, "--cache", options.caches, "NAME", "Default: warm")
      ->check(CLI::IsMember({"warm", "cold"}));
  add_list(group, "--tensors", options.tensors, "LIST",
           "A count, gpt2, resnet50 or a safetensors file")
      ->delimiter('\0');
  add_list(group, "--strategy", options.strategies, "NAME", "How a list is summed")
      ->check(CLI::IsMember({"each", "multi", "flat", "fused"}));
  add_list(group, "--batch", options.batches, "N",
           "Samples in a micro-batch, for fused lists and steps")
      ->check(between(1, 256));
  add_list(group, "--work", options.works, "NAME", "How a gradient reaches its leaf")
      ->check(CLI::IsMember({"adopt", "copy", "in-place", "cross-stream", "cross-device"}));
  add_list(group, "--micro-batches", options.micro_batches, "N",
           "Gradients in a sum whose error is measured")
      ->check(between(1, 1 << 16));
  add_list(group, "--tokens", options.tokens, "N", "In a transformer's sequence or micro-batch")
      ->check(between(2, 1 << 20));
  add_list(group, "--width", options.widths, "N",
           "Of a transformer, a multiple of 64 (default: 576, or 768 on a GPU)")
      ->check(between(64, 1 << 16));
}

void add_peer_flags(CLI::App& group, Options& options) {
  group
      .add_option("--kernel", options.kernels,
                  "Your kernels: a .cpp, .cu or .so file that uses accrue/bench.h, or a .py file")
      ->type_name("FILE");
  group
      .add_option("--cxxflag", options.compile_flags, "One more flag for them, as in --cxxflag=-lm")
      ->allow_extra_args(false)
      ->type_name("FLAG");
  Strings peers(std::begin(bench::kPeerFlags), std::end(bench::kPeerFlags));
  for (const std::string& peer : peers) {
    if (peer == "cuda") continue;
    group
        .add_option("--" + peer, options.peer_folders[peer],
                    peer == "pytorch" ? "The Python for .py kernels and that peer; it is remembered"
                                      : "Where that peer is; it is remembered")
        ->type_name(peer == "pytorch" ? "PYTHON" : "DIR");
  }
  group.add_flag("--no-compile", options.no_compile, "Leave out PyTorch's torch.compile settings");
  peers.emplace_back("none");
  add_list(group, "--peers", options.peers, "NAME", "Default: all that are found")
      ->check(CLI::IsMember(peers));
  group.add_option("--cxx", options.compiler, "The compiler (default: $CXX, or c++)")
      ->type_name("NAME");
  group
      .add_option("--cache-dir", options.cache_folder,
                  "Where compiled peers go (default: ~/.cache/accrue)")
      ->type_name("DIR");
}

void add_output_flags(CLI::App& group, Options& options) {
  group.add_option("--baseline", options.baseline, "The row that ratios are to (default: accrue)")
      ->type_name("NAME");
  group
      .add_option("--max-time", options.max_seconds,
                  "Seconds after which to stop sampling a case (default: 1 to 10); a stable case "
                  "stops after a quarter")
      ->check(seconds());
  group.add_option("--samples", options.samples, "Take exactly this many of each row instead")
      ->check(between(1, 100'000))
      ->excludes("--max-time");
  group
      .add_option("--timeout", options.timeout_seconds,
                  "Seconds for a check or a sample; 0 is no limit (default: 120)")
      ->check(seconds());
  group.add_option("--json", options.json, "Save the results, for compare and report")
      ->type_name("FILE");
  group.add_option("--csv", options.csv, "Save them as a table")->type_name("FILE");
  group.add_flag("--strict", options.strict,
                 "Exit with 1 if accrue misses a target, or 3 if one has no verdict");
}

/// This program is its own worker. The empty group hides the command.
void add_worker_command(CLI::App& bench) {
  const auto who = std::make_shared<bench::Worker>();
  CLI::App& command = *bench.add_subcommand("worker")->group("");
  command.add_option("device", who->device)->required();
  command.add_option("threads", who->threads)->required();
  command.callback([who] {
    if (worker::serve_accrue(who->device, who->threads) != 0) throw ChecksFailed();
  });
}

}  // namespace

void add_bench_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand(
      "bench", "Measure accumulation, beside peers and the machine's limit");
  const auto options = std::make_shared<Options>();
  const auto add_group = [&](const char* title, void (*add_flags)(CLI::App&, Options&)) {
    command.option_defaults()->group(title);
    add_flags(command, *options);
  };
  add_group("Cases", add_choice_flags);
  add_group("Axes, each with one or more values", add_axis_flags);
  add_group("Kernels and peers", add_peer_flags);
  add_group("Results", add_output_flags);
  command.option_defaults()->group("Options");
  bench::add_compare_command(command);
  bench::add_report_command(command);
  add_worker_command(command);
  command.require_subcommand(0, 1);
  command.callback([&command, options] {
    if (!command.get_subcommands().empty()) {
      if (command.parse_order().empty()) return;
      throw std::runtime_error(command.parse_order()[0]->get_name() + " does not apply to " +
                               command.get_subcommands()[0]->get_name());
    }
    for (std::string* output : {&options->json, &options->csv}) {
      if (*output == "-") *output = "/dev/stdout";
    }
    try {
      bench::run_bench(*options);
    } catch (const ToolError& error) {
      std::cerr << error.log;
      throw;
    }
  });
}

}  // namespace cli
