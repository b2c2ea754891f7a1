#include "cli/support/embedded.h"

namespace cli {

fs::path unpack(const Files& files, const Cache& cache) {
  std::string contents;
  for (const auto& [path, text] : files) contents.append(path).append(text);
  const auto silent = [](const std::string&) {};
  return cache.get("files-" + digest(contents), silent, [&](const fs::path& folder) {
    for (const auto& [path, text] : files) {
      fs::create_directories((folder / path).parent_path());
      write_file(folder / path, text);
    }
  });
}

}  // namespace cli
