// Downloads a release of PyTorch, unless the cache has it. Each function returns its folder.
#pragma once

#include "cli/support/cache.h"
#include "compat/tool/request.h"

namespace cli {

fs::path fetch_from_conda(const Request& request, const Cache& cache, const Progress& progress);

/// An empty `index_url` leaves the choice of index to pip's configuration.
fs::path fetch_from_pip(const Request& request, const std::string& index_url, const Cache& cache,
                        const Progress& progress);

}  // namespace cli
