// Downloads a release of PyTorch, unless the cache has it. Each function returns its folder.
#pragma once

#include "cli/support/cache.h"
#include "compat/tool/request.h"

namespace cli {

fs::path fetch_from_conda(const Request& request, const Cache& cache, const Progress& progress);

/// An empty `index_url` leaves the choice of index to pip's configuration.
fs::path fetch_from_pip(const Request& request, const std::string& index_url, const Cache& cache,
                        const Progress& progress);

// These fetch a whole environment: a Python, the release with all its dependencies, and the tools.

/// What it takes to build and test an extension, as both pip and conda spell it.
inline Strings python_tools(const std::string& release) {
  // Before 2.3, releases are built for NumPy 1, and some import what setuptools 70 dropped.
  const bool old = parse_version(release) < Version{2, 3, 0};
  return {
      "pip",   old ? "setuptools<70" : "setuptools", "wheel", "ninja", old ? "numpy<2" : "numpy",
      "pytest"};
}

fs::path fetch_python_from_conda(const Request& request, const Cache& cache,
                                 const Progress& progress);
fs::path fetch_python_from_pip(const Request& request, const std::string& index_url,
                               const Cache& cache, const Progress& progress);

}  // namespace cli
