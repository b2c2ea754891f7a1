// Datasets, and the transforms that are mapped over them.
#include "tests/data/support.h"
#include "tests/io/bytes.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using data::Example, data::TensorExample;
using data::datasets::MNIST, data::datasets::TensorDataset;
using namespace data::transforms;

TEST(Transforms, ApplyInTheOrderInWhichTheyWereMapped) {
  auto mapped = numbers(9)
                    .map(Lambda<std::size_t, int>([](std::size_t i) { return int(i) + 1; }))
                    .map(BatchLambda<std::vector<int>>([](std::vector<int> batch) {
                      batch.push_back(10);
                      return batch;
                    }))
                    .map(Collate<int>([](const std::vector<int>& batch) {
                      return std::accumulate(batch.begin(), batch.end(), 1, std::multiplies());
                    }));
  EXPECT_EQ(mapped.get_batch({1, 2}), 2 * 3 * 10);
  EXPECT_EQ(mapped.size(), 9);
}

TEST(Transforms, NormalizeEachChannelAndStackTheSamples) {
  FunctionDataset<Example<>> images(4, [](std::size_t i) {
    return Example<>(full({2, 1, 2}, double(i)), tensor(10 * std::int64_t(i)));
  });
  auto mapped = images.map(TensorLambda<>([](const Tensor& x) { return x * 2; }))
                    .map(Normalize<>({1, 2}, {2, 4}))
                    .map(Stack<>());
  const Example<> batch = mapped.get_batch({3, 0});
  EXPECT_THAT(batch.data, Holds({{{{2.5, 2.5}}, {{1.0, 1.0}}}, {{{-0.5, -0.5}}, {{-0.5, -0.5}}}}));
  EXPECT_THAT(batch.target, Holds({30, 0}));
  EXPECT_THAT(images.get(1).data, IsAll(1));  // It was copied, not moved.
  EXPECT_THAT(Normalize<>(0.5, 0.25)(ones({3, 2, 2})), IsAll(2));
}

TEST(Transforms, StackNamesTheSampleWhoseSizeDiffers) {
  EXPECT_ERROR(Stack<TensorExample>().apply_batch({ones({2}), ones({3})}), "tensor 1 is [3]");
}

TEST(TensorDataset, GivesSlicesAndRefusesOneThatIsNotThere) {
  TensorDataset rows(tensor({{1, 2}, {3, 4}, {5, 6}}));
  EXPECT_EQ(rows.size(), 3);
  EXPECT_THAT(rows.map(Stack<TensorExample>()).get_batch({2, 0}).data, Holds({{5, 6}, {1, 2}}));
  EXPECT_THAT(TensorDataset(std::vector{zeros({2}), ones({2})}).get(1).data, IsAll(1));
  EXPECT_ERROR(rows.get(3), "TensorDataset", "no sample 3 among 3");
  EXPECT_ERROR(rows.get(SIZE_MAX), "no sample");
}

class Mnist : public ::testing::Test {
 protected:
  /// Element i is i % `period`.
  static std::string idx(std::initializer_list<int> header, int bytes, int period) {
    std::string file;
    for (const int word : header) {
      for (const int shift : {24, 16, 8, 0}) file += static_cast<char>(word >> shift);
    }
    std::string values;
    for (int i = 0; i < period; ++i) values += static_cast<char>(i);
    while (std::ssize(values) < bytes) values += values;
    return file + values.substr(0, bytes);
  }

  MNIST read() const { return MNIST(folder_ / "", MNIST::Mode::kTest); }

  const Scratch folder_;
  const std::string images_ = folder_ / "t10k-images-idx3-ubyte";
  const std::string labels_ = folder_ / "t10k-labels-idx1-ubyte";
};

TEST_F(Mnist, ReadsPixelsAsFractionsAndLabelsAsIntegers) {
  write_file(images_, idx({2051, 10000, 28, 28}, 10000 * 784, 256));
  write_file(labels_, idx({2049, 10000}, 10000, 10));
  MNIST set = read();
  EXPECT_FALSE(set.is_train());
  EXPECT_EQ(set.size(), 10000);
  const Example<> last = set.get(9999);
  EXPECT_EQ(last.data.sizes(), IntArrayRef({1, 28, 28}));
  EXPECT_FLOAT_EQ(last.data[0][1][2].item<float>(), (9999 * 784 + 30) % 256 / 255.0F);
  EXPECT_EQ(set.images().max().item<float>(), 1);
  EXPECT_EQ(last.target.scalar_type(), kInt64);
  EXPECT_THAT(last.target, Holds(9));
  EXPECT_ERROR(set.get(10000), "MNIST", "no sample 10000");
}

TEST_F(Mnist, NamesTheFileAndWhatIsWrongWithIt) {
  EXPECT_ERROR(MNIST(folder_ / "none"), "none/train-images-idx3-ubyte", "No such file");
  write_file(images_, "");
  EXPECT_ERROR(read(), images_, "0 bytes");
  write_file(images_, idx({0x1F8B0808}, 100, 1));
  EXPECT_ERROR(read(), images_, "gunzip");
  write_file(images_, idx({2049, 10000}, 100, 1));
  EXPECT_ERROR(read(), "magic number is 2049", "2051");
  write_file(images_, idx({2051, -1, 28, 32}, 100, 1));
  EXPECT_ERROR(read(), "[4294967295, 28, 32]", "[10000, 28, 28]");
  write_file(images_, idx({2051, 10000, 28, 28}, 100, 1));
  EXPECT_ERROR(read(), "cut short", "116 of 7840016");
  write_file(images_, idx({2051, 10000, 28, 28}, 10000 * 784, 1));
  write_file(labels_, idx({2049, 10000}, 9999, 1));
  EXPECT_ERROR(read(), labels_, "cut short");
}

}  // namespace
}  // namespace accrue::test
