#include <accrue/safetensors.h>

#include "tests/io/bytes.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using namespace std::string_literals;
using safetensors::File;
using ::testing::ElementsAre;

class Safetensors : public DeviceTest {
 protected:
  File open(const std::string& header, const std::string& data = {}) const {
    write_file(path, framed(header, data));
    return File(path);
  }
  /// A file of 8 bytes of data, and one tensor.
  File open_w(const std::string& dtype, const std::string& shape,
              const std::string& offsets = "[0,8]") const {
    return open(R"({"w":{"dtype":)" + dtype + R"(,"shape":)" + shape + R"(,"data_offsets":)" +
                    offsets + "}}",
                "12345678");
  }

  Scratch scratch;
  const std::string path = scratch / "a.safetensors";
};

TEST_F(Safetensors, WritesTheBytesThatTheFormatPrescribes) {
  safetensors::save(path, {{"a", constant({7}, kUInt8)}, {"b", constant({1, -2})}}, {{"k", "v"}});
  EXPECT_EQ(
      read_file(path),
      framed(R"({"__metadata__":{"k":"v"},"a":{"dtype":"U8","shape":[1],"data_offsets":[8,9]},)"
             R"("b":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}     )",
             "\0\0\x80\x3F\0\0\0\xC0\7"s));
}

TEST_F(Safetensors, KeepsEveryTypeAndLayout) {
  std::map<std::string, Tensor> tensors = {
      {"scalar", constant(3)},
      {"empty", zeros({2, 0, 3}, options())},
      {"transposed", random_leaf({3, 5}).t()},
      {"expanded", constant({1, 2}).expand({3, 2})},
      {"odd \"name\"\n\0 \u00e9"s, constant({NAN, -0.0, INFINITY})}};
  for (const ScalarType type :
       {kBool, kUInt8, kInt8, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64}) {
    tensors[toString(type)] = constant({1, 0, 3}).to(type);
  }
  safetensors::save(path, tensors);

  const File file(path);
  EXPECT_EQ(file.names().size(), tensors.size());
  for (const auto& [name, tensor] : tensors) {
    EXPECT_EQ(file.dtype(name), tensor.dtype());
    EXPECT_EQ(file.sizes(name), tensor.sizes());
    EXPECT_EQ(bits(file.read(name)), bits(tensor)) << name;
  }
}

TEST_F(Safetensors, KeepsMetadata) {
  safetensors::save(path, {}, {{"b", ""}, {"a", "\"\\\n\u00e9"}});
  const File file(path);
  EXPECT_THAT(file.metadata_keys(), ElementsAre("a", "b"));
  EXPECT_EQ(file.metadata("a"), "\"\\\n\u00e9");
  EXPECT_EQ(file.metadata("b"), "");
  EXPECT_FALSE(file.metadata("c"));
}

TEST_F(Safetensors, RefusesToSaveWhatTheFormatCannotHold) {
  const Tensor one = constant({1});
  EXPECT_ERROR(safetensors::save(path, {{"w", Tensor()}}), "\"w\" is undefined");
  EXPECT_ERROR(safetensors::save(path, {{"__metadata__", one}}), "reserves");
  EXPECT_ERROR(safetensors::save(path, {{"caf\xE9", one}}), "caf", "not UTF-8");
  EXPECT_ERROR(safetensors::save(path, {}, {{"k", "\xFF"}}), "not UTF-8");
  EXPECT_THAT(scratch.names(), ElementsAre());
}

TEST_F(Safetensors, ReadsAroundTypesAndFieldsThatItLacks) {
  const File file = open(R"( {"__metadata__": null,
      "b": {"data_offsets": [4, 5], "more": {"shape": [-1]}, "shape": [], "dtype": "U8"},
      "a": {"dtype": "U32", "shape": [1], "data_offsets": [0, 4]}} )",
                         "1234\5");
  EXPECT_THAT(file.names(), ElementsAre("a", "b"));
  EXPECT_THAT(file.read("b"), Holds(5));
  EXPECT_ERROR(file.read("a"), "\"a\"", "U32");
  EXPECT_ERROR(file.read("c"), "no tensor \"c\"", path);
}

TEST_F(Safetensors, ReadsSignedIntegers) {
  const File file = open(R"({"a":{"dtype":"I32","shape":[2],"data_offsets":[0,8]},)"
                         R"("b":{"dtype":"I8","shape":[2],"data_offsets":[8,10]}})",
                         "\7\0\0\0\xFF\xFF\xFF\xFF\xFD\4"s);
  EXPECT_EQ(file.dtype("a"), kInt32);
  EXPECT_EQ(file.dtype("b"), kInt8);
  EXPECT_THAT(file.read("a"), Holds({7, -1}));
  EXPECT_THAT(file.read("b"), Holds({-3, 4}));
}

TEST_F(Safetensors, NamesTheTensorThatAHeaderLiesAbout) {
  const std::string f32 = "\"F32\"";
  EXPECT_ERROR(open_w(f32, "[3]"), "\"w\" is float32 [3], but has 8 bytes");
  EXPECT_ERROR(open_w(f32, "[4611686018427387906]"), "\"w\"", "but has 8 bytes");
  EXPECT_ERROR(open_w(f32, "[1000000000000]", "[0,4000000000000]"), "cut off", "\"w\"");
  EXPECT_ERROR(open_w(f32, "[1]", "[4,8]"), "\"w\"", "[4, 8]");
  EXPECT_ERROR(open_w(f32, "[1]", "[0,4]"), "4 bytes at its end");
  EXPECT_ERROR(open_w(f32, "[2]", "[8]"), "\"w\" has no pair of data_offsets");
  for (const char* shape : {"[-2]", "[2.0]", "[\"2\"]", "[[2]]", "2", "[18446744073709551615]"}) {
    EXPECT_ERROR(open_w(f32, shape), "\"shape\" of tensor \"w\"");
  }
  EXPECT_ERROR(open_w("4", "[2]"), "\"dtype\" of tensor \"w\"");
  EXPECT_ERROR(open_w("\"BOOL\"", "[8]").read("w"), "\"w\"", "0 and 1");

  const std::string entry = R"({"dtype":"U8","shape":[1],"data_offsets":[0,1]})";
  EXPECT_ERROR(open("{\"a\":" + entry + ",\"a\":" + entry + "}", "1"), "\"a\" is listed twice");
  EXPECT_ERROR(open("{\"a\":" + entry + ",\"b\":" + entry + "}", "1"), "must run on from 1");
}

TEST_F(Safetensors, RefusesAFileCutOffAtAnyByte) {
  safetensors::save(path, {{"w", constant({1, 2})}});
  const std::string whole = read_file(path);
  for (std::size_t length = 0; length < whole.size(); ++length) {
    write_file(path, whole.substr(0, length));
    EXPECT_ERROR(File{path}, path, "cut off");
  }
}

TEST_F(Safetensors, RefusesHeadersThatAreNotJsonOrTooDeepOrTooLong) {
  EXPECT_ERROR(open("{\"a\""), "not JSON");
  EXPECT_ERROR(open(""), "not JSON");
  EXPECT_ERROR(open("[]"), "the header has a list in place of an object");
  EXPECT_ERROR(open(R"({"__metadata__":{"k":1}})"), "\"k\" of the metadata");
  EXPECT_ERROR(open(R"({"w":{"more":)" + std::string(1'000'000, '[')), "\"w\"", "nested");
  write_file(path, std::string(64, '\xFF'));
  EXPECT_ERROR(File{path}, "18446744073709551615 bytes");
}

TEST_F(Safetensors, SaysWhatItWasGivenInPlaceOfAFile) {
  EXPECT_ERROR(File{path}, path, "No such file");
  EXPECT_ERROR(File{scratch / ""}, "not a regular file");
  write_file(path, "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_ERROR(File{path}, "Git LFS");
  write_file(path, "PK\3\4\0\0\10\10\0\0"s);
  EXPECT_ERROR(File{path}, "torch.save");
  for (const char* start : {"{", "\xEF\xBB\xBF{\r\n", "\n{"}) {
    write_file(path, start + R"(  "weight_map": {}})"s);
    EXPECT_ERROR(File{path}, path, "index of a sharded model", "load_weights");
    EXPECT_ERROR(load_checkpoint(path, {}), "index of a sharded model");
  }
}

TEST_F(Safetensors, AnOpenFileOutlastsASaveButNotATruncation) {
  safetensors::save(path, {{"w", constant({1})}});
  const File old(path);
  safetensors::save(path, {{"w", constant({2})}});
  EXPECT_THAT(old.read("w"), Holds({1}));

  const File shrinking(path);
  std::filesystem::resize_file(path, 10);
  EXPECT_ERROR(shrinking.read("w"), "when opened");
}

}  // namespace
}  // namespace accrue::test
