#include "bench/results/replace_file.h"

#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <iostream>
#include <optional>
#include <system_error>

namespace cli::bench {
namespace {

[[noreturn]] void fail_with_errno() { throw std::system_error(errno, std::generic_category()); }

/// Where the links end, which need not exist yet. Empty for a stream.
std::optional<fs::path> file_behind(fs::path path) {
  // This throws for a loop of links, so the walk below ends.
  if (fs::is_other(fs::status(path))) return std::nullopt;
  while (fs::is_symlink(path)) {
    const fs::path folder = fs::canonical(fs::absolute(path).parent_path());
    if (folder.native().starts_with("/proc/")) return std::nullopt;
    path = folder / fs::read_symlink(path);
  }
  return path;
}

void put(std::ostream& stream, std::string_view text) {
  if (!stream || !(stream << text).flush()) fail_with_errno();
}

void write_and_rename(const fs::path& file, std::string_view text) {
  const fs::file_status old = fs::status(file);
  if (fs::is_directory(old)) throw std::system_error(make_error_code(std::errc::is_a_directory));
  if (fs::exists(old) && ::access(file.c_str(), W_OK) != 0) fail_with_errno();

  const fs::path partial = file.parent_path() / (".accrue-partial-" + std::to_string(::getpid()));
  try {
    std::ofstream stream(partial, std::ios::binary);
    put(stream, text);
    if (fs::exists(old)) fs::permissions(partial, old.permissions());
    fs::rename(partial, file);
  } catch (const std::system_error&) {
    ::unlink(partial.c_str());
    throw;
  }
}

}  // namespace

bool is_stream(const fs::path& path) { return !file_behind(path); }

void replace_file(const fs::path& path, std::string_view text) {
  try {
    if (path == "/dev/stdout") {
      // Opening it again would give a redirected file a second offset.
      put(std::cout, text);
    } else if (const std::optional<fs::path> file = file_behind(path)) {
      write_and_rename(*file, text);
    } else {
      std::ofstream stream(path, std::ios::binary | std::ios::app);
      put(stream, text);
    }
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "cannot write " + in_quotes(path));
  }
}

}  // namespace cli::bench
