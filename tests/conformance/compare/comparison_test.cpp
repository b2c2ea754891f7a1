// The comparison must be able to fail.
#include "tests/conformance/compare/comparison.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>
#include <stdexcept>

namespace accrue::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

template <class Result>
Result parsed(Result (*parse)(std::istream&), const std::string& text) {
  std::istringstream in(text);
  return parse(in);
}

std::string line(const std::string& path, const std::string& text, const char* tolerance = "0") {
  return path + '\t' + tolerance + '\t' + text + "\t\n";
}

std::vector<std::string> faults(const std::string& pytorch, const std::string& accrue,
                                const std::string& deliberate = "") {
  return check_differences(
      find_differences(parsed(read_observations, pytorch), parsed(read_observations, accrue)),
      parsed(read_deliberate, deliberate));
}

bool numbers_pass(const char* pytorch, const char* accrue) {
  return faults(line("x", pytorch, "1e-3"), line("x", accrue, "1e-3")).empty();
}

TEST(Comparison, NumbersAgreeOnlyWithinTheTolerance) {
  EXPECT_TRUE(numbers_pass("1 1000 0 inf nan", "1.001 1001 -0 inf -nan"));
  for (const char* wrong : {"1.01 inf", "nan inf", "inf inf", "1 -inf", "1 1e308", "1 nan", "1",
                            "1 inf 0", "1x inf", "undefined", ""}) {
    EXPECT_FALSE(numbers_pass("1 inf", wrong)) << wrong;
    EXPECT_FALSE(numbers_pass(wrong, "1 inf")) << wrong;
  }
  EXPECT_FALSE(numbers_pass("0", ""));
}

TEST(Comparison, TextMustBeTheSame) {
  EXPECT_THAT(faults(line("x", "9007199254740993"), line("x", "9007199254740992")),
              ElementsAre("x\n  PyTorch: 9007199254740993\n  accrue:  9007199254740992"));
  EXPECT_THAT(faults("x\t0\terror\tone message\n", "x\t0\terror\tanother\n"), IsEmpty());
}

TEST(Comparison, AnObservationOnOneSideIsAFault) {
  for (const char* outcome : {"ok", "error"}) {
    const std::string less = line("s", outcome);
    EXPECT_THAT(faults(less + line("s > x", "1"), less), ElementsAre(StartsWith("s > x\n")));
    EXPECT_THAT(faults(less, less + line("s > x", "1")), ElementsAre(StartsWith("s > x\n")));
  }
}

TEST(Comparison, AnErrorOnOneSideIsOneFault) {
  EXPECT_THAT(faults(line("s", "ok") + line("s > x", "1"), line("s", "error")),
              ElementsAre(StartsWith("s\n")));
}

TEST(Comparison, ADeliberateDifferenceHoldsBothSides) {
  const std::string list = "Title\n  ^x$ :: 1 :: 2\n";
  const auto gone = StartsWith("no longer seen: Title");
  EXPECT_THAT(faults(line("x", "1"), line("x", "2"), list), IsEmpty());
  EXPECT_THAT(faults(line("x", "1"), line("x", "1"), list), ElementsAre(gone));
  EXPECT_THAT(faults(line("x", "1"), line("x", "22"), list), ElementsAre(gone, StartsWith("x")));
  EXPECT_THAT(faults(line("x", "3"), line("x", "2"), list), ElementsAre(gone, StartsWith("x")));
  EXPECT_THAT(faults(line("y", "1"), line("y", "2"), list), ElementsAre(gone, StartsWith("y")));
  EXPECT_THAT(faults(line("x", "1"), line("x", "1"), "Title\n"),
              ElementsAre("not asserted: Title"));
}

TEST(Comparison, BrokenFilesAreErrors) {
  EXPECT_THROW(parsed(read_observations, ""), std::runtime_error);
  EXPECT_THROW(parsed(read_observations, "x\t0\tcut sho"), std::runtime_error);
  EXPECT_THROW(parsed(read_observations, line("x", "1") + line("x", "2")), std::runtime_error);
  EXPECT_THROW(parsed(read_deliberate, "Title\n  x :: 1\n"), std::runtime_error);
}

TEST(Comparison, TheListAndThePageMustHaveTheSameTitles) {
  const std::string page = "| case | a |\n|---|---|\n| Both | 1 |\n| Page | 2 |\n\n| b |\n| 3 |\n";
  EXPECT_THAT(check_titles(parsed(read_deliberate, "Both\nList\n"), parsed(read_titles, page)),
              ElementsAre("not documented: List", "not asserted: Page"));
}

TEST(Conformance, EveryDocumentedDifferenceIsListed) {
  std::ifstream list(SOURCE_ROOT "/tests/conformance/deliberate.txt");
  std::ifstream page(SOURCE_ROOT "/docs/differences.md");
  ASSERT_TRUE(list && page);
  EXPECT_THAT(check_titles(read_deliberate(list), read_titles(page)), IsEmpty());
}

}  // namespace
}  // namespace accrue::test
