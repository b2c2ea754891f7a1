// The back ends that appear on first use. runtime/backends/registry.cpp defines these.
#pragma once

#include <accrue/device.h>

#include <string_view>

namespace accrue::detail {

/// Installs a Platform for the type, if one can be had.
void load_backend(DeviceType type);

/// A sentence that says why there are no devices of this type.
std::string_view why_no_devices(DeviceType type);

}  // namespace accrue::detail
