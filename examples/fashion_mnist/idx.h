// Reads IDX, the file format of MNIST and its relatives.
#pragma once

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace fashion_mnist {

// A data file that cannot be used.
class DataError : public std::runtime_error {
 public:
  DataError(const std::filesystem::path& path, const std::string& cause, const std::string& remedy)
      : std::runtime_error(path.string() + ": " + cause + ".\n" + remedy) {}
};

inline constexpr const char* kHowToGetTheData =
    "Get the four files from https://github.com/zalandoresearch/fashion-mnist and pass their "
    "folder with --data, or on Debian and Ubuntu run:\n"
    "  sudo apt-get install --reinstall dataset-fashion-mnist";

struct IdxArray {
  std::vector<int64_t> sizes;
  std::vector<uint8_t> values;
};

// Reads an array of unsigned bytes. The content, not the name, tells whether it is gzipped.
// Memory follows the data that is really there, whatever the header says. Throws DataError.
IdxArray read_idx(const std::filesystem::path& path);

// Such as "60000 x 28 x 28".
std::string describe_sizes(const std::vector<int64_t>& sizes);

}  // namespace fashion_mnist
