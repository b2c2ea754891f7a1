#include "runtime/backends/sim/environment.h"

#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "kernels/unload.h"
#include "runtime/backends/sim/simulator.h"
#include "runtime/core/check.h"
#include "runtime/core/mutex.h"
#include "runtime/core/no_destroy.h"
#include "runtime/device/platform.h"

namespace accrue::detail::simulated {
namespace {

constexpr int kExitOnRace = 66;  // As the sanitizers do.

std::string_view setting() {
  const char* value = std::getenv("ACCRUE_SIM");
  return !value || std::string_view(value) == "0" ? "" : value;
}

sim::Options parse(std::string_view text) {
  sim::Options options{.devices = 4};
  bool peer_access = true;
  for (std::string_view rest = text == "1" ? "" : text; !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
    const auto read = [&](std::string_view key, auto& field) {
      using Field = std::remove_reference_t<decltype(field)>;
      std::conditional_t<std::is_same_v<Field, bool>, unsigned, Field> number = 0;
      if (!item.starts_with(key)) return false;
      const char* end = item.data() + item.size();
      const auto [stop, error] = std::from_chars(item.data() + key.size(), end, number);
      field = static_cast<Field>(number);
      return error == std::errc() && stop == end;
    };
    ACCRUE_CHECK(
        read("devices=", options.devices) || read("seed=", options.seed) ||
            read("memory=", options.memory) || read("peer_access=", peer_access) ||
            read("reuse_at_once=", options.reuse_at_once) || read("locations=", options.locations),
        "ACCRUE_SIM: cannot read \"", item,
        "\". Set it to 1, or to a list such as devices=2,seed=7. The other keys are "
        "memory, in bytes, and peer_access, reuse_at_once and locations, which take 0 or 1.");
  }
  // A count that is out of range is refused with the rest of the options.
  if (const int count = std::clamp(options.devices, 0, 1024); !peer_access) {
    options.peer_access.assign(count, std::vector<bool>(count, false));
  }
  return options;
}

}  // namespace

struct Watcher {
  struct Provided {
    Ref<Platform> platform;
    Simulator* simulator = nullptr;
  };

  void report(Simulator& simulator) {
    for (const sim::Race& race : simulator.races()) {
      std::fputs(concat({"accrue: ", race, "\n"}).c_str(), stderr);
      ++races;
    }
    operations += simulator.operations();
    std::erase(watched, &simulator);
  }

  Mutex mutex;
  std::array<Provided, 3> provided;  // By device type.
  std::vector<Simulator*> watched;
  std::uint64_t races = 0;
  std::uint64_t operations = 0;
  bool has_reported = false;
};

ACCRUE_SHARED NoDestroy<Watcher> watcher;

namespace {

[[gnu::destructor]] void report_at_exit() {
  if (setting().empty()) return;
  const std::lock_guard lock(watcher->mutex);
  if (std::exchange(watcher->has_reported, true)) return;  // By another copy of the library.
  while (!watcher->watched.empty()) watcher->report(*watcher->watched.front());
  const std::string summary =
      watcher->operations == 0
          ? "accrue: ACCRUE_SIM checked nothing: no work went to a \"sim\" or \"cuda\" device.\n"
          : concat({"accrue: ", watcher->races, watcher->races == 1 ? " race" : " races", " among ",
                    watcher->operations, " operations on simulated devices.\n"});
  std::fputs(summary.c_str(), stderr);
  if (watcher->races == 0) return;
  std::fflush(nullptr);
  std::_Exit(kExitOnRace);
}

}  // namespace

bool install_from_environment(DeviceType type) {
  if (setting().empty()) return false;
  stay_loaded();  // These devices are never taken down.
  const std::lock_guard lock(watcher->mutex);
  if (Platform::installed(type)) return true;
  auto simulator = std::make_unique<Simulator>(parse(setting()));
  Simulator* made = simulator.get();
  watcher->provided[static_cast<int>(type)] = {
      Platform::install("ACCRUE_SIM", type, std::move(simulator)), made};
  watcher->watched.push_back(made);
  return true;
}

void make_way_for_machine() {
  if (setting().empty()) return;
  std::unique_lock lock(watcher->mutex);
  const Watcher::Provided old = std::exchange(watcher->provided[static_cast<int>(kSim)], {});
  if (!old.platform) return;
  watcher->report(*old.simulator);
  old.platform->retire();
  lock.unlock();
  old.simulator->shut_down();
}

void watch(Simulator& simulator) {
  if (setting().empty()) return;
  const std::lock_guard lock(watcher->mutex);
  watcher->watched.push_back(&simulator);
}

void stop_watching(Simulator& simulator) noexcept {
  const std::lock_guard lock(watcher->mutex);
  if (std::find(watcher->watched.begin(), watcher->watched.end(), &simulator) !=
      watcher->watched.end()) {
    watcher->report(simulator);
  }
}

}  // namespace accrue::detail::simulated
