// What every command line for the C++ compiler needs.
#pragma once

#include "cli/support/text.h"

namespace cli {

/// The command for the compiler `name`, or if that is empty, for $CXX or c++. Throws if missing.
Strings find_compiler(std::string name);

/// The flags that link with the libraries in `folder`, and find them there at run time.
Strings library_folder_flags(const fs::path& folder);

}  // namespace cli
