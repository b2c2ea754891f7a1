// The suites add and list: sums of one tensor, and of many.
#include <algorithm>
#include <cmath>

#include "bench/plan/suites.h"
#include "bench/plan/tensor_lists.h"
#include "bench/results/format.h"
#include "bench/worker/layout.h"

namespace cli::bench {
namespace {

/// How the operands lie and are worked through.
struct Manner {
  int offset = 0;
  int stride = 1;
  int streams = 1;
  bool cold = false;

  std::string text() const {
    std::string words = cold ? " cold" : " warm";
    if (offset != 0) words += " offset=" + std::to_string(offset);
    if (stride != 1) words += " stride=" + std::to_string(stride);
    if (streams != 1) words += " streams=" + std::to_string(streams);
    return words;
  }
};

std::vector<Manner> manners(const Planner& planner) {
  const Options& options = planner.options;
  std::vector<Manner> all;
  for (const std::string& cache : given_or(options.caches, {"warm"})) {
    for (const int streams : given_or(options.streams, {1})) {
      if (streams > 1 && planner.device.is_cpu()) {
        planner.left_out.insert("the CPU has one stream");
        continue;
      }
      for (const int stride : given_or(options.strides, {1})) {
        for (const int offset : given_or(options.offsets, {0})) {
          all.push_back({offset, stride, streams, cache == "cold"});
        }
      }
    }
  }
  return all;
}

/// --types, or those of the user's kernels, or else `defaults`.
std::vector<Types> type_pairs(const Planner& planner, const Strings& defaults) {
  if (!planner.options.types.empty()) return parse_types(planner.options.types);
  if (planner.options.kernels.empty()) return parse_types(defaults);
  std::vector<Types> pairs;
  for (const Kernel& kernel : planner.peers.kernels) {
    if (kernel.role == Role::User && kernel.is_cuda == planner.device.is_cuda())
      pairs.push_back(kernel.types);
  }
  if (pairs.empty()) planner.left_out.insert("no kernel is for " + planner.device.name);
  return pairs;
}

/// Enough that each has left every cache before its next turn, even one that resists a scan.
std::int64_t cold_sets(const Device& device, double bytes) {
  if (device.simulated) return 2;
  const double all = std::max(std::min(8 * device.last_cache, 0x1p31), 2 * device.last_cache);
  return static_cast<std::int64_t>(std::ceil(all / bytes));
}

void enter_probed(const Planner& planner, Trial& trial, Entrant entrant, bool takes_stride = true) {
  entrant.probe = std::make_shared<KernelProbe>(KernelProbe{
      .who = {entrant.command, entrant.pool, trial.device},
      .kernel =
          planner.device_arguments()
              .with(entrant.arguments)
              .with({{"sum", trial.arguments.text("sum")}, {"term", trial.arguments.text("term")}}),
      .takes_stride = takes_stride,
      .may_refuse = entrant.role == Role::User});
  trial.entrants.push_back(std::move(entrant));
}

void enter_kernels(const Planner& planner, Trial& trial, const Types& types, const Manner& manner) {
  for (const Kernel& kernel : planner.peers.kernels) {
    if (kernel.types != types ||
        !(kernel.is_cuda ? planner.device.is_cuda() : planner.device.is_cpu()))
      continue;
    Entrant entrant{as_utf8(kernel.name),
                    kernel.role,
                    {{"family", "kernel"},
                     {"library", kernel.library},
                     {"kernel", std::to_string(kernel.index)}},
                    kernel.command};
    // One user's kernel must not take another down. A GPU's peers have no threads to keep apart.
    if (kernel.role == Role::User) entrant.pool = kernel.library + std::to_string(kernel.index);
    if (kernel.role == Role::Peer && !kernel.is_cuda) entrant.pool = kernel.library;
    if (manner.stride != 1 && !kernel.takes_stride) entrant.skipped = "it takes no stride";
    if (manner.streams != 1 && !kernel.command.empty()) entrant.skipped = "it takes no stream";
    if (kernel.role == Role::User) {
      enter_probed(planner, trial, entrant, kernel.takes_stride);
    } else {
      trial.entrants.push_back(entrant);
    }
  }
}

/// A row of the user's whose name is taken gets a number.
void make_names_unique(std::vector<Entrant>& entrants) {
  for (std::size_t i = entrants.size(); i-- > 0;) {
    Entrant& entrant = entrants[i];
    if (entrant.role != Role::User) continue;
    const std::string name = entrant.by.empty() ? "unnamed" : entrant.by;
    entrant.by = name;
    for (int copy = 2; std::ranges::count(entrants, entrant.by, &Entrant::by) > 1; ++copy) {
      entrant.by = name + " (" + std::to_string(copy) + ")";
    }
  }
}

void enter_all(const Planner& planner, Trial& trial, double count, const Types& types,
               const Manner& manner) {
  const Device& device = planner.device;
  const bool multi = trial.arguments.text("strategy") == "multi";
  const auto enter_own = [&](const char* name, Role role, const char* family) {
    enter_probed(planner, trial, {name, role, {{"family", family}}});
  };
  enter_own("accrue", Role::Accrue, multi ? "accumulate list" : "accumulate");
  if (multi) enter_own("accrue, a call each", Role::Variant, "accumulate");
  if (manner.streams == 1) enter_own("accrue add_", Role::Variant, "add_");
  const std::string call = multi ? "_foreach_add_" : "add_";
  planner.enter_libtorch(trial, {"libtorch " + call, Role::Peer, {{"family", call}}});
  enter_kernels(planner, trial, types, manner);
  const double moved = count * static_cast<double>(2 * types.sum_size() + types.term_size());
  if (manner.stride == 1 && device.is_cpu()) {
    trial.entrants.push_back({"bare loop", Role::Limit, {{"family", "bare loop"}}});
  }
  for (Entrant& entrant : trial.entrants) entrant.bytes = moved;
  // On a CPU, the bits of one type read as another would leave subnormal numbers for the others.
  if (manner.stride == 1 && (device.is_cuda() || (device.is_cpu() && types.sum == types.term))) {
    trial.entrants.push_back(
        {.by = "copy",
         .role = Role::Limit,
         .arguments = {{"family", "copy"}},
         .bytes = count * static_cast<double>(types.sum_size() + types.term_size())});
  }
  make_names_unique(trial.entrants);
}

Trial& add_trial(const Planner& planner, const TensorList& list, const Types& types,
                 const Manner& manner, const std::string& strategy) {
  const bool single = planner.suite == "add";
  const std::string what =
      types.text() + " " + list.name + (single ? "" : " " + strategy) + manner.text();
  Trial& trial = planner.add(what, {{"sum", worker::short_name(types.sum)},
                                    {"term", worker::short_name(types.term)},
                                    {"counts", worker::to_text(list.counts)},
                                    {"strategy", strategy}});
  trial.work.axes.insert(
      {{"size", format_fixed(list.total() * static_cast<double>(types.sum_size()), 0)},
       {"types", types.text()},
       {"offset", std::to_string(manner.offset)},
       {"stride", std::to_string(manner.stride)},
       {"streams", std::to_string(manner.streams)},
       {"cache", manner.cold ? "cold" : "warm"}});
  if (!single)
    trial.work.axes.insert(
        {{"tensors", std::to_string(list.counts.size())}, {"strategy", strategy}});
  return trial;
}

Trial& add_sums(const Planner& planner, const TensorList& list, const Types& types,
                const Manner& manner, const std::string& strategy) {
  constexpr double kLeastCold = 1024, kPadding = 1024;
  const Device& device = planner.device;
  const double count = list.total();
  const double touched = count * static_cast<double>(types.sum_size() + types.term_size());
  Trial& trial = add_trial(planner, list, types, manner, strategy);
  if (manner.cold && touched < kLeastCold) {
    throw std::runtime_error("cannot measure " + in_quotes(trial.work.name) +
                             ": a cold case needs 1 KiB of "
                             "operands, and this has " +
                             format_value(touched, Unit::Bytes));
  }
  const std::int64_t sets = manner.cold ? cold_sets(device, touched) : 1;
  trial.uses_arena = true;
  trial.rehearses = device.is_cuda();
  trial.arguments = trial.arguments.with({{"offset", std::to_string(manner.offset)},
                                          {"sum-offset", "0"},
                                          {"stride", std::to_string(manner.stride)},
                                          {"streams", std::to_string(manner.streams)},
                                          {"sets", std::to_string(sets)}});
  if (strategy == "flat") trial.arguments.values["counts"] = format_fixed(count, 0);
  enter_all(planner, trial, count, types, manner);

  const auto tensors = static_cast<double>(list.counts.size());
  const double gaps = static_cast<double>(types.term_size()) *
                      (count * (manner.stride - 1) + tensors * manner.offset);
  trial.host_memory = static_cast<double>(sets) * (touched + gaps + tensors * kPadding);
  const auto copies = 1 + std::ranges::count(trial.entrants, Role::User, &Entrant::role);
  // A check also keeps a spare set.
  if (!device.is_cpu())
    trial.device_memory = (trial.host_memory + touched + gaps) * static_cast<double>(copies);

  trial.goals.push_back(never_behind_a_peer());
  const bool large_floats =
      device.is_cpu() && types == Types{accrue::kFloat32, accrue::kFloat32} && count >= 0x1p16;
  if (touched >= device.l2_cache || large_floats) trial.goals.push_back(share_of_limit(0.95));
  if (manner.cold && device.is_cuda()) trial.goals.push_back(under_peak(device.peak_bandwidth));
  return trial;
}

void add_single(const Planner& planner, std::int64_t count, const Types& types,
                const Manner& manner) {
  Trial& trial = add_sums(planner, {format_size(count), {count}, {count}}, types, manner, "each");
  if (types == Types{accrue::kFloat32, accrue::kFloat32} && count == 256 && !manner.cold &&
      manner.stride == 1) {
    trial.goals.push_back(faster_than("libtorch add_", 8, "accrue add_"));
  }
}

void add_fused(const Planner& planner, const TensorList& list, const Types& types, int batch) {
  Trial& trial = add_trial(planner, list, types, {}, "fused batch=" + std::to_string(batch));
  trial.work.axes["strategy"] = "fused";
  trial.work.axes["batch"] = std::to_string(batch);
  trial.arguments = trial.arguments.with({{"family", "products"},
                                          {"rows", worker::to_text(list.rows)},
                                          {"batch", std::to_string(batch)}});
  planner.enter_both(trial);
  trial.entrants.push_back({"accrue, unfused", Role::Variant, {{"family", "unfused products"}}});
  planner.enter_libtorch(trial, {"libtorch addmm_", Role::Peer, {{"family", "addmm_"}}});
  const double gradients = list.total() * static_cast<double>(types.sum_size());
  for (Entrant& entrant : trial.entrants) entrant.bytes = 2 * gradients;
  (planner.device.is_cpu() ? trial.host_memory : trial.device_memory) =
      gradients * static_cast<double>(2 * trial.entrants.size() + 2);
  trial.goals.push_back(never_behind_a_peer());
}

/// Commas part the values of --tensors, unless they are in a file's name.
Strings list_names(const Options& options) {
  Strings names;
  for (const std::string& text : options.tensors)
    append(names, fs::exists(text) || !contains(text, ",") ? Strings{text} : split(text, ","));
  return given_or(names, options.all ? Strings{"300", "resnet50", "gpt2"} : Strings{"300"});
}

std::vector<TensorList> tensor_lists(const Planner& planner, const Types& types) {
  constexpr double kMostTensors = 1e6;
  const Options& options = planner.options;
  std::vector<TensorList> lists;
  for (const std::string& text : list_names(options)) {
    if (find_first(text, "^(-?[0-9]+)$").empty()) {
      if (!options.sizes.empty()) planner.left_out.insert("a model's tensors have no other --size");
      lists.push_back(model_tensors(text));
      continue;
    }
    const double tensors = std::strtod(text.c_str(), nullptr);
    if (tensors < 1 || tensors > kMostTensors) {
      throw std::runtime_error("--tensors " + text + " is not a count from 1 to 1000000");
    }
    for (const std::int64_t count :
         planner.sizes(types, options.all ? Strings{"256", "1Ki"} : Strings{"256"})) {
      lists.push_back(equal_tensors(static_cast<std::int64_t>(tensors), count));
    }
  }
  return lists;
}

}  // namespace

void plan_add(const Planner& planner) {
  const Options& options = planner.options;
  const Device& device = planner.device;
  const Strings sizes = device.simulated   ? Strings{"4Ki"}
                        : device.is_cuda() ? Strings{"1Mi", "64Mi"}
                                           : Strings{"256", "4Ki", "64Ki", "1Mi", "16Mi"};
  const Strings types = options.all ? Strings{"all"} : Strings{"f32", "f32+=bf16", "bf16"};
  for (const Manner& manner : manners(planner)) {
    for (const Types& pair : type_pairs(planner, types)) {
      for (const std::int64_t count : planner.sizes(pair, sizes))
        add_single(planner, count, pair, manner);
    }
  }
  const bool plain = options.sizes.empty() && options.types.empty() && options.caches.empty() &&
                     options.offsets.empty() && options.strides.empty() &&
                     options.streams.empty() && options.kernels.empty();
  if (!plain || device.simulated) return;
  const Types floats{accrue::kFloat32, accrue::kFloat32};
  add_single(planner, 1 << 20, floats, {.cold = true});
  if (!options.all) return;
  add_single(planner, 1 << 20, floats, {.offset = 1});
  add_single(planner, 1 << 20, floats, {.stride = 2});
  add_single(planner, device.is_cpu() ? 1 << 26 : 1 << 28, floats, {});
}

void plan_list(const Planner& planner) {
  const Options& options = planner.options;
  const Strings strategies = given_or(
      options.strategies,
      options.batches.empty() ? Strings{"each", "multi", "flat", "fused"} : Strings{"fused"});
  if (!options.batches.empty() && !is_one_of("fused", strategies)) {
    planner.left_out.insert("of a list's strategies, only fused has a --batch");
  }
  for (const Types& types : type_pairs(planner, {"f32"})) {
    for (const TensorList& list : tensor_lists(planner, types)) {
      for (const std::string& strategy : strategies) {
        if (strategy == "fused") {
          for (const int batch : given_or(options.batches, {8}))
            add_fused(planner, list, types, batch);
          continue;
        }
        for (const Manner& manner : manners(planner)) {
          Trial& trial = add_sums(planner, list, types, manner, strategy);
          if (strategy != "multi" || list.counts.size() != 300 || list.total() > 300 * 1024)
            continue;
          trial.goals.push_back(faster_than(
              planner.device.is_cpu() ? "libtorch _foreach_add_" : "accrue, a call each", 5));
        }
      }
    }
  }
}

}  // namespace cli::bench
