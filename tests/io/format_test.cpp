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
