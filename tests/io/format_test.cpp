// Files of each released format version, whole and damaged.
#include <cmath>
#include <cstring>
#include <random>

#include "tests/io/fuzz_target.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

std::string fixture(bool adam) {
  return std::string(ACCRUE_IO_DATA "/version1_") + (adam ? "adam" : "sgd") + ".safetensors";
}

TEST(Version1, ResumesWithTheValuesThatWereSaved) {
  FrozenRun run(false);
  load_checkpoint(fixture(false), run.state());
  EXPECT_EQ(run.batch, 5);
  EXPECT_THAT(run.seen, Holds(5));
  EXPECT_THAT(run.w, Holds({1 - 0.25 * 2, 2 - 0.25 * 2}));
  EXPECT_EQ(run.accumulator.position(), 2);
  EXPECT_EQ(run.accumulator.loss_scale(), 8);
  EXPECT_NEAR(run.accumulator.grad_norm().value(), 2 * std::sqrt(3), 1e-6);
  EXPECT_TRUE(run.table.grad().is_sparse());

  run.advance_to(6);
  const double moved = -0.25 * 2 - 0.25 * (0.5 * 2 + 5);
  EXPECT_THAT(run.w, Holds({1 + moved, 2 + moved}));
  EXPECT_THAT(run.table, Holds({{0}, {moved}}, 1e-6));
  EXPECT_FALSE(run.unused.grad().defined());
}

TEST(Version1, OpensWhole) {
  const Scratch scratch;
  for (const bool adam : {false, true}) {
    FrozenRun run(adam);
    load_checkpoint(fixture(adam), run.state());
    save_checkpoint(scratch / "again", run.state());
    EXPECT_EQ(read_file(scratch / "again"), read_file(fixture(adam)));
  }
}

constexpr const char* kVersion2 = ACCRUE_IO_DATA "/version2_invariant.safetensors";

TEST(Version2, OpensWholeAndResumes) {
  const Scratch scratch;
  FrozenInvariantRun run;
  load_checkpoint(kVersion2, run.state());
  save_checkpoint(scratch / "again", run.state());
  EXPECT_EQ(read_file(scratch / "again"), read_file(kVersion2));
  constexpr double kLoss = 80 * (0.125 * 0.125 + 0.25 * 0.25);
  EXPECT_EQ(run.accumulator.mean_loss(), kLoss);

  ASSERT_TRUE(run.add(29));
  EXPECT_EQ(run.accumulator.mean_loss(), kLoss);
  EXPECT_THAT(run.table.grad()[0], Holds({0.125, 0.25}));
  EXPECT_THAT(run.table.grad()[1], Holds({81 * 0.125, 81 * 0.25}));
  EXPECT_THAT(run.bias.grad(), IsAll(1));
}

TEST(Version1, OpenWindowHasNoMeanLoss) {
  FrozenRun run(false);
  load_checkpoint(fixture(false), run.state());
  run.advance_to(6);
  EXPECT_FALSE(run.accumulator.mean_loss());
  run.advance_to(9);
  EXPECT_TRUE(run.accumulator.mean_loss());
}

constexpr const char* kArchive1 = ACCRUE_IO_DATA "/archive_version1.safetensors";

TEST(Archive, Version1OpensWithTheValuesThatWereSaved) {
  FrozenArchive run;
  run.load(kArchive1);
  // SGD and RMSprop moved `w` by 0.5 each, and the others by 0.25. L-BFGS halved `v` twice.
  EXPECT_THAT(run.w, Holds({2.25, 6.25}));
  EXPECT_THAT(run.v, Holds({0.25}));
  const auto value = [&](const char* kind) { return run.values.at(std::string("value ") + kind); };
  EXPECT_TRUE(value("none").isNone());
  EXPECT_TRUE(value("bool").toBool());
  EXPECT_EQ(value("int").toInt(), -7);
  EXPECT_EQ(value("double").toDouble(), 0.1);
  EXPECT_EQ(value("string").toStringRef(), "caf\u00e9 \"1\"");
  EXPECT_THAT(value("ints").toIntVector(), ::testing::ElementsAre(1, -2));
  EXPECT_THAT(value("doubles").toDoubleVector(), ::testing::ElementsAre(0.1));
  EXPECT_THAT(value("tensors").toTensorVector(), ::testing::ElementsAre(Holds(3), Holds({true})));
  EXPECT_FALSE(value("undefined").toTensor().defined());
  EXPECT_THAT(value("sparse").toTensor(), Holds({0, 3, 0}));
  EXPECT_EQ(value("sparse").toTensor()._nnz(), 2);
  EXPECT_TRUE(value("coalesced").toTensor().is_coalesced());

  const Scratch scratch;
  run.save(scratch / "again");
  EXPECT_EQ(read_file(scratch / "again"), read_file(kArchive1));

  run.step();
  const double moved = 0.75 + 0.25 + 0.25 + 0.25 * (1 + 2 / std::sqrt(1.75)) + 0.25 / std::sqrt(2);
  EXPECT_THAT(run.w, Holds({2.25 - moved, 6.25 - moved}, 1e-2));
  EXPECT_THAT(run.v, Holds({0.0625}));
}

TEST(Archive, ANewerVersionIsRefused) {
  const Scratch scratch;
  safetensors::save(scratch / "new", {{"0", ones({})}}, {{"accrue/archive/version", "2"}});
  Tensor x;
  EXPECT_ERROR(load(x, scratch / "new"), "version 2", "newer accrue");
}

std::string mutate(const std::string& file, std::mt19937& random) {
  constexpr const char* kTokens[] = {
      "-1", "0", "1",  "2",  "3",   "1e999", "nan",  "4294967296",          "9223372036854775807",
      "[",  "{", "\"", "\\", "[0]", "null",  "\xFF", "18446744073709551616"};
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof length);
  std::string header = file.substr(sizeof length, length);
  std::string data = file.substr(sizeof length + length);
  for (int edits = 1 + random() % 2; edits > 0; --edits) {
    const std::size_t at = random() % header.size();
    const std::size_t digit = header.find_first_of("0123456789", at);
    const char* token = kTokens[random() % std::size(kTokens)];
    const auto choice = random() % 8;
    if (choice == 0) header[at] = static_cast<char>(random());
    if (choice == 1) header.erase(at, random() % 40);
    if (choice == 2) header.insert(at, header.substr(random() % header.size(), random() % 80));
    if (choice == 3) data[random() % data.size()] = static_cast<char>(random());
    if (choice > 3 && digit != header.npos) header.replace(digit, 1, token);
  }
  std::string whole = framed(header, data);
  if (random() % 16 == 0) whole[random() % sizeof length] = static_cast<char>(random());
  return whole;
}

TEST(Fuzz, ADamagedFileEitherTrainsOrIsRefusedWithoutAChange) {
  const Scratch scratch;
  const Warnings quiet;
  const std::string files[] = {read_file(fixture(false)), read_file(fixture(true))};
  constexpr int kSeeds = 3000;
  int loaded = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    std::mt19937 random(seed);
    write_file(scratch / "damaged", mutate(files[seed % 2], random));
    ASSERT_NO_THROW(loaded += try_file(scratch / "damaged")) << "seed " << seed;
  }
  EXPECT_GT(loaded, kSeeds / 50);
  EXPECT_LT(loaded, kSeeds / 2);
}

TEST(Fuzz, ADamagedArchiveEitherTrainsOrIsRefused) {
  const Scratch scratch;
  const std::string file = read_file(kArchive1);
  int refused = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    write_file(scratch / "damaged", mutate(file, random));
    FrozenArchive run;
    try {
      run.load(scratch / "damaged");
    } catch (const Error&) {
      ++refused;
    }
    ASSERT_NO_THROW(run.step()) << "seed " << seed;
  }
  EXPECT_GT(refused, 500);
  EXPECT_LT(refused, 990);
}

TEST(Fuzz, DamagedWaitingRowsEitherTrainOrAreRefused) {
  const Scratch scratch;
  const Warnings quiet;
  int refused = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    write_file(scratch / "damaged", mutate(read_file(kVersion2), random));
    FrozenInvariantRun run;
    try {
      load_checkpoint(scratch / "damaged", run.state());
      run.add(1);
    } catch (const Error&) {
      ++refused;
    }
    ASSERT_NO_THROW(run.accumulator.flush()) << "seed " << seed;
  }
  EXPECT_GT(refused, 500);
  EXPECT_LT(refused, 990);
}

}  // namespace
}  // namespace accrue::test
