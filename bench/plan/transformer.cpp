// The suite transformer: a language model's layers and its whole step, beside PyTorch.
#include "bench/plan/suites.h"
#include "bench/worker/layout.h"

namespace cli::bench {
namespace {

/// The ratio to PyTorch that accrue is to reach. Beyond these ranges it is 1.
double target_ratio(const std::string& work, const std::string& type, int tokens) {
  const bool half = type == "bf16";
  if (half && !has_amx()) return 1;
  if (work == "linear" && half && tokens >= 128 && tokens <= 1024) return 2;
  if (work == "attention" && tokens >= 1024 && tokens <= 4096) return half ? 2 : 1.2;
  if (work == "step" && tokens >= 512) return half ? 2 : 1.25;
  return work == "step" && tokens >= 16 && tokens <= 32 ? 3 : 1;
}

void enter_each_mode(const Planner& planner, Trial& trial, const std::string& precision) {
  for (const std::string mode : {"eager", "compiled"}) {
    // A compiled first step's peak would be the compiler's.
    if (mode == "compiled" && trial.measure != Measure::Time) continue;
    planner.enter_pytorch(trial, precision, mode);
  }
}

void add_transformer_case(const Planner& planner, const std::string& work, const std::string& type,
                          int width, int tokens) {
  constexpr int kStepTokens = 384;
  const bool attention = work.starts_with("attention");
  const bool whole = !attention && work != "linear";
  const int rows = whole ? std::max(kStepTokens / tokens, 2) : 1;
  Trial& trial = planner.add(work + " " + type + " width=" + std::to_string(width) + " tokens=" +
                                 (whole ? std::to_string(rows) + "x" : "") + std::to_string(tokens),
                             {{"family", "transformer"},
                              {"work", work},
                              {"type", type},
                              {"width", std::to_string(width)},
                              {"tokens", std::to_string(tokens)},
                              {"rows", std::to_string(rows)},
                              {"batch", "1"}});
  trial.work.axes.insert({{"work", work}, {"types", type + "+=" + type}});
  // For the float64 reference, and a copy of the weights and their gradients in every row.
  trial.host_memory =
      width * (whole ? 2000.0 * width + (600.0 + tokens) * tokens : 200.0 * width + 300.0 * tokens);
  if (work.ends_with("-peak")) {
    trial.measure = Measure::FirstBytes;
    trial.work.unit = Unit::Bytes;
    trial.samples = 1;
  }
  if (work.starts_with("split-invariant")) {
    constexpr const char* kOrdinary = "accrue, option off";
    trial.entrants = {{"accrue", Role::Accrue, {{"invariant", "1"}}},
                      {kOrdinary, Role::Variant, {{"invariant", "0"}}}};
    if (trial.measure == Measure::Time) trial.goals.push_back(at_most_times(1.1, kOrdinary));
    return;
  }
  trial.entrants.push_back({"accrue", Role::Accrue});
  if (work == "Accumulator") {
    trial.entrants.push_back(
        {"accrue, one batch", Role::Variant, {{"batch", std::to_string(rows)}}});
    trial.goals.push_back(at_most_times(1.4, "accrue, one batch"));
    return;
  }
  if (work != "linear" && trial.measure == Measure::Time)
    trial.samples = planner.options.samples.value_or(5);
  trial.drops_slow_peers = true;
  enter_each_mode(planner, trial, type);
  // Around attention alone, autocast would only add conversions to the same kernel.
  if (type == "bf16" && !attention) enter_each_mode(planner, trial, "AMP");
  trial.goals.push_back(never_behind_a_peer(target_ratio(work, type, tokens)));
}

}  // namespace

void Planner::enter_pytorch(Trial& trial, const std::string& precision,
                            const std::string& mode) const {
  if (peers.pytorch.empty()) return;
  trial.entrants.push_back({join({"PyTorch", precision, mode}, " "),
                            Role::Peer,
                            {{"precision", precision}, {"mode", mode}},
                            peers.pytorch});
  if (mode == "compiled" && options.no_compile)
    trial.entrants.back().skipped = "--no-compile leaves it out, and it may be the fastest";
}

void check_width(int width) {
  if (width % 64 == 0) return;
  throw std::runtime_error("--width " + std::to_string(width) +
                           " is not a multiple of 64, the size of a head");
}

void plan_transformer(const Planner& planner) {
  struct Defaults {
    std::string work;
    Strings types;
    std::vector<int> tokens;
  };
  const Options& options = planner.options;
  for (const Defaults& each :
       {Defaults{"linear", {"bf16"}, {256, 768}},
        Defaults{"attention", {"f32", "bf16"}, {1024, 4096}},
        Defaults{"attention-peak", {"f32", "bf16"}, {1024, 4096}},
        Defaults{"step", {"f32", "bf16"}, {768, 24}}, Defaults{"Accumulator", {"bf16"}, {24}},
        Defaults{"split-invariant", {"f32", "bf16"}, {768, 24}},
        Defaults{"split-invariant-peak", {"f32", "bf16"}, {768, 24}}}) {
    for (const Types& types : parse_types(given_or(options.types, each.types))) {
      const std::string type = worker::short_name(types.sum);
      if (types.sum != types.term || !is_one_of(type, {"f32", "bf16"})) {
        planner.left_out.insert("the suite transformer takes f32 and bf16");
        continue;
      }
      for (const int width : given_or(options.widths, {576})) {
        check_width(width);
        for (const int tokens : given_or(options.tokens, each.tokens))
          add_transformer_case(planner, each.work, type, width, tokens);
      }
    }
  }
}

}  // namespace cli::bench
