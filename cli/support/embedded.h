// Files that the program carries, so that it works wherever it is copied.
#pragma once

#include <map>

#include "cli/support/cache.h"

namespace cli {

/// Texts by their relative paths. CMake's accrue_embed defines the functions that return them.
using Files = std::map<std::string, std::string_view>;

/// Writes them to the cache, so that the paths in a compiler's errors outlive the run. The folder's
/// name depends on their contents.
fs::path unpack(const Files& files, const Cache& cache);

}  // namespace cli
