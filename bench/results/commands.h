// The subcommands of `accrue bench` that read results.
#pragma once

#include <CLI/App.hpp>

namespace cli::bench {

void add_compare_command(CLI::App& bench);
void add_report_command(CLI::App& bench);

}  // namespace cli::bench
