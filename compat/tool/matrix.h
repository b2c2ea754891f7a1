// Builds one source file against several releases of PyTorch.
#pragma once

#include "compat/tool/probe.h"
#include "compat/tool/request.h"

namespace cli {

struct MatrixOptions {
  std::vector<Request> requests;
  /// Whether to compile against the stand-in headers too.
  bool quick = false;
  /// Empty for the built-in suite.
  std::string file;
  std::string cache;
  std::string index_url;
  /// Empty for $CXX, or else c++.
  std::string compiler;
  Strings compile_flags;
  Strings link_flags;
  double timeout_seconds = 300;
};

enum class Outcome { kPassed, kCompiled, kSkipped, kFailed };

struct Row {
  std::string request;
  std::string source;
  /// The findings are empty where the release could not be had.
  Probe torch;
  Outcome outcome = Outcome::kFailed;
  /// The last step that was begun: fetch, probe, compile, link or run.
  std::string step;
  /// Why it failed or was skipped.
  std::string message;
  std::string log;
  double seconds = 0;

  std::string release() const { return torch.version.value.value_or(request); }
  std::string result() const;
};

/// Reports progress and failures on standard error. Throws only for what would fail every row.
std::vector<Row> run_matrix(const MatrixOptions& options);

}  // namespace cli
