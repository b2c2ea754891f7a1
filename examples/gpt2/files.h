// Reading a small file, and the error for one that cannot be used.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

namespace gpt2 {

class FileError : public std::runtime_error {
 public:
  FileError(const std::filesystem::path& path, const std::string& cause, const std::string& remedy)
      : std::runtime_error(path.string() + ": " + cause + ".\n" + remedy) {}
};

// Throws a FileError with this remedy.
std::string read_file(const std::filesystem::path& path, const std::string& remedy);

}  // namespace gpt2
