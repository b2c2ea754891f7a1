#include "bench/results/files.h"

#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <iostream>
#include <system_error>

#include "runtime/support/files.h"

namespace cli::bench {

bool is_stream(fs::path path) {
  // This throws for a loop of links, so the walk below ends.
  if (fs::is_other(fs::status(path))) return true;
  while (fs::is_symlink(path)) {
    const fs::path folder = fs::canonical(fs::absolute(path).parent_path());
    if (folder.native().starts_with("/proc/")) return true;
    path = folder / fs::read_symlink(path);
  }
  return false;
}

void replace_file(const fs::path& path, std::string_view text) {
  const std::string failure = "cannot write " + in_quotes(path);
  const auto require = [](bool done) {
    if (!done) throw std::system_error(errno, std::generic_category());
  };
  try {
    if (path == "/dev/stdout") {
      // Opening it again would give a redirected file a second offset.
      require((std::cout << text).flush().good());
    } else if (is_stream(path)) {
      require((std::ofstream(path, std::ios::binary | std::ios::app) << text).flush().good());
    } else {
      require(!fs::exists(path) || ::access(path.c_str(), W_OK) == 0);
      accrue::detail::AtomicFile file(failure, path.native());
      file.write(text.data(), text.size());
      file.commit();
    }
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), failure);
  }
}

}  // namespace cli::bench
