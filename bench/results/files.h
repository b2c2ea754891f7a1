// Results as files. docs/benchmark-results.md gives the formats.
#pragma once

#include "bench/results/results.h"
#include "cli/support/text.h"

namespace cli::bench {

/// Whether `path` leads to a pipe, a device or an open descriptor, which cannot be replaced.
bool is_stream(fs::path path);

/// Follows symbolic links and keeps the file's permissions. A stream is appended to.
void replace_file(const fs::path& path, std::string_view text);

// The writers replace the file in one step, so they may be called as a run goes. A pipe gets the
// whole text from each call: where `is_stream` holds, call them once.

/// Refuses what `read_json` would, such as a NaN or a repeated name, and leaves the old file.
void write_json(const fs::path& path, const Results& results);

/// What `write_json` writes.
std::string json_text(const Results& results);

Results read_json(const fs::path& path);

void write_csv(const fs::path& path, const Results& results);

}  // namespace cli::bench
