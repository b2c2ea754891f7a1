// The example reads every usual form of the data, and explains each bad one.
#include "examples/fashion_mnist/dataset.h"

#include <gmock/gmock.h>

#include "examples/fashion_mnist/idx.h"
#include "tests/examples/data_folder.h"

namespace fashion_mnist {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

constexpr const char* kReinstall = "apt-get install --reinstall dataset-fashion-mnist";

std::string load_error(const fs::path& folder) {
  try {
    load_dataset(folder);
  } catch (const DataError& error) {
    return error.what();
  }
  return "no error";
}

class ExampleData : public DataFolder {
 protected:
  void expect_loaded() const {
    const Dataset data = load_dataset(folder_);
    ASSERT_EQ(data.train.count(), kTrainCount);
    ASSERT_EQ(data.test.count(), kTestCount);
    EXPECT_EQ(data.train.labels[22].item<int64_t>(), 2);
    EXPECT_EQ(data.train.images[22][2 * 28 - 1].item<int64_t>(), 0);
    EXPECT_EQ(data.train.images[22][2 * 28].item<int64_t>(), 255);
    EXPECT_EQ(data.test.images[9][9 * 28].item<int64_t>(), 255);
  }

  void expect_refused(const char* name, const std::string& bytes, const char* cause,
                      const char* remedy = kReinstall) const {
    write(name, bytes);
    EXPECT_THAT(load_error(folder_), AllOf(HasSubstr(name), HasSubstr(cause), HasSubstr(remedy)));
  }
};

TEST_F(ExampleData, ReadsPlainAndGzippedFilesUnderEveryUsualName) {
  fs::remove(folder_ / kTestImages);
  for (const char* name : {"t10k-images-idx3-ubyte", "t10k-images-idx3-ubyte.gz",
                           "t10k-images.idx3-ubyte", "test-images.idx3-ubyte.gz"}) {
    SCOPED_TRACE(name);
    for (const std::string& bytes : {idx_images(kTestCount), gzip(idx_images(kTestCount))}) {
      write(name, bytes);
      expect_loaded();
    }
    fs::remove(folder_ / name);
  }
}

TEST_F(ExampleData, ReadsFilesOfSeveralChunks) {
  const std::string bytes = idx_images(3000);
  write(kTrainImages, gzip(bytes));
  const IdxArray array = read_idx(folder_ / kTrainImages);
  EXPECT_THAT(array.sizes, testing::ElementsAre(3000, 28, 28));
  EXPECT_TRUE(std::string(array.values.begin(), array.values.end()) == bytes.substr(16));
}

TEST_F(ExampleData, MissingFolderOrFileSaysWhereToGetIt) {
  EXPECT_THAT(load_error(folder_ / "nowhere"),
              AllOf(HasSubstr("nowhere: there is no such folder"), HasSubstr(kReinstall)));
  fs::remove(folder_ / kTestLabels);
  EXPECT_THAT(load_error(folder_),
              AllOf(HasSubstr("there is no t10k-labels-idx1-ubyte"), HasSubstr(kReinstall)));
}

TEST_F(ExampleData, PathThatIsNoFolderIsExplained) {
  EXPECT_THAT(load_error(folder_ / kTrainImages), HasSubstr("Pass the folder"));
  fs::create_symlink("loop", folder_ / "loop");
  EXPECT_THAT(load_error(folder_ / "loop"), HasSubstr("loop: cannot look at it"));
}

TEST_F(ExampleData, UnreadableFileGivesTheSystemsReason) {
  EXPECT_THAT([&] { read_idx(folder_); },
              testing::ThrowsMessage<DataError>(HasSubstr("Is a directory")));
  EXPECT_THAT([&] { read_idx(folder_ / "none"); },
              testing::ThrowsMessage<DataError>(HasSubstr("No such file")));
}

TEST_F(ExampleData, FileCutOffAtAnyByteSaysSo) {
  expect_refused(kTrainLabels, "", "is empty");
  for (const std::string& bytes : {idx_labels(kTrainCount), gzip(idx_labels(kTrainCount))}) {
    for (size_t kept = 1; kept < bytes.size(); ++kept) {
      SCOPED_TRACE(kept);
      expect_refused(kTrainLabels, bytes.substr(0, kept), "cut off");
    }
  }
}

TEST_F(ExampleData, CorruptGzipStreamIsRefused) {
  const std::string good = gzip(idx_images(kTrainCount));
  const size_t first_block = 10;
  const size_t checksum = good.size() - 8;
  for (const size_t at : {first_block, checksum}) {
    std::string bytes = good;
    bytes[at] = static_cast<char>(at == checksum ? ~bytes[at] : 0xff);
    expect_refused(kTrainImages, bytes, "gzip stream is corrupt");
  }
}

TEST_F(ExampleData, OtherFormatsAreRefused) {
  expect_refused(kTrainImages, "<html>404 Not Found</html>", "not an IDX file");
  expect_refused(kTrainImages, gzip("label,pixel1,pixel2"), "not an IDX file");
  expect_refused(kTrainImages, std::string(100, '\0'), "not an IDX file");
  std::string floats = idx_images(kTrainCount);
  floats[2] = 0x0D;
  expect_refused(kTrainImages, floats, "type 13, not unsigned bytes");
}

TEST_F(ExampleData, LyingHeaderIsRefusedWithoutAllocatingWhatItPromises) {
  expect_refused(kTrainImages, idx_header({0xffffffff, 0xffff, 28}) + "abc",
                 "4294967295 x 65535 x 28 bytes but 3 follow");
  expect_refused(kTrainImages, idx_header({0xffffffff, 0xffffffff, 0xffffffff}),
                 "more than any file holds");
  expect_refused(kTrainImages, idx_images(kTrainCount) + "x", "something was appended");
}

TEST_F(ExampleData, SwappedImagesAndLabelsAreRecognised) {
  expect_refused(kTrainLabels, idx_images(kTrainCount), "expected labels", "swapped");
  expect_refused(kTrainImages, idx_labels(kTrainCount), "expected images", "swapped");
}

TEST_F(ExampleData, MismatchedCountsNameBothFiles) {
  expect_refused(kTrainLabels, idx_labels(kTestCount),
                 "10 labels, but train-images-idx3-ubyte holds 23 images", "mixed up");
}

TEST_F(ExampleData, WrongImageSizeOrNoSamplesIsRefused) {
  expect_refused(kTrainImages, idx_header({1, 2, 3}) + "abcdef", "2 x 3 pixels, not 28 x 28");
  expect_refused(kTrainImages, idx_images(0), "holds no images");
}

TEST_F(ExampleData, LabelOutOfRangeNamesTheSample) {
  std::string labels = idx_labels(kTrainCount);
  labels.back() = 10;
  expect_refused(kTrainLabels, labels, "sample 22 has label 10, outside 0 to 9");
}

}  // namespace
}  // namespace fashion_mnist
