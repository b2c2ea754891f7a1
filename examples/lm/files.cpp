// Uses stdio, whose failures set errno.
#include "examples/lm/files.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

namespace lm {

using OpenFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

std::string read_file(const std::filesystem::path& path, const std::string& remedy) {
  const OpenFile file(std::fopen(path.c_str(), "rb"), &std::fclose);
  std::string bytes;
  if (file) {
    char chunk[4096];
    while (const size_t got = std::fread(chunk, 1, sizeof chunk, file.get()))
      bytes.append(chunk, got);
  }
  if (file && std::ferror(file.get()) == 0) return bytes;
  const std::string reason = std::strerror(errno);
  throw FileError(path, "cannot read it: " + reason, remedy);
}

void write_file(const std::filesystem::path& path, const std::string& bytes,
                const std::string& remedy) {
  std::remove(path.c_str());
  const OpenFile file(std::fopen(path.c_str(), "wb"), &std::fclose);
  if (file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
      std::fflush(file.get()) == 0) {
    return;
  }
  const std::string reason = std::strerror(errno);
  throw FileError(path, "cannot write it: " + reason, remedy);
}

}  // namespace lm
