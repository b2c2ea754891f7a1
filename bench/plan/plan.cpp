#include <algorithm>
#include <regex>

#include "bench/own/entry.h"
#include "bench/plan/suites.h"
#include "bench/results/format.h"

namespace cli::bench {
namespace {

struct Suite {
  std::string name;
  void (*plan)(const Planner&);
  bool by_default;
  bool cpu_only;
  bool threaded;  ///< Whether it is measured again with all cores.
  const char* flags;
  const char* peers;
};

const std::vector<Suite>& suites() {
  static const std::vector<Suite> all{
      {"add", plan_add, true, false, true, "size types offset stride streams cache kernel",
       "libtorch eigen openblas"},
      {"list", plan_list, true, false, true,
       "size types offset stride streams cache kernel tensors strategy batch",
       "libtorch eigen openblas"},
      {"engine", plan_engine, true, false, false, "size types work", "libtorch"},
      {"precision", plan_precision, true, false, false, "size types micro-batches", ""},
      {"node", plan_node, true, true, true, "", "libtorch"},
      {"step", plan_step, true, true, true, "batch", "libtorch ggml"},
      {"networks", plan_networks, false, true, true, "", "libtorch"},
      {"transformer", plan_transformer, false, true, true, "types tokens width", "pytorch"},
      {"gpu", plan_gpu, false, false, false, "tokens width", "pytorch"},
      {"memory", plan_memory, false, true, false, "", "libtorch"},
      {"sim", plan_sim, false, true, false, "", ""},
      {"build", plan_build, false, true, false, "", "libtorch"}};
  return all;
}

bool takes(const Suite& suite, const std::string& flag) {
  return is_one_of(flag, split(suite.flags, " "));
}

/// Those that fewest suites take come first.
Strings given_axes(const Options& options) {
  Strings flags;
  const auto note = [&](const char* flag, const auto& values) {
    if (!values.empty()) flags.emplace_back(flag);
  };
  note("tokens", options.tokens);
  note("width", options.widths);
  note("tensors", options.tensors);
  note("strategy", options.strategies);
  note("work", options.works);
  note("micro-batches", options.micro_batches);
  note("batch", options.batches);
  note("offset", options.offsets);
  note("stride", options.strides);
  note("streams", options.streams);
  note("cache", options.caches);
  note("kernel", options.kernels);
  note("size", options.sizes);
  note("types", options.types);
  return flags;
}

/// Unless suites are named, each axis brings in the first that has it.
std::vector<Suite> choose_suites(const Options& options) {
  const Strings axes = given_axes(options);
  const bool by_axes = options.suites.empty() && !options.all && !axes.empty();
  std::vector<Suite> chosen;
  for (const Suite& suite : suites()) {
    const bool unnamed = !by_axes && (suite.by_default || options.all || !options.filter.empty());
    if (options.suites.empty() ? unnamed : is_one_of(suite.name, options.suites))
      chosen.push_back(suite);
  }
  for (const std::string& axis : axes) {
    const auto has_axis = [&](const Suite& suite) { return takes(suite, axis); };
    if (std::ranges::any_of(chosen, has_axis)) continue;
    const Suite& first = *std::ranges::find_if(suites(), has_axis);
    if (!by_axes) {
      throw std::runtime_error("--" + axis + " does not apply to --suite " +
                               join(options.suites, " ") + "; it does to " + first.name);
    }
    chosen.push_back(first);
  }
  return chosen;
}

std::regex parse_filter(const std::string& filter) {
  try {
    return std::regex(filter);
  } catch (const std::regex_error& error) {
    throw std::runtime_error("--filter " + in_quotes(filter) +
                             " is not a regular expression: " + error.what());
  }
}

void require_room(const Trial& trial, double bytes, const Device& device) {
  if (bytes <= device.memory) return;
  throw std::runtime_error("cannot measure " + in_quotes(trial.work.name) + ": it needs " +
                           format_value(bytes, Unit::Bytes) + " of memory, and " + device.name +
                           " has " + format_value(device.memory, Unit::Bytes) +
                           (device.is_cpu() ? " free" : ""));
}

/// Leaves each kernel one probe, which knows of all its cases.
void share_probes(Plan& plan) {
  std::map<worker::Message, std::shared_ptr<KernelProbe>> probes;
  for (Trial& trial : plan) {
    for (Entrant& entrant : trial.entrants) {
      if (!entrant.probe) continue;
      const worker::Message kernel = entrant.probe->kernel.after(entrant.pool);
      entrant.probe = probes.emplace(kernel, entrant.probe).first->second;
      entrant.probe->threads.insert(trial.threads);
      entrant.probe->largest =
          std::max(entrant.probe->largest, std::ranges::max(trial.arguments.numbers("counts")));
    }
  }
}

}  // namespace

Trial& Planner::add(const std::string& what,
                    const std::map<std::string, std::string>& arguments) const {
  Trial& trial = plan.emplace_back();
  trial.work = {suite + " " + device.name + " " + what, suite, {{"device", device.name}}};
  if (device.is_cpu()) {
    trial.work.name += " threads=" + std::to_string(threads);
    trial.work.axes["threads"] = std::to_string(threads);
  }
  trial.device = device.name;
  trial.threads = threads;
  trial.arguments = device_arguments().with(arguments);
  trial.samples = options.samples.value_or(9);
  return trial;
}

worker::Arguments Planner::device_arguments() const {
  return {{{"device", device.name},
           {"simulated", device.simulated ? "yes" : "no"},
           {"cuda-library", device.is_cuda() ? worker::cuda_library_path() : ""}}};
}

void Planner::enter_libtorch(Trial& trial, Entrant entrant) const {
  entrant.command = peers.libtorch;
  if (device.is_cpu() && !entrant.command.empty()) trial.entrants.push_back(std::move(entrant));
}

void Planner::enter_both(Trial& trial) const {
  trial.entrants.push_back({"accrue", Role::Accrue});
  enter_libtorch(trial, {"libtorch", Role::Peer});
}

std::vector<std::int64_t> Planner::sizes(const Types& types, const Strings& defaults) const {
  std::vector<std::int64_t> counts;
  for (const std::string& text : given_or(options.sizes, defaults)) {
    counts.push_back(parse_size(text, types.sum_size()));
  }
  return counts;
}

Strings suite_names() {
  Strings names;
  for (const Suite& suite : suites()) names.push_back(suite.name);
  return names;
}

Plan make_plan(const Options& options, const std::vector<Device>& devices, const Peers& peers,
               Toolchain& toolchain, std::set<std::string>& left_out) {
  const std::vector<Suite> chosen = choose_suites(options);
  const std::regex filter = parse_filter(options.filter);
  const Device host = open_device("cpu");
  Plan plan;
  std::set<std::string> names;
  for (const Device& device : devices) {
    Plan trials;
    for (const int threads :
         device.is_cpu() ? given_or(options.threads, {1, core_count()}) : std::vector{1}) {
      for (const Suite& suite : chosen) {
        if (suite.cpu_only && !device.is_cpu()) {
          if (!options.suites.empty())
            left_out.insert("the suite " + suite.name + " is for the CPU");
          continue;
        }
        if (threads > 1 && !suite.threaded && options.threads.empty()) continue;
        suite.plan({options, peers, toolchain, device, threads, suite.name, trials, left_out});
      }
    }
    for (Trial& trial : trials) {
      if (!std::regex_search(trial.work.name, filter) || !names.insert(trial.work.name).second)
        continue;
      require_room(trial, trial.device_memory, device);
      require_room(trial, trial.host_memory, host);
      plan.push_back(std::move(trial));
    }
  }
  share_probes(plan);
  if (!plan.empty()) return plan;
  if (!options.filter.empty()) {
    throw std::runtime_error("no case matches --filter " + in_quotes(options.filter) +
                             "; --list prints their names");
  }
  throw std::runtime_error("there is no case to run: " +
                           join({left_out.begin(), left_out.end()}, "; "));
}

Strings peers_for(const Plan& plan) {
  std::set<std::string> flags;
  for (const Trial& trial : plan) {
    if (trial.device.starts_with("cuda") && trial.uses_arena) flags.insert("cuda");
    if (trial.device != "cpu" && trial.work.suite != "gpu") continue;
    const Suite& suite = *std::ranges::find(suites(), trial.work.suite, &Suite::name);
    for (const std::string& flag : split(suite.peers, " ")) flags.insert(flag);
  }
  return {flags.begin(), flags.end()};
}

}  // namespace cli::bench
