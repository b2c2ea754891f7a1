// accrue devices
#include <accrue/accrue.h>

#include <iomanip>
#include <iostream>

#include "cli/commands.h"
#include "cli/support/json.h"

namespace cli {
namespace {

Json describe_gpu(int index) {
  const accrue::Device device(accrue::kCUDA, index);
  const accrue::DeviceProperties card = accrue::device_properties(device);
  Json peers = Json::array();
  for (int peer = 0; peer < accrue::cuda::device_count(); ++peer) {
    peers.push_back(accrue::cuda::can_device_access_peer(index, peer));
  }
  return {{"device", device.str()},
          {"name", card.name},
          {"capability", {card.capability.first, card.capability.second}},
          {"memory_bytes", card.memory},
          {"refusal", card.refusal.empty() ? Json() : Json(card.refusal)},
          {"can_access_peer", peers}};
}

Json describe_machine() {
  Json gpus = Json::array();
  for (int i = 0; i < accrue::cuda::device_count(); ++i) gpus.push_back(describe_gpu(i));
  const std::string_view problem = accrue::cuda::why_unavailable();
  return {{"cpu", {{"target", accrue::cpu_target_name()}, {"threads", accrue::get_num_threads()}}},
          {"cuda", gpus},
          {"cuda_unavailable", problem.empty() ? Json() : Json(problem)}};
}

void print_text(const Json& machine) {
  const auto text = [](const Json& value) { return value.get<std::string>(); };
  std::cout << "cpu     " << text(machine["cpu"]["target"]) << ", " << machine["cpu"]["threads"]
            << " threads\n";
  const Json& gpus = machine["cuda"];
  if (gpus.empty()) std::cout << "No CUDA devices. " << text(machine["cuda_unavailable"]) << '\n';
  for (const Json& gpu : gpus) {
    std::cout << std::left << std::setw(8) << text(gpu["device"]) << text(gpu["name"])
              << ", capability " << gpu["capability"][0] << '.' << gpu["capability"][1] << ", "
              << std::fixed << std::setprecision(1) << gpu["memory_bytes"].get<double>() / (1 << 30)
              << " GiB";
    if (!gpu["refusal"].is_null()) std::cout << "; refused: " << text(gpu["refusal"]);
    std::cout << '\n';
  }
  if (gpus.size() < 2) return;

  std::cout << "\nWhether the device of each row can access that of each column:\n"
            << std::setw(8) << "" << std::right;
  for (std::size_t peer = 0; peer < gpus.size(); ++peer) std::cout << std::setw(4) << peer;
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    std::cout << '\n' << std::left << std::setw(8) << text(gpus[i]["device"]) << std::right;
    for (std::size_t peer = 0; peer < gpus.size(); ++peer) {
      const bool can = gpus[i]["can_access_peer"][peer];
      std::cout << std::setw(4) << (peer == i ? "-" : can ? "yes" : "no");
    }
  }
  std::cout << '\n';
}

}  // namespace

void add_devices_command(CLI::App& program) {
  CLI::App* command = program.add_subcommand(
      "devices", "List each GPU's name, capability and memory, and which can access which");
  const CLI::Option* as_json = command->add_flag("--json")->description("Print JSON");
  command->callback([as_json] {
    const Json machine = describe_machine();
    if (!*as_json) return print_text(machine);
    std::cout << pretty(machine);
  });
}

}  // namespace cli
