// Finds the four Fashion-MNIST files in a folder, checks them and loads them as tensors.
#pragma once

#include <accrue/accrue.h>

#include <filesystem>

namespace fashion_mnist {

inline constexpr int64_t kSide = 28;
inline constexpr int64_t kPixels = kSide * kSide;
inline constexpr int64_t kClasses = 10;
inline constexpr const char* kDebianFolder = "/usr/share/datasets/fashion-mnist";

struct Samples {
  accrue::Tensor images;  // [count, kPixels], bytes
  accrue::Tensor labels;  // [count], int64

  int64_t count() const { return labels.size(0); }
};

struct Dataset {
  Samples train;
  Samples test;
};

// Throws DataError, which names the file, the cause and the remedy.
Dataset load_dataset(const std::filesystem::path& folder);

}  // namespace fashion_mnist
