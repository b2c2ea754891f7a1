// The subcommands of the accrue program.
#pragma once

#include <CLI/App.hpp>

namespace cli {

void add_devices_command(CLI::App& program);

}  // namespace cli
