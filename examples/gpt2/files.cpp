// Uses stdio, whose failures set errno.
#include "examples/gpt2/files.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

namespace gpt2 {

std::string read_file(const std::filesystem::path& path, const std::string& remedy) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             &std::fclose);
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

}  // namespace gpt2
