// Where tensors live.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <utility>

namespace accrue {

enum class DeviceType : std::int16_t { CPU, CUDA, Sim };

// Not inline, here and in dtype.h: GCC would make them symbols that keep a plug-in from unloading.
constexpr DeviceType kCPU = DeviceType::CPU;
constexpr DeviceType kCUDA = DeviceType::CUDA;
constexpr DeviceType kSim = DeviceType::Sim;

/// "cpu", "cuda" or "sim".
constexpr const char* toString(DeviceType type) {
  return type == kCPU ? "cpu" : type == kCUDA ? "cuda" : "sim";
}

/// Names a device, which need not exist until it is used. Index -1 is the thread's current device.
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

/// How many devices of this type exist: 1 for the CPU, 0 where there is no back end for the type.
int device_count(DeviceType type);
/// The index of this thread's current device. It starts at 0.
int current_device(DeviceType type);
/// Whether kernels on `device` can reach memory on `peer`. -1 is the current device. A device is
/// not its own peer.
bool can_device_access_peer(DeviceType type, int device, int peer);
/// A compute capability: its major and minor number.
using Capability = std::pair<int, int>;

struct DeviceProperties {
  std::string_view name;
  Capability capability;
  std::int64_t memory = 0;  ///< In bytes.
  /// Why accrue refuses to work on the device. Empty if it does not.
  std::string_view refusal;
};

/// Of a device other than the CPU. Asking starts nothing on it. The texts live as long as it does.
DeviceProperties device_properties(Device device);

/// Blocks until all work queued on the device is done, and raises any error that it met.
void synchronize(Device device);

/// Bytes of tensor memory. On the CPU, tensors of up to 2 KiB are not counted.
struct MemoryStats {
  std::int64_t in_use = 0;
  std::int64_t reserved = 0;  ///< In use or cached.
  std::int64_t peak = 0;      ///< The most in use since the last reset_peak_memory.
};
MemoryStats memory_stats(Device device);
void reset_peak_memory(Device device);
/// Returns cached memory to the system.
void empty_cache(Device device);
/// Makes it an OutOfMemoryError to have more than `bytes` in use, and keeps the cache as near to
/// that as it can. 0 removes the limit. Returns the limit that it replaces.
std::int64_t set_memory_limit(Device device, std::int64_t bytes);

/// How many threads large CPU work may use. Results are the same bits for any count.
void set_num_threads(int count);
int get_num_threads();
/// The instruction set that CPU kernels use on this machine, such as "AVX2".
const char* cpu_target_name();

}  // namespace accrue
