// Reads a shared library's symbols without loading it or needing binutils.
#pragma once

#include "cli/support/text.h"

namespace cli {

/// The mangled names that a 64-bit ELF library exports.
Strings exported_symbols(const fs::path& library);

}  // namespace cli
