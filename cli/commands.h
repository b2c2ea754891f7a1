// The subcommands of the accrue program.
#pragma once

#include <CLI/App.hpp>

namespace cli {

void add_bench_command(CLI::App& program);
void add_compat_command(CLI::App& program);
void add_devices_command(CLI::App& program);

namespace bench {
void add_compare_command(CLI::App& bench);
void add_report_command(CLI::App& bench);
}  // namespace bench

}  // namespace cli
