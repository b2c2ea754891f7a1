// Files that the program carries, so that it works wherever it is copied.
#pragma once

#include <string_view>
#include <vector>

namespace cli {

struct EmbeddedFile {
  std::string_view path;
  std::string_view text;
};

/// compat/'s include/ and suite/, and standin/. embed.cmake writes the definition.
std::vector<EmbeddedFile> embedded_files();

}  // namespace cli
