// What a user can name after --versions.
#pragma once

#include <accrue/compat/version.h>

#include <optional>

#include "cli/support/text.h"

namespace cli {

using accrue::compat::parse_version;
using accrue::compat::Version;

enum class Source { kConda, kPip, kLocal };

const char* name_of(Source source);

struct Request {
  Source source;
  /// A path, "latest", or a version as it was typed, less any "v".
  std::string text;
  /// Empty for a path and for "latest".
  std::optional<Version> version;
  bool compile_only = false;

  /// Whether it names one release, as 2.9.1 does and 2.9 does not.
  bool is_exact() const;
  /// The one of `releases` that is meant. `where` names their origin in the error if none is.
  std::string choose(const Strings& releases, const std::string& where) const;
};

/// Splits each argument at commas and spaces, unless it is a path.
std::vector<Request> parse_requests(const Strings& arguments, Source default_source);

}  // namespace cli
