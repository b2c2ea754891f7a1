// Runs other programs, never through a shell.
#pragma once

#include <optional>
#include <stdexcept>

#include "cli/support/text.h"

namespace cli {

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

/// Thrown by `run` once the child is gone. It is no std::exception, so that it passes the handlers
/// that keep one release's failure from stopping the others.
struct Interrupted {
  int signal;
};

/// Looks `name` up as a shell would: in PATH, unless it has a slash.
std::optional<fs::path> find_program(const std::string& name);

/// Runs `argv` with no input. A timeout of 0 is no limit.
Finished run(const Strings& argv, double timeout_seconds = 0);

}  // namespace cli
