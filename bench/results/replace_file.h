// Writes a file so that nobody sees half of it.
#pragma once

#include "cli/support/text.h"

namespace cli::bench {

/// Whether `path` leads to a pipe, a device or an open descriptor, which cannot be replaced.
bool is_stream(fs::path path);

/// Follows symbolic links and keeps the file's permissions. A stream is appended to.
void replace_file(const fs::path& path, std::string_view text);

}  // namespace cli::bench
