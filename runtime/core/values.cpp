// The out-of-line parts of ScalarType, Scalar, ArrayRef, Device and TensorOptions.
#include <accrue/device.h>
#include <accrue/options.h>
#include <accrue/values.h>

#include <charconv>

#include "runtime/core/check.h"

namespace accrue {
namespace detail {
ACCRUE_SHARED std::atomic<ScalarType> default_dtype = kFloat32;
}

ScalarType get_default_dtype() { return detail::default_dtype.load(std::memory_order_relaxed); }

void set_default_dtype(ScalarType type) {
  ACCRUE_CHECK(isFloatingType(type), "set_default_dtype: ", type, " is not a floating type.");
  detail::default_dtype = type;
}

TensorOptions TensorOptions::layout(Layout kind) const {
  ACCRUE_CHECK(kind == kStrided,
               "TensorOptions::layout: only kStrided can be set. Use sparse_coo_tensor.");
  return *this;
}

std::ostream& operator<<(std::ostream& out, ScalarType type) { return out << toString(type); }

std::ostream& operator<<(std::ostream& out, IntArrayRef values) {
  out << '[';
  for (std::size_t i = 0; i < values.size(); ++i) out << (i ? ", " : "") << values[i];
  return out << ']';
}

void detail::fail_list_index(std::size_t index, std::size_t size) {
  fail({"at: index ", static_cast<std::int64_t>(index), " is out of range for a list of ", size,
        "."});
}

std::int64_t Scalar::within(std::int64_t least, std::int64_t most) const {
  const bool fits_int64 = !isFloatingPoint() || (real_ >= -0x1p63 && real_ < 0x1p63);
  std::int64_t value = 0;
  if (fits_int64) value = isFloatingPoint() ? static_cast<std::int64_t>(real_) : integer_;
  ACCRUE_CHECK(fits_int64 && value >= least && value <= most, "Scalar: ", *this,
               " does not fit an integer type with the range [", least, ", ", most, "].");
  return value;
}

std::ostream& operator<<(std::ostream& out, const Scalar& value) {
  if (value.isBoolean()) return out << (value.toBool() ? "true" : "false");
  return value.isFloatingPoint() ? out << value.toDouble() : out << value.toLong();
}

Device::Device(DeviceType type, int index) : type_(type), index_(static_cast<std::int16_t>(index)) {
  ACCRUE_CHECK(index >= -1 && index == index_ && (type != kCPU || index <= 0),
               "Device: Invalid device id ", index, ": there are ", device_count(type), " ", type,
               " devices.");
}

Device::Device(std::string_view text) : type_(kCPU) {
  const std::size_t colon = text.find(':');
  bool valid = false;
  for (const DeviceType type : {kCPU, kCUDA, kSim}) {
    if (text.substr(0, colon) != toString(type)) continue;
    type_ = type;
    valid = true;
  }
  int index = -1;
  if (colon != std::string_view::npos) {
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + colon + 1, last, index);
    valid = valid && error == std::errc() && end == last && text[colon + 1] != '-';
  }
  ACCRUE_CHECK(valid, "Device: \"", text,
               "\" names no device. Write cpu, cuda or sim, with an optional index as in cuda:1.");
  *this = Device(type_, index);
}

std::ostream& operator<<(std::ostream& out, DeviceType type) { return out << toString(type); }
std::ostream& operator<<(std::ostream& out, const TensorOptions& options) {
  return out << options.dtype() << " on " << options.device()
             << (options.requires_grad() ? ", requires grad" : "");
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.str(); }

}  // namespace accrue
