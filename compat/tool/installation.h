// Finds the headers and libraries of a PyTorch on this machine.
#pragma once

#include <optional>

#include "cli/support/text.h"

namespace cli {

struct Installation {
  fs::path root;
  /// libtorch_cpu.so, which a folder of headers lacks.
  std::optional<fs::path> library;

  fs::path include() const { return root / "include"; }
  fs::path api_include() const { return include() / "torch/csrc/api/include"; }
};

/// `path` is a libtorch folder, a conda environment, a virtualenv or a Python interpreter.
Installation locate(const std::string& path);

/// The interpreter that `path` is, or that the environment at `path` has.
fs::path python_of(const std::string& path);

/// The Python that PATH leads to.
std::optional<fs::path> find_python();

}  // namespace cli
