// The suite networks: training steps of convolutional and recurrent networks.
#include "bench/plan/suites.h"

namespace cli::bench {
namespace {

Trial& add_network(const Planner& planner, const std::string& network, int batch,
                   const std::string& suffix = "") {
  const std::string size = std::to_string(batch);
  Trial& trial = planner.add(network + suffix + " batch=" + size,
                             {{"family", "network"}, {"network", network}, {"batch", size}});
  trial.work.axes.insert({{"work", network + suffix}, {"batch", size}});
  planner.enter_both(trial);
  if (network != "lstm") {
    planner.enter_libtorch(
        trial, {"libtorch, channels-last", Role::Peer, {{"family", "channels-last network"}}});
  }
  if (network == "resnet18") trial.host_memory = 2e9;
  return trial;
}

}  // namespace

void plan_networks(const Planner& planner) {
  add_network(planner, "convnet", 4).goals.push_back(never_behind_a_peer(2));
  add_network(planner, "convnet", 64).goals.push_back(never_behind_a_peer());
  add_network(planner, "resnet18", 8).goals.push_back(never_behind_a_peer());

  Trial& peak = add_network(planner, "resnet18", 8, "-peak");
  peak.work.unit = Unit::Bytes;
  peak.measure = Measure::FirstBytes;
  peak.samples = 1;
  peak.goals.push_back(never_behind_a_peer());

  add_network(planner, "lstm", 16).goals.push_back(never_behind_a_peer());
}

}  // namespace cli::bench
