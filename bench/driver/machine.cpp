#include "bench/driver/machine.h"

#include <accrue/accrue.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <bit>
#include <ctime>
#include <fstream>
#include <thread>

#include "bench/own/entry.h"
#include "bench/results/format.h"

namespace cli::bench {

const char* source_commit();  // commit.cmake writes it.

namespace {

/// What follows the colon on the first line that starts with `key`.
std::string field(const char* path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return join(split(line.substr(line.find(':') + 1), " \t"), " ");
  }
  return "";
}

double free_memory() {
  double bytes = 1024 * std::strtod(field("/proc/meminfo", "MemAvailable").c_str(), nullptr);
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (double limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

Device host() {
  Device cpu{.name = "cpu", .memory = free_memory(), .l2_cache = 1 << 20, .last_cache = 32 << 20};
  for (const fs::path& cache : entries("/sys/devices/system/cpu/cpu0/cache", "index")) {
    int level = 0, sharers = 0;
    double kibibytes = 0;
    std::string mask;
    std::ifstream(cache / "level") >> level;
    std::ifstream(cache / "size") >> kibibytes;
    std::ifstream(cache / "shared_cpu_map") >> mask;
    if (level < 2 || kibibytes <= 0) continue;
    for (const std::string& word : split(mask, ","))
      sharers += std::popcount(std::strtoul(word.c_str(), nullptr, 16));
    if (level == 2) cpu.l2_cache = 1024 * kibibytes;
    cpu.last_cache = 1024 * kibibytes * std::max(core_count() / std::max(sharers, 1), 1);
  }
  return cpu;
}

Device gpu(int index) {
  const accrue::Device device(accrue::kCUDA, index);
  const int count = accrue::cuda::device_count();
  if (count == 0) throw std::runtime_error(std::string(accrue::cuda::why_unavailable()));
  if (index >= count) throw std::runtime_error("the last GPU is cuda:" + std::to_string(count - 1));
  const accrue::DeviceProperties card = accrue::device_properties(device);
  if (!card.refusal.empty()) {
    throw std::runtime_error(
        std::string(card.name) + " has capability " + std::to_string(card.capability.first) + "." +
        std::to_string(card.capability.second) + ", and " + std::string(card.refusal));
  }
  Device result{device.str(), worker::is_simulated(device), static_cast<double>(card.memory)};
  if (result.simulated) return result;
  result.l2_cache = result.last_cache =
      static_cast<double>(worker::cuda_services().cache_bytes(index));
  result.peak_bandwidth = worker::cuda_services().peak_bandwidth(index);
  return result;
}

void confine_children(const cpu_set_t& cores) {
  std::ifstream children("/proc/self/task/" + std::to_string(getpid()) + "/children");
  for (pid_t child = 0; children >> child;) sched_setaffinity(child, sizeof cores, &cores);
}

std::string bytes_text(double bytes) { return format_value(bytes, Unit::Bytes); }

std::string describe(const Device& device) {
  if (!device.is_cuda()) return "simulated";
  const std::string name(accrue::device_properties(accrue::Device(device.name)).name);
  if (device.simulated) return name + ", simulated";
  return name + ", " + bytes_text(device.memory) + " at up to " +
         format_fixed(device.peak_bandwidth / 1e9, 0) + " GB/s, L2 " + bytes_text(device.l2_cache);
}

}  // namespace

Device open_device(const std::string& name) {
  try {
    const accrue::Device device(name);
    const int index = std::max<int>(device.index(), 0);
    if (device.is_cpu()) return host();
    if (device.is_cuda()) return gpu(index);
    const accrue::sim::Machine refuses_a_bad_index({.devices = index + 1});
    return {accrue::Device(device.type(), index).str(), true, free_memory()};
  } catch (const std::exception& error) {
    throw std::runtime_error("cannot use --device " + in_quotes(name) + ": " + error.what());
  }
}

std::vector<Device> default_devices(std::string& no_gpu) {
  for (int index = 0; index < std::max(accrue::cuda::device_count(), 1); ++index) {
    try {
      const Device card = gpu(index);
      no_gpu = card.simulated ? card.name + " is a stand-in." : "";
      if (no_gpu.empty()) return {host(), card};
    } catch (const std::exception& error) {
      no_gpu = error.what();
    }
  }
  return {host()};
}

int core_count() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

// Where the system refuses any of this, the samples are only noisier.
OneCore::OneCore() {
  cpu_set_t one{};
  if (const int core = sched_getcpu(); core >= 0) CPU_SET(core, &one);
  confine_children(one);
}

OneCore::~OneCore() {
  if (cpu_set_t all; sched_getaffinity(0, sizeof all, &all) == 0) confine_children(all);
}

bool has_amx() { return contains(field("/proc/cpuinfo", "flags"), "amx_bf16"); }

std::string cpu_signature() {
  std::string text;
  for (const char* key : {"model name", "flags", "CPU part", "Features"})
    text += field("/proc/cpuinfo", key);
  return text;
}

Results describe_run(const std::vector<Device>& devices) {
  Results results{.version = ACCRUE_PROGRAM_VERSION, .commit = source_commit()};
  const std::time_t now = std::time(nullptr);
  char date[32];
  results.date.assign(date, std::strftime(date, sizeof date, "%FT%TZ", std::gmtime(&now)));

  utsname system{};
  uname(&system);
  const std::string model = field("/proc/cpuinfo", "model name");
  const Device cpu = host();
  results.hardware = {
      {"cpu", model.empty() ? system.machine : model},
      {"cores", std::to_string(core_count())},
      {"caches", "L2 " + bytes_text(cpu.l2_cache) + ", last " + bytes_text(cpu.last_cache)},
      {"memory",
       bytes_text(1024 * std::strtod(field("/proc/meminfo", "MemTotal").c_str(), nullptr))}};
  for (const Device& device : devices) {
    if (!device.is_cpu()) results.hardware[device.name] = describe(device);
  }
  results.build = {{"compiler", ACCRUE_COMPILER},
                   {"type", ACCRUE_BUILD_TYPE},
                   {"target", accrue::cpu_target_name()}};
  return results;
}

}  // namespace cli::bench
