// The command lines that build a file against PyTorch.
#pragma once

#include "compat/tool/matrix.h"

namespace cli {

class Compiler {
 public:
  /// Throws if the compiler is missing.
  explicit Compiler(const MatrixOptions& options);

  /// Compiles to `object`, or only checks the syntax if that is empty. `flags` come before the
  /// user's, so that those win.
  void compile(const fs::path& file, const Strings& flags, const fs::path& object = {}) const;
  void link(const fs::path& object, const fs::path& library, const fs::path& program) const;

 private:
  Strings program_;
  Strings compile_flags_;
  Strings link_flags_;
};

/// The standard, ABI flag and include paths that `torch` needs.
Strings flags_for(const Probe& torch);

}  // namespace cli
