// Reading and writing small files, and the error for one that cannot be used.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

namespace lm {

class FileError : public std::runtime_error {
 public:
  FileError(const std::filesystem::path& path, const std::string& cause, const std::string& remedy)
      : std::runtime_error(path.string() + ": " + cause + ".\n" + remedy) {}
};

// Both throw a FileError with this remedy.
std::string read_file(const std::filesystem::path& path, const std::string& remedy);
// Replaces what is there, even a link or a read-only file.
void write_file(const std::filesystem::path& path, const std::string& bytes,
                const std::string& remedy);

}  // namespace lm
