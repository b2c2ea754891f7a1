// The subcommands of the accrue program.
#pragma once

#include <CLI/App.hpp>

namespace cli {

/// Thrown by a command that has run and reported what failed.
struct ChecksFailed {};

void add_bench_command(CLI::App& program);
void add_compat_command(CLI::App& program);
void add_devices_command(CLI::App& program);

}  // namespace cli
