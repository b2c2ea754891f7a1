// What a Fashion-MNIST folder must hold, and what to tell the user when it does not.
#include "examples/fashion_mnist/dataset.h"

#include <algorithm>

#include "examples/fashion_mnist/idx.h"

namespace fashion_mnist {
namespace {

namespace fs = std::filesystem;
using std::to_string;

struct Kind {
  std::string name;
  size_t rank;
};

// The original is train-images-idx3-ubyte.gz. Mirrors and unpackers put a dot before "idx", drop
// the ".gz", or call the test set "test" rather than "t10k".
fs::path find_file(const fs::path& folder, const std::vector<std::string>& splits,
                   const Kind& kind) {
  const auto spell = [&](const std::string& split, const char* separator) {
    return split + "-" + kind.name + separator + "idx" + to_string(kind.rank) + "-ubyte";
  };
  for (const std::string& split : splits) {
    for (const char* separator : {"-", "."}) {
      for (const char* extension : {"", ".gz"}) {
        fs::path path = folder / (spell(split, separator) + extension);
        if (fs::is_regular_file(path)) return path;
      }
    }
  }
  throw DataError(folder, "there is no " + spell(splits[0], "-") + " here, with or without .gz",
                  kHowToGetTheData);
}

IdxArray read_kind(const fs::path& path, const Kind& kind) {
  IdxArray array = read_idx(path);
  if (array.sizes.size() != kind.rank) {
    throw DataError(path,
                    "expected " + kind.name + " (rank " + to_string(kind.rank) +
                        ") but found an array of " + describe_sizes(array.sizes),
                    "Check that the image and label files have not been swapped.");
  }
  if (array.sizes[0] == 0) throw DataError(path, "it holds no " + kind.name, kHowToGetTheData);
  return array;
}

Samples load_split(const fs::path& folder, const std::vector<std::string>& splits) {
  const Kind image_kind{"images", 3};
  const Kind label_kind{"labels", 1};
  const fs::path image_path = find_file(folder, splits, image_kind);
  const fs::path label_path = find_file(folder, splits, label_kind);
  IdxArray images = read_kind(image_path, image_kind);
  IdxArray labels = read_kind(label_path, label_kind);

  const int64_t count = images.sizes[0];
  if (images.sizes[1] != kSide || images.sizes[2] != kSide) {
    throw DataError(image_path,
                    "its images are " + describe_sizes({images.sizes[1], images.sizes[2]}) +
                        " pixels, not " + describe_sizes({kSide, kSide}),
                    kHowToGetTheData);
  }
  if (labels.sizes[0] != count) {
    throw DataError(label_path,
                    "it holds " + to_string(labels.sizes[0]) + " labels, but " +
                        image_path.filename().string() + " holds " + to_string(count) + " images",
                    "Check that the training and test files have not been mixed up.");
  }
  const auto bad = std::find_if(labels.values.begin(), labels.values.end(),
                                [](uint8_t label) { return label >= kClasses; });
  if (bad != labels.values.end()) {
    throw DataError(label_path,
                    "sample " + to_string(bad - labels.values.begin()) + " has label " +
                        to_string(*bad) + ", outside 0 to " + to_string(kClasses - 1),
                    kHowToGetTheData);
  }
  return {accrue::from_blob(images.values.data(), {count, kPixels}, accrue::kUInt8).clone(),
          accrue::from_blob(labels.values.data(), {count}, accrue::kUInt8).to(accrue::kInt64)};
}

}  // namespace

Dataset load_dataset(const fs::path& folder) {
  try {
    if (!fs::exists(folder)) throw DataError(folder, "there is no such folder", kHowToGetTheData);
    if (!fs::is_directory(folder)) {
      throw DataError(folder, "this is a file", "Pass the folder that holds all four files.");
    }
    return {load_split(folder, {"train"}), load_split(folder, {"t10k", "test"})};
  } catch (const fs::filesystem_error& error) {
    throw DataError(error.path1(), "cannot look at it: " + error.code().message(),
                    "Check the path, and that this user may read the folder.");
  }
}

}  // namespace fashion_mnist
