#include <accrue/safetensors.h>

#include "tests/io/bytes.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// Before a load, every element is 9.
struct Published : nn::Module {
  explicit Published(TensorOptions options)
      : a(register_parameter("a", full({2}, 9, options))),
        b(register_module("inner", std::make_shared<nn::Module>())
              ->register_parameter("b", full({1, 2}, 9, options))),
        steps(register_buffer("steps", full({}, 9, options.dtype(kUInt8)))) {}

  Tensor a, b, steps;
};

class LoadWeights : public DeviceTest {
 protected:
  void save(const std::string& name = "model.safetensors") const {
    safetensors::save(scratch / name, tensors);
  }
  /// The first shard holds "a", which is also the first to be loaded, and the second all the rest.
  void save_shards() const {
    std::map<std::string, Tensor> rest = tensors;
    rest.erase("a");
    safetensors::save(scratch / "model-00001-of-00002.safetensors", {{"a", tensors.at("a")}});
    safetensors::save(second_shard, rest);
    write_index("\"model-00002-of-00002.safetensors\"");
  }
  void write_index(const std::string& shard_of_steps) const {
    write_file(index, R"({
  "metadata": {"total_size": 17},
  "weight_map": {
    "a": "model-00001-of-00002.safetensors",
    "inner.b": "model-00002-of-00002.safetensors",
    "steps": )" + shard_of_steps +
                          "\n  }\n}\n");
  }

  void expect_loads(const std::string& path, ScalarType type = kFloat32) const {
    Published fresh(options(type));
    const LoadReport report = load_weights(path, fresh);
    EXPECT_THAT(report.missing, IsEmpty());
    EXPECT_THAT(report.unused, IsEmpty());
    EXPECT_THAT(fresh.a, Holds({1, -2}));
    EXPECT_THAT(fresh.b, Holds({{0.5, 4}}));
    EXPECT_THAT(fresh.steps, Holds(7));
    EXPECT_EQ(fresh.a.dtype(), type);
    EXPECT_EQ(fresh.a.device(), device());
  }
  /// Loading the folder fails with these words, and writes nothing.
  void expect_refused(std::initializer_list<std::string_view> words, bool strict = false) {
    EXPECT_TRUE(fails_with([&] { load_weights(folder, model, {.strict = strict}); }, words));
    for (const Tensor& each : {model.a, model.b, model.steps}) EXPECT_THAT(each, IsAll(9));
  }

  Scratch scratch;
  const std::string folder = scratch / "";
  const std::string index = scratch / "model.safetensors.index.json";
  const std::string second_shard = scratch / "model-00002-of-00002.safetensors";
  std::map<std::string, Tensor> tensors = {{"a", tensor({1.0, -2.0})},
                                           {"inner.b", tensor({{0.5, 4.0}})},
                                           {"steps", full({}, 7, kInt64)}};
  Published model{options()};
};

TEST_F(LoadWeights, ReadsAFileOrItsFolder) {
  save("adapter_model.safetensors");
  write_file(scratch / "._adapter_model.safetensors", "left by macOS");
  expect_loads(scratch / "adapter_model.safetensors");
  expect_loads(folder);
  load_weights(fs::path(folder), model);
  EXPECT_THAT(model.a, Holds({1, -2}));
  EXPECT_TRUE(model.a.requires_grad() && model.a.is_leaf());
}

TEST_F(LoadWeights, ReadsAnIndexOrItsFolder) {
  save_shards();
  expect_loads(index);
  expect_loads(folder);
  fs::rename(index, scratch / "other.safetensors.index.json");
  expect_loads(folder);
}

TEST_F(LoadWeights, FollowsTheLinksOfAHuggingFaceCache) {
  save_shards();
  const std::vector<std::string> names = scratch.names();
  const fs::path snapshot = scratch / "snapshots/main";
  fs::create_directories(snapshot);
  fs::create_directory(scratch / "blobs");
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string blob = "blobs/" + std::to_string(i);
    fs::rename(scratch / names[i], scratch / blob);
    fs::create_symlink("../../" + blob, snapshot / names[i]);
  }
  expect_loads(snapshot);
  expect_refused({"one of the folders in its snapshots"});
  fs::remove(fs::canonical(snapshot / "model-00002-of-00002.safetensors"));
  EXPECT_ERROR(load_weights(snapshot, model), "\"model-00002-of-00002.safetensors\" is missing");
}

TEST_F(LoadWeights, ReadsAnIndexAsWindowsSavesIt) {
  save_shards();
  std::string text = "\xEF\xBB\xBF";
  for (const char each : read_file(index)) text += each == '\n' ? "\r\n" : std::string(1, each);
  write_file(index, text);
  expect_loads(folder);
}

TEST_F(LoadWeights, ConvertsBetweenAllFloatingTypes) {
  for (const ScalarType stored : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    for (const char* name : {"a", "inner.b"}) tensors[name] = tensors[name].to(stored);
    save();
    for (const ScalarType type : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
      expect_loads(folder, type);
    }
  }
}

TEST_F(LoadWeights, RoundsToNearestEven) {
  tensors["a"] = tensor({1 + 0x1p-8, 1 + 0x3p-8});
  save();
  Published narrow(options(kBFloat16));
  load_weights(folder, narrow);
  EXPECT_THAT(narrow.a, Holds({1, 1 + 0x1p-6}));
}

TEST_F(LoadWeights, FindsATiedWeightUnderEitherNameOrBoth) {
  for (const bool one_handle : {true, false}) {
    for (const std::vector<std::string>& names :
         {std::vector<std::string>{"embedding"}, {"head"}, {"embedding", "head"}}) {
      nn::Module tied;
      const Tensor weight = tied.register_parameter("embedding", zeros({2}, options()));
      tied.register_parameter("head", one_handle ? weight : weight.detach());
      tensors.clear();
      for (const std::string& name : names) tensors[name] = tensor({3.0, 5.0});
      save();
      EXPECT_THAT(load_weights(folder, tied).missing, IsEmpty());
      EXPECT_THAT(weight, Holds({3, 5}));
    }
  }
}

TEST_F(LoadWeights, DoesNotTieTwoViewsThatOnlyStartTogether) {
  save();
  model.register_buffer("first", model.a.detach().narrow(0, 0, 1));
  expect_refused({"The file lacks \"first\""}, true);
}

TEST_F(LoadWeights, RefusesATieWhoseValuesDiffer) {
  model.register_buffer("tied", model.b);
  tensors["tied"] = tensor({{0.5, 3.0}});
  save();
  expect_refused({"model.safetensors", "\"inner.b\" and \"tied\" differ", "without that tie"});
}

TEST_F(LoadWeights, LoadsABaseModelIntoOneWithAdaptersOnlyIfNotStrict) {
  const Tensor adapter = model.register_parameter("lora_A", ones({2}, options()));
  save();
  expect_refused({"model.safetensors", "The file lacks \"lora_A\".", ".strict = false"}, true);

  for (const char* name : {"z", "y", "x", "w", "v", "u"}) tensors[name] = ones({1});
  save();
  expect_refused({R"(The model lacks "u", "v", "w", "x" and 2 more.)"}, true);

  const LoadReport report = load_weights(folder, model, {.strict = false});
  EXPECT_THAT(report.missing, ElementsAre("lora_A"));
  EXPECT_THAT(report.unused, ElementsAre("u", "v", "w", "x", "y", "z"));
  EXPECT_THAT(model.a, Holds({1, -2}));
  EXPECT_THAT(adapter, IsAll(1));
}

TEST_F(LoadWeights, TakesTheModelFromACheckpoint) {
  save();
  load_weights(folder, model);
  optim::Adam optimizer({model.a, leaf({1})}, 0.1);
  save_checkpoint(scratch / "run", {&model, &optimizer});
  expect_loads(scratch / "run", kBFloat16);
}

TEST_F(LoadWeights, SpoilsAGraphThatSavedTheOldValues) {
  save();
  const Tensor loss = (model.a * model.a).sum();
  load_weights(folder, model);
  EXPECT_ERROR(loss.backward(), "version");
}

TEST_F(LoadWeights, FillsLargeTensorsOfAnyLayout) {
  // Rows that are longer than a piece, and pieces of many rows with a short one at the end.
  for (const std::vector<std::int64_t>& sizes :
       {std::vector<std::int64_t>{2, 300'001}, {1001, 601}, {0, 3}}) {
    const Tensor values = arange(sizes[0] * sizes[1]).view(sizes).to(kFloat32);
    tensors = {{"rows", values}, {"columns", values}};
    save();
    nn::Module large;
    large.register_parameter("rows", zeros(sizes, options()));
    large.register_buffer("columns", zeros({sizes[1], sizes[0]}, options(kFloat64)).t());
    load_weights(folder, large);
    EXPECT_TRUE(equal(large.parameters()[0].cpu(), values));
    EXPECT_TRUE(equal(large.buffers()[0].cpu(), values));
  }
}

TEST_F(LoadWeights, HoldsOnlyAPieceOfATensorAtATime) {
  constexpr std::int64_t kMiB = 1 << 20;
  const Tensor ones_of_16_mib = ones({1}).expand({4 * kMiB});
  tensors = {{"embedding", ones_of_16_mib}, {"head", ones_of_16_mib}};
  save();
  nn::Module large;
  const Tensor weight = large.register_parameter("embedding", zeros({4 * kMiB}, options(kHalf)));
  large.register_parameter("head", weight);
  for (const Device each : {Device(kCPU), device()}) reset_peak_memory(each);
  load_weights(folder, large);
  for (const Device each : {Device(kCPU), device()}) {
    EXPECT_LT(memory_stats(each).peak - memory_stats(each).in_use, 4 * kMiB) << each;
  }
  EXPECT_TRUE((weight == 1).all().item<bool>());
}

TEST_F(LoadWeights, RefusesAMissingOrTruncatedShard) {
  save_shards();
  fs::resize_file(second_shard, fs::file_size(second_shard) - 1);
  expect_refused({second_shard, "cut off", "download it again"});
  fs::remove(second_shard);
  expect_refused({index, "\"model-00002-of-00002.safetensors\" is missing", "Download"});
}

TEST_F(LoadWeights, RefusesAnIndexThatIsWrongAboutAShard) {
  save_shards();
  write_index("\"model-00001-of-00002.safetensors\"");
  expect_refused({index, "\"steps\"", "model-00001-of-00002", "no such tensor", "same revision"});
  write_index("2");
  expect_refused({index, "\"steps\" is a JSON number"});
  for (const std::string& outside : {second_shard, std::string("a/../../b"), std::string()}) {
    write_index('"' + outside + '"');
    expect_refused({index, outside, "not a file within the index's folder"});
  }
}

TEST_F(LoadWeights, SaysWhereAnIndexIsNotJson) {
  save_shards();
  write_index("oops");
  expect_refused({index, "not JSON", "line 6, column 14"});
  for (const char* other : {R"({"model_type": "llama"})", "[]", R"({"weight_map": []})"}) {
    write_file(index, other);
    expect_refused({index, "\"weight_map\"", "not the index"});
  }
}

TEST_F(LoadWeights, RefusesAnotherShapeEvenIfNotStrict) {
  tensors["inner.b"] = ones({2, 1});
  save_shards();
  expect_refused({second_shard, "\"inner.b\" has shape [2, 1] in the file, but [1, 2]", "Build"});
}

TEST_F(LoadWeights, RefusesToConvertBetweenIntegersAndReals) {
  tensors["steps"] = full({}, 7.0);
  save();
  expect_refused({"\"steps\" is float32 in the file, but uint8", "floating type"});
  tensors["inner.b"] = ones({1, 2}, kUInt8);
  save();
  expect_refused({"\"inner.b\" is uint8 in the file, but float32", "quantized"});
}

TEST_F(LoadWeights, RefusesAnIntegerThatDoesNotFit) {
  tensors["steps"] = full({}, 256, kInt64);
  save();
  expect_refused({"\"steps\" holds values that do not fit uint8", "int64"});
  tensors["steps"] = full({}, -1, kInt8);
  save();
  expect_refused({"\"steps\" holds values that do not fit uint8", "type, int8"});
}

TEST_F(LoadWeights, ReadsInt32AndInt8AsTheyAreOrWidened) {
  tensors = {{"a", tensor({7, -1}, kInt32)}, {"b", tensor({-3, 4}, kInt8)}};
  save();
  for (const auto& [wide, narrow] : {std::pair(kInt32, kInt8), {kInt64, kInt64}}) {
    nn::Module buffers;
    const Tensor a = buffers.register_buffer("a", zeros({2}, options(wide)));
    const Tensor b = buffers.register_buffer("b", zeros({2}, options(narrow)));
    load_weights(folder, buffers);
    EXPECT_THAT(a, Holds({7, -1}));
    EXPECT_THAT(b, Holds({-3, 4}));
  }
}

TEST_F(LoadWeights, RefusesAnUnsupportedTypeOnlyIfTheModelNeedsIt) {
  save_shards();
  write_file(second_shard,
             framed(R"({"inner.b":{"dtype":"F8_E4M3","shape":[1,2],"data_offsets":[0,2]},)"
                    R"("steps":{"dtype":"U8","shape":[],"data_offsets":[2,3]}})",
                    "123"));
  expect_refused({second_shard, "\"inner.b\" has dtype \"F8_E4M3\"", "Use weights of"});
  nn::Module other;
  EXPECT_THAT(load_weights(folder, other, {.strict = false}).unused,
              ElementsAre("a", "inner.b", "steps"));
}

TEST_F(LoadWeights, RefusesATensorWhoseElementsShareAnAddress) {
  model.register_buffer("wide", zeros({1}, options()).expand({3}));
  tensors["wide"] = ones({3});
  save();
  expect_refused({"\"wide\" share an address"});
}

TEST_F(LoadWeights, SaysWhatAFolderLacks) {
  EXPECT_ERROR(load_weights(scratch / "typo", model), scratch / "typo", "no such file or folder");
  EXPECT_ERROR(load_weights("", model), "the path is empty");
  expect_refused({folder, "has no *.safetensors"});
  write_file(scratch / "pytorch_model.bin", "PK\3\4 and so on");
  expect_refused({folder, "\"pytorch_model.bin\"", "convert it"});
  EXPECT_ERROR(load_weights(scratch / "pytorch_model.bin", model), "torch.save", "Convert it");
  save("one.safetensors");
  save("two.safetensors");
  expect_refused({R"(both "one.safetensors" and "two.safetensors")"});
  save_shards();
  fs::remove(index);
  expect_refused({"model-00001-of-00002", "but no index"});
}

}  // namespace
}  // namespace accrue::test
