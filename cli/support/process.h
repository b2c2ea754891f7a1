// Runs other programs, never through a shell.
#pragma once

#include <optional>
#include <stdexcept>

#include "cli/support/signals.h"
#include "cli/support/text.h"
#include "runtime/support/spawn.h"

namespace cli {

using accrue::detail::spawn;

struct Finished {
  /// Empty on success; otherwise "exit status 1", "timed out after 5 s" or a signal's name.
  std::string problem;
  std::string output;
  std::string errors;

  bool ok() const { return problem.empty(); }
  std::string log() const { return output + errors; }
};

/// An error that comes with the output of the program that caused it.
struct ToolError : std::runtime_error {
  ToolError(const std::string& action, const Finished& tool)
      : std::runtime_error(action + " (" + tool.problem + ")"), log(tool.log()) {}
  std::string log;
};

/// Looks `name` up as a shell would: in PATH, unless it has a slash.
std::optional<fs::path> find_program(const std::string& name);

/// A status from waitpid, as Finished::problem has it.
std::string describe_exit(int status);

/// Runs `argv` to its end. A timeout of 0 is no limit. Throws Interrupted once the child is gone.
Finished run(const Strings& argv, double timeout_seconds = 0);

/// As `run`, but throws a ToolError that starts with `failure` unless the program succeeds.
Finished run_checked(const Strings& argv, const std::string& failure, double timeout_seconds = 0);

}  // namespace cli
