// Runs other programs, never through a shell.
#pragma once

#include <sys/types.h>

#include <optional>
#include <stdexcept>

#include "cli/support/signals.h"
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

/// Looks `name` up as a shell would: in PATH, unless it has a slash.
std::optional<fs::path> find_program(const std::string& name);

/// The command for the compiler `name`, or if that is empty, for $CXX or c++. Throws if missing.
Strings find_compiler(std::string name);

struct Inherited {
  int ours;
  int as;
};

/// Starts `argv` with no input, in a process group of its own, so that one signal ends all that it
/// started.
pid_t spawn(const Strings& argv, const std::vector<Inherited>& descriptors);

/// A status from waitpid, as Finished::problem has it.
std::string describe_exit(int status);

/// Runs `argv` to its end. A timeout of 0 is no limit. Throws Interrupted once the child is gone.
Finished run(const Strings& argv, double timeout_seconds = 0);

}  // namespace cli
