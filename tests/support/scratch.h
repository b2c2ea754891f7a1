// A temporary folder for a test.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace accrue::test {

/// A new folder, which is removed with all that it holds.
class Scratch {
 public:
  Scratch() : folder_(std::filesystem::temp_directory_path() / "accrue-XXXXXX") {
    if (!::mkdtemp(folder_.data())) throw std::runtime_error("cannot create " + folder_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  const std::string& path() const { return folder_; }
  std::string operator/(const std::string& name) const { return folder_ + '/' + name; }
  std::vector<std::string> names() const {
    std::vector<std::string> found;
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
      found.push_back(entry.path().filename());
    }
    return found;
  }

 private:
  std::string folder_;
};

}  // namespace accrue::test
