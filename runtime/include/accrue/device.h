// Devices, their memory, and the CPU's threads.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <utility>

namespace accrue {

enum class DeviceType : std::int16_t { CPU, CUDA, Sim };

// These constants and those of dtype.h are not `inline`, because GCC would then emit symbols that
// keep a plug-in from being unloaded.
constexpr DeviceType kCPU = DeviceType::CPU;
constexpr DeviceType kCUDA = DeviceType::CUDA;
constexpr DeviceType kSim = DeviceType::Sim;

/// "cpu", "cuda" or "sim".
constexpr const char* toString(DeviceType type) {
  return type == kCPU ? "cpu" : type == kCUDA ? "cuda" : "sim";
}

/// A device type and an index. The device need not exist until it is used. Index -1 means the
/// thread's current device of that type. "sim" devices are simulated GPUs: see sim.h.
class Device {
 public:
  using Type = DeviceType;

  constexpr Device(DeviceType type) : type_(type) {}
  Device(DeviceType type, int index);
  /// Parses "cpu", "cuda", "cuda:1", "sim:2" and so on.
  Device(std::string_view text);
  Device(const char* text) : Device(std::string_view(text ? text : "")) {}
  Device(const std::string& text) : Device(std::string_view(text)) {}

  constexpr DeviceType type() const { return type_; }
  constexpr int index() const { return index_; }
  constexpr bool has_index() const { return index_ >= 0; }
  constexpr bool is_cpu() const { return type_ == kCPU; }
  constexpr bool is_cuda() const { return type_ == kCUDA; }
  std::string str() const {
    std::string text = toString(type_);
    if (has_index()) text.append(":").append(std::to_string(index_));
    return text;
  }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  DeviceType type_;
  std::int16_t index_ = -1;
};

std::ostream& operator<<(std::ostream& out, DeviceType type);
std::ostream& operator<<(std::ostream& out, Device device);

/// The number of devices of this type: 1 for the CPU, and 0 if the type's back end is not
/// available.
int device_count(DeviceType type);
/// The index of this thread's current device of this type. It is 0 unless a guard has set another.
int current_device(DeviceType type);
/// Whether kernels on `device` can access memory on `peer`. An index of -1 means the current
/// device. It is false if both are the same device.
bool can_device_access_peer(DeviceType type, int device, int peer);
/// A CUDA compute capability, as {major, minor}.
using Capability = std::pair<int, int>;

struct DeviceProperties {
  std::string_view name;
  Capability capability;
  std::int64_t memory = 0;  ///< In bytes.
  /// Why accrue cannot use the device, such as too old a compute capability. Empty if it can.
  std::string_view refusal;
};

/// Describes a GPU or a simulated device, without initialising it. Throws Error for the CPU. The
/// string views stay valid for as long as the device exists.
DeviceProperties device_properties(Device device);

/// Blocks the host until all work queued on the device is done. Throws Error if that work failed.
void synchronize(Device device);

/// A device's tensor memory, in bytes. On the CPU, tensors of up to 2 KiB are not counted.
struct MemoryStats {
  std::int64_t in_use = 0;
  std::int64_t reserved = 0;  ///< `in_use`, plus what the allocator has cached.
  std::int64_t peak = 0;      ///< The highest `in_use` since the last `reset_peak_memory`.
};
MemoryStats memory_stats(Device device);
void reset_peak_memory(Device device);
/// Returns cached memory to the system.
void empty_cache(Device device);
/// Limits the device's tensor memory: an allocation that would take `in_use` above `bytes` throws
/// OutOfMemoryError. The allocator also keeps its cache as close to the limit as it can. 0 removes
/// the limit. Returns the previous limit.
std::int64_t set_memory_limit(Device device, std::int64_t bytes);

/// Sets how many threads a large CPU operation may use. Results are bit-identical for any count.
void set_num_threads(int count);
int get_num_threads();
/// The instruction set that CPU kernels use on this machine, such as "AVX2".
const char* cpu_target_name();

}  // namespace accrue
