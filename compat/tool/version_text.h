#pragma once

#include <accrue/compat/version.h>

#include <string>

namespace cli {

using accrue::compat::parse_version;
using accrue::compat::Version;

inline std::string to_text(const Version& version) {
  return std::to_string(version.major) + '.' + std::to_string(version.minor) + '.' +
         std::to_string(version.patch);
}

}  // namespace cli
