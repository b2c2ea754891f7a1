#include "tests/io/session.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using Tensors = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

class Checkpoint : public DeviceTest {
 protected:
  /// Saves a session that is two micro-batches into its second window.
  void save_session(const Recipe& recipe = {}) const {
    Session saved(recipe, device());
    saved.train(5);
    save_checkpoint(path, saved.state());
  }

  void rewrite(const std::function<void(Tensors&, Metadata&)>& edit) const {
    const safetensors::File file(path);
    Tensors tensors;
    Metadata metadata;
    for (const auto name : file.names()) tensors.emplace(name, file.read(name));
    for (const auto key : file.metadata_keys()) metadata.emplace(key, *file.metadata(key));
    edit(tensors, metadata);
    safetensors::save(path, tensors, metadata);
  }

  /// Loading into a session in mid-window must fail with these words, and change nothing.
  void expect_refusal(std::initializer_list<std::string_view> words,
                      const Recipe& recipe = {}) const {
    Session target(recipe, device());
    target.train(4);
    save_checkpoint(scratch / "before", target.state());
    EXPECT_TRUE(fails_with([&] { load_checkpoint(path, target.state()); }, words));
    save_checkpoint(scratch / "after", target.state());
    EXPECT_TRUE(read_file(scratch / "before") == read_file(scratch / "after"));
  }

  Scratch scratch;
  const std::string path = scratch / "run.safetensors";
};

TEST_F(Checkpoint, KeepsSignedIntegerBuffers) {
  nn::Module model;
  const Tensor counts = model.register_buffer("counts", constant({INT32_MAX, -1}, kInt32));
  const Tensor codes = model.register_buffer("codes", constant({-128, 4}, kInt8));
  save_checkpoint(path, {&model});
  counts.zero_();
  codes.zero_();
  load_checkpoint(path, {&model});
  EXPECT_THAT(counts, Holds({INT32_MAX, -1}));
  EXPECT_THAT(codes, Holds({-128, 4}));
}

TEST_F(Checkpoint, AWindowResumedHalfwayGivesTheWholeMean) {
  for (const bool resumes : {false, true}) {
    const Tensor w = leaf(resumes ? 7 : 1);
    const Tensor unused = leaf(0);
    optim::SGD optimizer({w}, resumes ? 5 : 0.1);
    Accumulator accumulator({w, unused}, {.steps = 4});
    const TrainingState state{.optimizer = &optimizer, .accumulator = &accumulator};
    if (resumes) {
      load_checkpoint(path, state);
    } else {
      accumulator.backward(w * 1);
      accumulator.backward(w * 2);
      save_checkpoint(path, state);
    }
    EXPECT_FALSE(accumulator.backward(w * 3));
    EXPECT_TRUE(accumulator.backward(w * 4));
    optimizer.step();
    EXPECT_THAT(w.grad(), Holds(2.5));
    EXPECT_THAT(w, Holds(0.75));
    EXPECT_FALSE(unused.grad().defined());
  }
}

class Resuming : public Checkpoint, public ::testing::WithParamInterface<Recipe> {};

TEST_P(Resuming, FromAnyMicroBatchIsBitEqualToAnUnbrokenRun) {
  constexpr int kBatches = 10;
  Session unbroken(GetParam(), device());
  unbroken.train(kBatches);
  ASSERT_LT(unbroken.accumulator.skipped(), 2);
  // The files show the moments and masters, where a last bit is not yet rounded away.
  save_checkpoint(scratch / "unbroken", unbroken.state());

  manual_seed(0);
  Session saved(GetParam(), device());
  for (int stop = 0; stop < 8; ++stop) {
    saved.train(stop);
    save_checkpoint(scratch / std::to_string(stop), saved.state());
  }
  for (int stop = 0; stop < 8; ++stop) {
    Session resumed(GetParam(), device());
    if (stop % 2 == 1) resumed.train(4);
    load_checkpoint(scratch / std::to_string(stop), resumed.state());
    EXPECT_EQ(resumed.batch, stop);
    resumed.train(kBatches);
    EXPECT_TRUE(resumed.fingerprint() == unbroken.fingerprint()) << "from " << stop;
    save_checkpoint(path, resumed.state());
    EXPECT_TRUE(read_file(path) == read_file(scratch / "unbroken")) << "from " << stop;
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Resuming,
    ::testing::Values(
        Recipe{"Sparse"}, Recipe{"Clipped", kFloat64, true, {.steps = 3, .max_norm = 0.1}},
        Recipe{"Flat", kFloat32, false, {.steps = 3, .max_norm = 0.1, .flat = true}},
        Recipe{"Masters", kBFloat16, true},
        Recipe{"Native", kBFloat16, false, {.steps = 3, .precision = Precision::Native}},
        Recipe{"Kahan", kBFloat16, true, {.steps = 3, .precision = Precision::Kahan}},
        Recipe{"SparseKahan", kBFloat16, false, {.steps = 3, .precision = Precision::Kahan}},
        Recipe{"Stochastic", kBFloat16, true, {.steps = 3, .precision = Precision::Stochastic}},
        Recipe{"Scaled", kFloat16, true, {.steps = 3, .loss_scaling = {{8, 2, 0.5, 2}}}},
        Recipe{"Overflowing", kFloat16, true, {.steps = 3, .loss_scaling = {{1e9, 2, 1e-8, 2}}}}),
    [](const auto& each) { return each.param.name; });

TEST_F(Checkpoint, AWeightEditedBeforeTheSaveWinsOverItsMaster) {
  for (const bool resumes : {false, true}) {
    const Tensor w = leaf({1}, kBFloat16);
    optim::SGD optimizer({w}, 0.5);
    w.sum().backward();
    if (resumes) {
      load_checkpoint(path, {.optimizer = &optimizer});
    } else {
      optimizer.step();
      w.detach().fill_(8);
      save_checkpoint(path, {.optimizer = &optimizer});
    }
    optimizer.step();
    EXPECT_THAT(w, Holds({7.5}));
  }
}

TEST_F(Checkpoint, TwoOptimizersOfOneHalfWeightResumeBitEqualInEitherOrder) {
  struct Run {
    void train(int steps) {
      for (int i = 0; i < steps; ++i) {
        w.mutable_grad() = w.detach().sin();
        i % 3 == 0 ? adam.step() : sgd.step();
      }
    }
    Tensor w = leaf({1, 2, 3}, kBFloat16);
    optim::SGD sgd{std::vector{w}, optim::SGDOptions(1e-3).momentum(0.5)};
    optim::Adam adam{std::vector{w}};
  };
  const std::string files[] = {scratch / "sgd", scratch / "adam"};
  for (const int stop : {0, 1, 5}) {
    Run unbroken;
    unbroken.train(stop);
    save_checkpoint(files[0], {.optimizer = &unbroken.sgd});
    save_checkpoint(files[1], {.optimizer = &unbroken.adam});
    unbroken.train(20);
    save_checkpoint(scratch / "unbroken", {.optimizer = &unbroken.sgd});
    for (const int first : {0, 1}) {
      Run resumed;
      resumed.train(4);
      optim::Optimizer* const optimizers[] = {&resumed.sgd, &resumed.adam};
      for (const int i : {first, 1 - first})
        load_checkpoint(files[i], {.optimizer = optimizers[i]});
      resumed.train(20);
      save_checkpoint(path, {.optimizer = &resumed.sgd});
      EXPECT_TRUE(read_file(path) == read_file(scratch / "unbroken")) << stop << ", " << first;
    }
  }
}

TEST_F(Checkpoint, ATiedWeightThatHadNotSteppedGoesOnFromTheSavedMaster) {
  const Tensor a = leaf({1}, kBFloat16), b = leaf({1}, kBFloat16);
  b.set_data(a);
  for (const auto& listed : {std::vector{a, b}, std::vector{b, a}}) {
    a.detach().fill_(1);
    optim::SGD sgd(listed, 3 * 0x1p-11);
    a.sum().backward();
    sgd.step();
    save_checkpoint(path, {.optimizer = &sgd});
    load_checkpoint(path, {.optimizer = &sgd});
    sgd.zero_grad();
    b.sum().backward();
    sgd.step();
    sgd.zero_grad();
    EXPECT_THAT(a, Holds({1 - 0x1p-8}));  // One step alone rounds back to 1.
  }
}

TEST_F(Checkpoint, ALoadedMasterReplacesThatOfATiedWeightsOptimizer) {
  const Tensor a = leaf({1}, kBFloat16), b = leaf({1}, kBFloat16);
  b.set_data(a);
  optim::SGD saved({a}, 0x1p-12), other({b}, 0x1p-12);
  (a + b).sum().backward();
  saved.step();
  save_checkpoint(path, {.optimizer = &saved});
  for (int i = 0; i < 6; ++i) other.step();
  load_checkpoint(path, {.optimizer = &saved});
  for (int i = 0; i < 3; ++i) saved.step();
  EXPECT_THAT(a, Holds({1.0}));  // Four steps round to 1, and ten would not.
}

TEST_F(Checkpoint, EitherOptimizerSavesTheStepsOfBoth) {
  const Tensor w = leaf({1}, kBFloat16);
  optim::SGD stepped({w}, 0x1p-12);
  optim::Adam idle({w});
  w.sum().backward();
  stepped.step();
  save_checkpoint(path, {.optimizer = &idle});
  EXPECT_THAT(
      safetensors::File(path).read("accrue/optimizer/state/accrue/parameters/optimizer.0/master"),
      Holds({1 - 0x1p-12}));
}

TEST_F(Checkpoint, AValueKeepsItsKeyAfterTheStringHasChanged) {
  double best = 0.5;
  std::string key = "loss_of_task_number_0";
  TrainingState state;
  state.values.emplace_back(key, best);
  key.assign(key.size(), 'x');
  save_checkpoint(path, state);
  EXPECT_EQ(safetensors::File(path).metadata("accrue/values/loss_of_task_number_0"), "0.5");
  best = 0;
  load_checkpoint(path, state);
  EXPECT_EQ(best, 0.5);
}

TEST_F(Checkpoint, TheModelHasItsPlainNamesAndTiedWeightsOnce) {
  save_session();
  const safetensors::File file(path);
  std::vector<std::string_view> names = file.names();
  std::erase_if(names, [](std::string_view name) { return name.starts_with("accrue/"); });
  EXPECT_THAT(names, ::testing::ElementsAre("calls", "layer.bias", "layer.weight", "table",
                                            "transposed", "unused"));
  EXPECT_EQ(file.metadata("accrue/tied/again.bias"), "layer.bias");
}

TEST_F(Checkpoint, AModelAloneLoadsOnAnotherDeviceAndCanLeaveTheRandomState) {
  save_session();
  SessionModel model(kFloat32);
  manual_seed(5);
  const Tensor expected = rand({3});
  manual_seed(5);
  load_checkpoint(path, {.model = &model, .random = false});
  EXPECT_THAT(model.calls, Holds(5));
  EXPECT_TRUE(rand({3}).equal(expected));
}

TEST_F(Checkpoint, APlainStateDictMayHoldATiedWeightUnderAnyOfItsNames) {
  nn::Module model;
  const Tensor w = model.register_parameter("a", constant(0));
  model.register_parameter("b", w);
  const auto load = [&](const Tensors& tensors) {
    safetensors::save(path, tensors);
    load_checkpoint(path, {&model});
    return w.item<float>();
  };
  EXPECT_EQ(load({{"b", constant(1)}}), 1);
  EXPECT_EQ(load({{"a", constant(2)}, {"b", constant(2)}}), 2);
  EXPECT_ERROR(load({{"a", constant(3)}, {"b", constant(4)}}), "\"a\" and \"b\" differ");
  expect_refusal({"not a checkpoint"});
}

TEST_F(Checkpoint, KeepsTheUsersValuesExactly) {
  std::int64_t integer = INT64_MIN;
  double best = INFINITY;
  double third = 1.0 / 3;
  std::string text = "\"caf\u00e9\"\n";
  const TrainingState state{.values = {{"i", integer}, {"b", best}, {"r", third}, {"t", text}}};
  save_checkpoint(path, state);
  integer = 0;
  best = third = 0;
  text.clear();

  EXPECT_ERROR(load_checkpoint(path, {.values = {{"t", text}, {"x", best}}}), "values/x");
  EXPECT_ERROR(load_checkpoint(path, {.values = {{"r", integer}}}), "values/r", "integer");
  EXPECT_ERROR(save_checkpoint(path, {.values = {{"t", text}, {"t", best}}}), "two values");
  EXPECT_EQ(text, "");
  load_checkpoint(path, state);
  EXPECT_EQ(std::tie(integer, best, third, text),
            std::tuple(INT64_MIN, INFINITY, 1.0 / 3, "\"caf\u00e9\"\n"));
}

TEST_F(Checkpoint, ACutOffFileChangesNothing) {
  save_session();
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  expect_refusal({"load_checkpoint", path, "cut off", "tensor \""});
}

TEST_F(Checkpoint, AnyTensorOfAnotherShapeOrTypeOrAbsentIsNamedAndChangesNothing) {
  save_session();
  const std::string good = read_file(path);
  const safetensors::File file(path);
  for (const std::string_view view : file.names()) {
    const std::string name(view);
    for (const Tensor& other : {file.read(name).unsqueeze(0), file.read(name).to(kHalf), {}}) {
      write_file(path, good);
      rewrite([&](Tensors& tensors, Metadata&) {
        tensors[name] = other;
        if (!other.defined()) tensors.erase(name);
      });
      expect_refusal({'"' + name + '"'});
    }
  }
}

TEST_F(Checkpoint, AnImpossibleValueIsNamedAndChangesNothing) {
  const std::tuple<const char*, const char*, const char*> lies[] = {
      {"accrue/version", "3",
       "format version 3, but this accrue reads versions 1 to 2. Use a newer"},
      {"accrue/version", "one", "accrue/version"},
      {"accrue/random/calls", "-1", "random/calls"},
      {"accrue/optimizer/groups/1/lr", "-1", "group 1"},
      {"accrue/optimizer/groups/2/lr", "1", "groups/2/lr"},
      {"accrue/optimizer/state/table/group", "1", "\"table\" is in group 1"},
      {"accrue/optimizer/state/table/step", "1.5", "table/step"},
      {"accrue/window/position", "3", "has had 3 micro-batches"},
      {"accrue/window/weight", "nan", "window/weight"},
      {"accrue/window/first_weight", "0", "first_weight"},
      {"accrue/window/seeded_weight", "0", "seeded_weight"},
      {"accrue/window/steps", "1", "steps must be more than that, but is 1"},
      {"accrue/window/loss_sum", "much", "loss_sum"},
      {"accrue/window/split_invariant", "1", "is split-invariant"},
      {"accrue/window/loss_scale", "0", "loss_scale"},
      {"accrue/window/ranks", "2", "ranks \"2\""},
      {"accrue/window/sums/table/layout", "csr", "table/layout"},
      {"accrue/window/sums/table/layout", "coalesced", "does not ascend"},
      {"accrue/window/sums/layer.bias/layout", "undefined", "layer.bias/sum"}};
  for (const auto& lie : lies) {
    save_session();
    rewrite([&](Tensors&, Metadata& metadata) { metadata[get<0>(lie)] = get<1>(lie); });
    expect_refusal({get<2>(lie)});
  }
  save_session();
  rewrite([](Tensors& tensors, Metadata&) { tensors["accrue/window/sums/table/rows"][0] = 6; });
  expect_refusal({"table/rows", "row 6"});
}

TEST_F(Checkpoint, AnotherKindOfRunIsRefused) {
  save_session();
  expect_refusal({"\"SGD\"", "AdamW"}, {.adam = true});
  expect_refusal({"precision \"Float32\"", "\"Kahan\""},
                 {.window = {.steps = 3, .precision = Precision::Kahan}});
  expect_refusal({"loss_scaling"}, {.window = {.steps = 3, .loss_scaling = LossScaling()}});
  rewrite([](Tensors& tensors, Metadata&) { tensors["extra.bias"] = ones({1}); });
  expect_refusal({"\"extra.bias\"", "no place"});

  Session partial({}, device());
  save_checkpoint(path, {&partial.model, nullptr, nullptr, {{"batch", partial.batch}}});
  expect_refusal({"without an optimizer"});
}

TEST_F(Checkpoint, BetweenWindowsTheAccumulatorsOptionsMayChange) {
  Session saved({}, device());
  saved.train(3);
  save_checkpoint(path, saved.state());
  Session resumed({.window = {.steps = 8, .precision = Precision::Kahan, .loss_scaling = {{32}}}},
                  device());
  load_checkpoint(path, resumed.state());
  EXPECT_EQ(resumed.accumulator.windows(), 1);
  EXPECT_EQ(resumed.accumulator.loss_scale(), 32);
}

TEST_F(Checkpoint, RefusesToSaveWhatItCouldNotResume) {
  struct Own : optim::Optimizer {
    using Optimizer::Optimizer;
    Tensor step(LossClosure) override { return {}; }
  } own({}, std::make_unique<optim::SGDOptions>(1));
  EXPECT_ERROR(save_checkpoint(path, {.optimizer = &own}), "optimizer of your own");

  Session session({}, device());
  session.train(1);
  session.optimizer->zero_grad();
  EXPECT_ERROR(save_checkpoint(path, session.state()), "save_checkpoint", "was changed");
  EXPECT_THAT(scratch.names(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace accrue::test
