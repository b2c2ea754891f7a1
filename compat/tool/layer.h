// A throw-away Python environment over a release's own, in which a user's command runs. The scripts
// in layer/ build it.
#pragma once

#include "cli/support/process.h"
#include "cli/support/temporary_folder.h"
#include "compat/tool/installation.h"

namespace cli {

class Layer {
 public:
  /// `python` is the command for the Python that has `torch`. `files` is the folder of unpacked
  /// files; with `races`, the race checker is imported from there.
  Layer(Strings python, const Installation& torch, fs::path files, bool races);

  /// Makes `run` start in a copy of the working folder, which leaves out `cache`.
  void copy_project(const fs::path& cache);

  /// Runs a shell command, with $CXX set to `compiler` unless that is empty.
  Finished run(const std::string& command, const std::string& compiler,
               double timeout_seconds) const;

  /// After a run with `races`: whether the checker saw a device used, and found nothing wrong.
  bool was_checked() const;

  /// How another PyTorch has been used or has taken the release's place. Empty if none has.
  std::string other_torch() const;

 private:
  Strings script(const char* name) const;

  Strings python_;
  fs::path root_;
  fs::path files_;
  bool races_;
  TemporaryFolder work_;
  fs::path start_ = ".";
};

}  // namespace cli
