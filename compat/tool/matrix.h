// Runs a C++ program or a shell command against several releases of PyTorch.
#pragma once

#include "compat/tool/probe.h"
#include "compat/tool/request.h"

namespace cli {

struct MatrixOptions {
  std::vector<Request> requests;
  /// Whether to compile against the stand-in headers too.
  bool quick = false;
  /// The sources of one C++ program, or Python files. With none and no command, the suite runs.
  Strings files;
  std::optional<std::string> command;
  /// Whether the command or the Python files run under the race checker.
  bool races = false;
  std::string cache;
  std::string index_url;
  /// Empty for $CXX, or else c++.
  std::string compiler;
  Strings compile_flags;
  Strings link_flags;
  /// Empty for the default, which depends on what runs.
  std::optional<double> timeout_seconds;
};

enum class Outcome { kPassed, kCompiled, kSkipped, kFailed };

struct Row {
  std::string request;
  std::string source;
  /// The findings are empty where the release could not be had.
  Probe torch;
  Outcome outcome = Outcome::kFailed;
  /// The last step that was begun: fetch, probe, setup, compile, link or run.
  std::string step;
  /// Whether it failed because the race checker found a race.
  bool raced = false;
  /// Why it failed or was skipped.
  std::string message;
  std::string log;
  double seconds = 0;

  std::string release() const { return torch.version.value.value_or(request); }
  std::string result() const;
};

/// Takes options that have passed `check_job`. Reports progress and failures on standard error, and
/// throws only for what would fail every row.
std::vector<Row> run_matrix(const MatrixOptions& options);

}  // namespace cli
