// save and load of tensors and modules, and the archives.
#include <accrue/serialize.h>

#include <cmath>

#include "tests/io/bytes.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using serialize::InputArchive;
using serialize::OutputArchive;

class Serialize : public DeviceTest {
 protected:
  /// A parameter "w" and an int64 buffer "count", and below them "head.weight" and "head.bias".
  static std::shared_ptr<nn::Module> make_net(double value, std::int64_t outputs = 1) {
    auto net = std::make_shared<nn::Module>();
    net->register_parameter("w", zeros({2}));
    net->register_parameter("absent", Tensor(), false);
    net->register_buffer("count", full({}, value, kInt64));
    net->register_module("act", nn::ReLU());
    net->register_module("head", nn::Linear(2, outputs));
    net->to(device());
    for (const Tensor& each : net->parameters()) each.detach().fill_(value);
    return net;
  }

  static void expect_all(const nn::Module& module, double value) {
    for (const Tensor& each : module.parameters()) EXPECT_THAT(each, IsAll(value));
    for (const Tensor& each : module.buffers()) EXPECT_THAT(each, IsAll(value));
  }

  Scratch scratch_;
  std::string path_ = scratch_ / "file.pt";
};

TEST_F(Serialize, AModulesFileIsNoListOfTensors) {
  save(make_net(1), path_);
  std::vector<Tensor> list;
  EXPECT_ERROR(load(list, path_), "no tensor under \"0\"");
}

TEST_F(Serialize, ALeafOfAnotherShapeLosesItsGradient) {
  save(constant({1, 2, 3}), path_);
  Tensor x = leaf({1, 2});
  x.sum().backward();
  load(x, path_);
  x.sum().backward();
  EXPECT_THAT(x.grad(), Holds({1, 1, 1}));
}

TEST_F(Serialize, TensorsKeepTheirBitsDeviceAndRequiresGrad) {
  const Tensor grid = randn({3, 4}, options());
  const Tensor sparse = sparse_coo_tensor(indices({{2, 0, 2}}), grid, {5, 4});
  const std::vector<Tensor> saved = {grid.t(),
                                     grid.slice(1, 1, 4, 2),
                                     grid[0].expand({2, 4}),
                                     grid.to(kBFloat16),
                                     grid > 0,
                                     grid.slice(0, 0, 0),
                                     constant(NAN),
                                     leaf({1}) * 2,
                                     sparse,
                                     sparse.coalesce(),
                                     Tensor()};
  save(saved, path_);
  std::vector<Tensor> loaded;
  load(loaded, std::filesystem::path(path_));
  ASSERT_EQ(loaded.size(), saved.size());
  for (std::size_t i = 0; i < saved.size(); ++i) {
    EXPECT_EQ(bits(loaded[i]), bits(saved[i])) << i;
    if (!saved[i].defined()) continue;
    EXPECT_EQ(loaded[i].device(), saved[i].device());
    EXPECT_EQ(loaded[i].requires_grad(), saved[i].requires_grad());
    EXPECT_TRUE(loaded[i].is_leaf());
  }
  EXPECT_THAT(scratch_.names(), ::testing::ElementsAre("file.pt"));
}

TEST_F(Serialize, ALeafTakesTheSavedShapeAndTheGivenDeviceBehindItsHandles) {
  save(constant({1, 2}), path_);
  Tensor target = leaf(0);
  const Tensor handle = target;
  load(target, path_, kCPU);
  EXPECT_THAT(handle, Holds({1, 2}));
  EXPECT_TRUE(handle.is_cpu());
  EXPECT_TRUE(handle.requires_grad());
  Tensor wide = constant({7}, kFloat64);
  EXPECT_ERROR(load(wide, path_), path_, "float32", "float64");
  EXPECT_THAT(wide, Holds({7}));
}

TEST_F(Serialize, AMissingDeviceIsNamedUnlessAnotherIsGiven) {
  safetensors::save(path_, {{"0", ones({1})}},
                    {{"accrue/archive/version", "1"},
                     {"accrue/archive/entries/0", "tensor 0"},
                     {"accrue/archive/device/0", "cuda:99"}});
  Tensor x;
  EXPECT_ERROR(load(x, path_), path_, "cuda:99", "Pass load a device");
  load(x, path_, device());
  EXPECT_EQ(x.device(), constant(0).device());
}

TEST_F(Serialize, PathsStreamsBuffersAndFunctionsHoldTheSameBytes) {
  const Tensor x = constant({1, 2});
  save(x, path_);
  std::stringstream stream;
  save(x, stream);
  std::string bytes;
  save(x, [&](const void* data, std::size_t size) {
    bytes.append(static_cast<const char*>(data), size);
    return size;
  });
  EXPECT_EQ(bytes, read_file(path_));
  EXPECT_EQ(bytes, stream.str());

  const auto reader = [&](std::uint64_t at, void* data, std::size_t size) {
    return bytes.copy(static_cast<char*>(data), size, at);
  };
  std::vector<Tensor> loaded;
  load(loaded, stream);
  load(loaded, bytes.data(), bytes.size());
  load(loaded, reader, [&] { return bytes.size(); });
  EXPECT_THAT(loaded, ::testing::ElementsAre(Holds({1, 2}), Holds({1, 2}), Holds({1, 2})));

  std::fstream closed;
  EXPECT_ERROR(save(x, closed), "save", "stream failed");
  EXPECT_ERROR(load(loaded, closed), "load", "stream");
  EXPECT_ERROR(save(x, [](const void*, std::size_t) { return std::size_t{3}; }), "took 3 of 8");
  EXPECT_ERROR(load(loaded, bytes.data(), bytes.size() - 1), "cut off");
  const std::size_t whole = bytes.size();
  bytes.pop_back();
  EXPECT_ERROR(load(loaded, reader, [&] { return whole; }), "gave 7 of 8");
}

TEST_F(Serialize, ArchivesNestAndListTheirKeysInOrder) {
  OutputArchive out;
  OutputArchive inner;
  out.write("z", constant(1), true);
  out.write("inner", inner);
  out("a.b", std::vector<std::int64_t>());
  inner.write("loss", -INFINITY);
  inner.write("list", std::vector{constant(2), Tensor()});
  out.save_to(path_);

  InputArchive in;
  InputArchive nested;
  detail::SavedValue value;
  Tensor x;
  EXPECT_ERROR(in.read("z", x), "before load_from");
  in.load_from(path_);
  EXPECT_THAT(in.keys(), ::testing::ElementsAre("z", "inner", "a.b"));
  in("a.b", value);
  EXPECT_TRUE(value.toIntVector().empty());
  in.read("inner", nested);
  EXPECT_THAT(nested.keys(), ::testing::ElementsAre("loss", "list"));
  nested.read("loss", value);
  EXPECT_EQ(value.toDouble(), -INFINITY);
  nested.read("list", value);
  EXPECT_THAT(value.toTensorVector().at(0), Holds(2));
  EXPECT_FALSE(nested.try_read("loss", x));
  EXPECT_FALSE(in.try_read("z", nested));
  EXPECT_FALSE(in.try_read("inner", value));
  EXPECT_ERROR(nested.read("lost", x), path_, "\"inner.lost\"", "\"inner.loss\"");
}

TEST_F(Serialize, AnArchiveThatCannotBeStoredLeavesTheOldFile) {
  write_file(path_, "old");
  const auto save_with = [&](const char* key, const detail::SavedValue& value) {
    OutputArchive out;
    OutputArchive inner;
    inner.write("x", 1);
    out.write("inner", inner);
    EXPECT_ERROR(inner.write("outer", out), "hold itself");
    out.write(key, value);
    out.save_to(path_);
  };
  EXPECT_ERROR(save_with("inner", 2), "\"inner\"", "both");
  EXPECT_ERROR(save_with("inner.x", 2), "\"inner.x\"", "two entries");
  EXPECT_ERROR(save_with("accrue/version", 2), "reserved");
  EXPECT_ERROR(save_with("text", "\xFF"), "UTF-8");
  EXPECT_ERROR(save(std::shared_ptr<nn::Module>(), path_), "null");
  EXPECT_EQ(read_file(path_), "old");
}

TEST_F(Serialize, AModuleLoadsIntoTheMemoryThatItsOptimizerHolds) {
  save(make_net(3), path_);
  const auto net = make_net(1);
  const Tensor w = net->parameters()[0];
  const Tensor view = w.detach()[1];
  optim::SGD sgd(net->parameters(), 1);
  load(net, path_);
  expect_all(*net, 3);
  w.sum().backward();
  sgd.step();
  EXPECT_THAT(view, IsAll(2));
}

TEST_F(Serialize, AModulesFileIsAStateDictAndAStateDictIsAModulesFile) {
  save(make_net(3), path_);
  const safetensors::File file(path_);
  EXPECT_THAT(file.names(), ::testing::ElementsAre("count", "head.bias", "head.weight", "w"));
  const auto net = make_net(1);
  load_weights(path_, *net);
  expect_all(*net, 3);

  std::map<std::string, Tensor> plain = {{"extra", ones({})}};
  for (const std::string_view name : file.names()) plain.emplace(name, file.read(name) + 1);
  safetensors::save(path_, plain);
  load(net, path_);
  expect_all(*net, 4);
  EXPECT_EQ(net->parameters()[0].device(), constant(0).device());

  const auto other = make_net(5);
  optim::SGD sgd(other->parameters(), 1);
  save_checkpoint(path_, {other.get(), &sgd});
  load(net, path_);
  expect_all(*net, 5);
}

TEST_F(Serialize, AModuleAndItsGradientsMoveToTheSavedOrTheGivenDevice) {
  nn::Linear layer(1, 1);
  layer->to(device());
  save(layer, path_);
  nn::Linear other(1, 1);
  other->weight.sum().backward();
  load(other, path_);
  EXPECT_EQ(other->weight.grad().device(), layer->weight.device());
  EXPECT_THAT(other(constant({2})), IsCloseTo(layer(constant({2}))));
  load(other, path_, kCPU);
  EXPECT_TRUE(other->bias.is_cpu());
  if (device().is_cpu()) return;
  other->bias.set_grad_buffer(zeros({1}));
  EXPECT_ERROR(load(other, path_), "\"bias\"", "gradient buffer");
  EXPECT_TRUE(other->weight.is_cpu());
}

TEST_F(Serialize, AModuleThatDoesNotFitIsLeftAsItWas) {
  const auto net = std::make_shared<nn::Module>();
  net->register_parameter("own", constant({1}));
  net->register_module("first", make_net(1));
  net->register_module("last", make_net(1));
  const auto expect_refused = [&](const std::shared_ptr<nn::Module>& last,
                                  std::initializer_list<std::string_view> pieces) {
    const auto saved = std::make_shared<nn::Module>();
    saved->register_parameter("own", constant({2}));
    saved->register_module("first", make_net(2));
    saved->register_module("last", last);
    save(saved, path_);
    const std::int64_t version = net->parameters()[1]._version();
    EXPECT_TRUE(fails_with([&] { load(net, path_); }, pieces));
    EXPECT_EQ(net->parameters()[1]._version(), version);
    expect_all(*net, 1);
  };
  expect_refused(make_net(2, 3), {path_, "\"last.head.weight\"", "[3, 2]", "[1, 2]"});
  expect_refused(std::make_shared<nn::Module>(), {"no tensor", "\"last.w\""});
  const auto wide = make_net(2);
  wide->children()[1]->to(kFloat64);
  expect_refused(wide, {"\"last.head.weight\"", "float64", "load_weights"});
}

TEST_F(Serialize, TiedWeightsAreStoredOnceAndLoadUnderAnyName) {
  const auto make = [](double value, bool tied) {
    auto net = make_net(value);
    const Tensor weight = net->named_parameters()["head.weight"];
    net->register_parameter("same", tied ? weight : weight.detach().clone());
    net->register_parameter("shared", tied ? weight.detach() : weight.detach().clone());
    return net;
  };
  save(make(3, true), path_);
  EXPECT_THAT(safetensors::File(path_).names(),
              ::testing::ElementsAre("count", "head.bias", "same", "w"));
  for (const bool tied : {true, false}) {
    const auto net = make(1, tied);
    load(net, path_);
    expect_all(*net, 3);
    EXPECT_EQ(net->parameters()[1].is_alias_of(net->parameters()[2]), tied);
  }

  const auto net = make(1, true);
  save(make_net(4), path_);
  load(net, path_);
  expect_all(*net, 4);
  const auto untied = make(5, false);
  save(untied, path_);
  load(net, path_);
  untied->parameters()[2].detach().fill_(6);
  save(untied, path_);
  EXPECT_ERROR(load(net, path_), "\"same\"", "\"shared\"", "ties them");
  expect_all(*net, 5);
}

TEST_F(Serialize, EmptyBroadcastAndSparseBuffersTakeTheSavedOnes) {
  const auto make = [](const Tensor& grown, const Tensor& broadcast, double value) {
    auto module = std::make_shared<nn::Module>();
    module->register_buffer("grown", grown);
    module->register_buffer("broadcast", broadcast);
    module->register_buffer("sparse", sparse_coo_tensor(indices({{1}}), constant({value}), {2}));
    return module;
  };
  save(make(constant({1, 2}), constant({3, 4}), 5), path_);
  const auto module = make(zeros({0}, options()), constant(0).expand({2}), 0);
  load(module, path_);
  EXPECT_THAT(module->buffers(),
              ::testing::ElementsAre(Holds({1, 2}), Holds({3, 4}), Holds({0, 5})));
}

/// Stores its tensor under a key of its own, with a number beside it.
struct Renaming : nn::Module {
  void save(OutputArchive& archive) const override {
    archive.write("old_name", table);
    archive.write("epoch", epoch);
  }
  void load(InputArchive& archive) override {
    archive.read("old_name", table);
    detail::SavedValue value;
    archive.read("epoch", value);
    epoch = value.toInt();
  }

  Tensor table = register_parameter("table", DeviceTest::constant({0}));
  std::int64_t epoch = 0;
};

TEST_F(Serialize, AChildsOwnSaveAndLoadAreUsed) {
  const auto saved = make_net(3);
  const auto source = saved->register_module("own", std::make_shared<Renaming>());
  source->table.set_data(constant({3, 3}));
  source->epoch = 7;
  saved->register_module("skipped", nn::Functional([](const Tensor& x) { return x; }));
  save(saved, path_);
  const auto net = make_net(1);
  const auto target = net->register_module("own", std::make_shared<Renaming>());
  load(net, path_);
  expect_all(*net, 3);
  EXPECT_EQ(target->epoch, 7);
  InputArchive in;
  in.load_from(path_);
  EXPECT_THAT(in.keys(), ::testing::ElementsAre("w", "count", "act", "head", "own"));
}

TEST_F(Serialize, FilesOfLibtorchAndPythonAreToldApartWithAConversion) {
  using std::string_literals::operator""s;
  Tensor x;
  const std::string zip = "PK\3\4\0\0\10\10"s + std::string(100000, ' ');
  write_file(path_, zip + "archive/constants.pkl");
  EXPECT_ERROR(load(x, path_), path_, "TorchScript", "torch::save", "python -c", "torch.jit.load");
  for (const std::string& bytes : {zip + "archive/data.pkl", "\x80\x02\x8A\x0A\x6C\xFC\x9C\x46"s}) {
    std::istringstream stream(bytes);
    EXPECT_ERROR(load(x, stream), "Python's torch.save", "python -c", "torch.load");
  }
}

}  // namespace
}  // namespace accrue::test
