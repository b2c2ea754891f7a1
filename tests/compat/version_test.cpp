// Reading and comparing PyTorch's versions.
#include <accrue/compat/version.h>
#include <gtest/gtest.h>

namespace accrue::compat {
namespace {

#if !ACCRUE_DETAIL_AT_LEAST(2, 10, 0, 2, 9, 1) || ACCRUE_DETAIL_AT_LEAST(1, 13, 1, 2, 0, 0) || \
    !ACCRUE_DETAIL_AT_LEAST(2, 9, 1, 2, 9, 1) || ACCRUE_DETAIL_AT_LEAST(2, 9, 0, 2, 9, 1)
#error "The preprocessor compares versions wrongly."
#endif

TEST(TorchVersion, OrdersByEveryNumber) {
  const char* const ascending[] = {"1.13.1", "2.0.0", "2.9.0", "2.9.1", "2.10.0", "3.0.0"};
  for (int i = 0; i < 6; ++i) {
    for (int j = 0; j < 6; ++j) {
      const Version a = parse_version(ascending[i]).value(),
                    b = parse_version(ascending[j]).value();
      EXPECT_EQ(a < b, i < j);
      EXPECT_EQ(a == b, i == j);
      EXPECT_EQ(ACCRUE_DETAIL_AT_LEAST(a.major, a.minor, a.patch, b.major, b.minor, b.patch),
                i >= j);
    }
  }
}

TEST(TorchVersion, ReadsWhatPeopleType) {
  const std::pair<const char*, Version> cases[] = {
      {"2.9", {2, 9, 0}},         {"v2.9.1", {2, 9, 1}},
      {"2.9.1+cu128", {2, 9, 1}}, {"2.10.0a0+gitabc", {2, 10, 0}},
      {"2.10.0rc1", {2, 10, 0}},  {"2.10.0.dev20251101+cpu", {2, 10, 0}},
      {"2.9+cpu", {2, 9, 0}},     {"2.5.1.post303", {2, 5, 1}}};
  for (const auto& [text, version] : cases) EXPECT_TRUE(parse_version(text) == version) << text;
  for (const char* text : {"", "2", "2.", "2.x", "2.9.", "2.9.x", "2.9.1.4", "2.9.1+", "2.9.1 ",
                           "-2.9", "2.0x10", "2.99999999999", "2.9.1+a b"}) {
    EXPECT_FALSE(parse_version(text)) << text;
  }
}

TEST(TorchVersion, TableChangesAt28And210) {
  EXPECT_EQ(add_arity_of({2, 9, 1}), 4);
  EXPECT_EQ(add_arity_of({2, 10, 0}), 5);
  EXPECT_EQ(add_arity_of({3, 0, 0}), 5);
  EXPECT_FALSE(defers_first_wait({2, 7, 1}));
  EXPECT_TRUE(defers_first_wait({2, 8, 0}));
}

}  // namespace
}  // namespace accrue::compat
