// A scratch folder that starts as a small, valid data set, for tests to damage.
#pragma once

#include <gtest/gtest.h>
#include <zlib.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "tests/support/scratch.h"

namespace fashion_mnist {

inline constexpr const char* kTrainImages = "train-images-idx3-ubyte";
inline constexpr const char* kTrainLabels = "train-labels-idx1-ubyte";
inline constexpr const char* kTestImages = "t10k-images-idx3-ubyte";
inline constexpr const char* kTestLabels = "t10k-labels-idx1-ubyte";

inline std::string idx_header(const std::vector<uint32_t>& sizes) {
  std::string bytes{0, 0, 8, static_cast<char>(sizes.size())};
  for (const uint32_t size : sizes) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes;
}

// Sample i has label i % 10, and its image is black but for the white row of that number.
inline std::string idx_labels(uint32_t count) {
  std::string bytes = idx_header({count});
  for (uint32_t i = 0; i < count; ++i) bytes += static_cast<char>(i % 10);
  return bytes;
}

inline std::string idx_images(uint32_t count) {
  std::string bytes = idx_header({count, 28, 28});
  for (uint32_t i = 0; i < count; ++i) {
    for (uint32_t row = 0; row < 28; ++row) bytes.append(28, row == i % 10 ? '\xff' : '\0');
  }
  return bytes;
}

class DataFolder : public testing::Test {
 protected:
  static constexpr uint32_t kTrainCount = 23;
  static constexpr uint32_t kTestCount = 10;

  void SetUp() override {
    write(kTrainImages, idx_images(kTrainCount));
    write(kTrainLabels, idx_labels(kTrainCount));
    write(kTestImages, idx_images(kTestCount));
    write(kTestLabels, idx_labels(kTestCount));
  }

  void write(const std::string& name, const std::string& bytes) const {
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
  }

  std::string gzip(const std::string& bytes) const {
    const std::filesystem::path path = folder_ / "scratch";
    gzFile file = gzopen(path.c_str(), "wb");
    gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
    gzclose(file);
    std::ifstream in(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(in), {}};
  }

  accrue::test::Scratch scratch_;
  std::filesystem::path folder_ = scratch_.path();
};

}  // namespace fashion_mnist
