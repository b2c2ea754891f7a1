// The suites engine, precision, node and step: accumulation as part of a backward pass.
#include "bench/plan/suites.h"
#include "bench/worker/layout.h"
#include "bench/worker/mlp.h"

namespace cli::bench {
namespace {

std::vector<Types> gradient_types(const Planner& planner, const Strings& defaults) {
  std::vector<Types> pairs = parse_types(given_or(planner.options.types, defaults));
  if (std::erase_if(pairs, [](const Types& types) { return types.sum != types.term; }) > 0) {
    planner.left_out.insert("in the suite " + planner.suite + ", sum and term have one type");
  }
  return pairs;
}

Trial& add_sized(const Planner& planner, const std::string& what, const Types& types,
                 std::int64_t count) {
  constexpr double kBytesPerElement = 64;
  Trial& trial =
      planner.add(what + " " + worker::short_name(types.sum) + " " + format_size(count),
                  {{"sum", worker::short_name(types.sum)}, {"count", std::to_string(count)}});
  trial.work.axes.insert(
      {{"types", types.text()}, {"size", std::to_string(count * types.sum_size())}});
  trial.host_memory = kBytesPerElement * static_cast<double>(count);
  return trial;
}

void add_leaf(const Planner& planner, const std::string& work, const Types& types,
              std::int64_t count) {
  const bool crosses = work.starts_with("cross");
  if (crosses && planner.device.is_cpu()) {
    planner.left_out.insert(work + " needs --device cuda or --device sim");
    return;
  }
  Trial& trial = add_sized(planner, work, types, count);
  trial.work.axes["work"] = work;
  trial.arguments = trial.arguments.with(
      {{"family", crosses ? work : "leaf"}, {"work", crosses ? "in-place" : work}});
  planner.enter_both(trial);
  const int passes = work == "adopt" ? 0 : work == "copy" ? 2 : work == "cross-device" ? 5 : 3;
  for (Entrant& entrant : trial.entrants) {
    entrant.bytes = static_cast<double>(passes * count * types.sum_size());
  }
  trial.goals.push_back(never_behind_a_peer());
}

Trial& add_mlp(const Planner& planner, const std::string& widths, int batch,
               const std::string& optimizer = "SGD", const std::string& prefix = "") {
  const std::string work = prefix + "mlp-" + widths + (optimizer == "SGD" ? "" : "-" + optimizer);
  Trial& trial = planner.add(work + " batch=" + std::to_string(batch),
                             {{"family", "mlp"},
                              {"widths", join(split(widths, "-"), " ")},
                              {"batch", std::to_string(batch)},
                              {"optimizer", optimizer}});
  trial.work.axes.insert({{"work", work}, {"batch", std::to_string(batch)}});
  return trial;
}

Trial& add_contest(const Planner& planner, Trial& trial) {
  planner.enter_both(trial);
  if (!planner.peers.ggml.empty())
    trial.entrants.push_back({"ggml", Role::Peer, {}, planner.peers.ggml});
  trial.goals.push_back(never_behind_a_peer());
  return trial;
}

}  // namespace

void plan_engine(const Planner& planner) {
  Strings works{"adopt", "copy", "in-place"};
  if (!planner.device.is_cpu()) append(works, {"cross-stream", "cross-device"});
  const Strings sizes = planner.device.simulated ? Strings{"256"} : Strings{"256", "1Mi"};
  for (const std::string& work : given_or(planner.options.works, works)) {
    for (const Types& types : gradient_types(planner, {"f32"})) {
      for (const std::int64_t count : planner.sizes(types, sizes))
        add_leaf(planner, work, types, count);
    }
  }
}

void plan_precision(const Planner& planner) {
  const Options& options = planner.options;
  const bool few = planner.device.simulated || (planner.device.is_cuda() && !options.all);
  const std::vector<int> windows = few ? std::vector{8, 64} : std::vector{8, 64, 512, 4096};
  for (const Types& types :
       gradient_types(planner, options.all ? Strings{"bf16", "f16"} : Strings{"bf16"})) {
    if (types.sum_size() != 2) {
      planner.left_out.insert("precision modes differ only for f16 and bf16");
      continue;
    }
    for (const std::int64_t count :
         planner.sizes(types, {planner.device.simulated ? "256" : "8Ki"})) {
      for (const int steps : given_or(options.micro_batches, windows)) {
        const std::string text = std::to_string(steps);
        Trial& trial = add_sized(planner, "micro-batches=" + text, types, count);
        trial.work.axes["micro-batches"] = text;
        trial.arguments = trial.arguments.with({{"family", "precision"}, {"steps", text}});
        trial.units = steps;
        for (const std::string mode : {"Float32", "Native", "Kahan", "Stochastic"}) {
          trial.entrants.push_back(
              {mode, mode == "Float32" ? Role::Accrue : Role::Variant, {{"mode", mode}}});
        }
        if (steps == 4096 && types.sum == accrue::kBFloat16)
          trial.goals.push_back(more_accurate("Float32", "Native", 100));
      }
    }
  }
}

void plan_node(const Planner& planner) {
  const auto add_chain = [&](const std::string& work, int nodes) -> Trial& {
    Trial& trial =
        planner.add(work + " nodes=" + std::to_string(nodes),
                    {{"family", "chain"}, {"work", work}, {"nodes", std::to_string(nodes)}});
    trial.work.axes["work"] = work;
    trial.units = nodes;
    planner.enter_both(trial);
    return trial;
  };
  for (const char* work : {"add", "mul", "add_leaf", "mul_leaf"}) {
    add_chain(work, 1000).goals.push_back(faster_than("libtorch", 15));
  }
  add_chain("mul_leaf", 3);
}

void plan_step(const Planner& planner) {
  constexpr int kWhole = worker::Mlp::kSamples;
  const std::string widths = "784-256-128-10";
  const std::map<int, double> factors{{8, 3}, {32, 1.5}, {kWhole, 1.1}};
  for (const int batch : given_or(planner.options.batches, {8, 32, kWhole})) {
    Trial& trial = add_contest(planner, add_mlp(planner, widths, batch));
    if (factors.contains(batch)) trial.goals.push_back(faster_than("libtorch", factors.at(batch)));
    if (batch != 8) continue;
    trial.entrants.push_back(
        {"accrue, one batch", Role::Variant, {{"batch", std::to_string(kWhole)}}});
    trial.goals.push_back(at_most_times(1.4, "accrue, one batch"));
  }
  if (!planner.options.all) return;

  add_contest(planner, add_mlp(planner, widths, 32, "AdamW"));
  add_contest(planner, add_mlp(planner, "1024-1024-1024-100", 64));
  add_contest(planner, add_mlp(planner, "300-201-77-13", 20));
  add_contest(planner, add_mlp(planner, "32-64-64-4", 4));
  for (const int batch : {8, 32}) {
    Trial& trial = add_mlp(planner, widths, batch, "SGD", "Accumulator-");
    trial.entrants = {{"accrue", Role::Accrue, {{"family", "accumulator"}}},
                      {"accrue, by hand", Role::Variant}};
    trial.samples *= 15;  // To tell 1% from 2%.
    trial.goals.push_back(at_most_times(1.02, "accrue, by hand"));
  }
  Trial& trial = planner.add("embedding-50257x768",
                             {{"family", "embedding"}, {"rows", "50257"}, {"columns", "768"}});
  trial.work.axes["work"] = "embedding";
  trial.host_memory = 2e9;
  planner.enter_both(trial);
  trial.goals.push_back(faster_than("libtorch", 5));
}

}  // namespace cli::bench
