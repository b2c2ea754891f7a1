// What <torch/torch.h> adds to accrue's own headers.
#include <ATen/ATen.h>
#include <c10/util/irange.h>
#include <gmock/gmock.h>
#include <torch/script.h>
#include <torch/torch.h>
// After libtorch's names, to show that one file can have both.
#include <accrue/accrue.h>

namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StrEq;
using ::testing::ThrowsMessage;

static_assert(std::is_same_v<at::Tensor, accrue::Tensor>);
static_assert(std::is_same_v<torch::Tensor, at::Tensor>);
static_assert(std::is_same_v<torch::optional<int>, std::optional<int>> &&
              torch::kF32 == at::kFloat);

TEST(Spellings, AtTensorKeepsTheTypeAndGivesAVector) {
  EXPECT_EQ(at::tensor(3).sizes(), at::IntArrayRef({1}));
  EXPECT_EQ(at::tensor(3).dtype(), torch::kI32);
  EXPECT_EQ(at::tensor({1.0, 2.0}).dtype(), torch::kF64);
  EXPECT_EQ(at::tensor(std::vector<float>{1}, at::kLong).dtype(), torch::kI64);
  EXPECT_EQ(torch::tensor(3).dim(), 0);
  EXPECT_EQ(torch::tensor({1.0, 2.0}).dtype(), torch::kF32);
  EXPECT_EQ(torch::trace(at::eye(3)).item<int>(), 3);
}

void check_positive(int number) {
  TORCH_CHECK(number > 0, "got ", number, ", in ", at::IntArrayRef({1, 2}))
  AT_ASSERT(number < 9);
}

TEST(Spellings, ChecksThrowTheirMessageOrTheirCondition) {
  EXPECT_NO_THROW(check_positive(1));
  EXPECT_THAT([] { check_positive(-4); }, ThrowsMessage<c10::Error>(StrEq("got -4, in [1, 2]")));
  EXPECT_THAT([] { check_positive(9); }, ThrowsMessage<c10::Error>(HasSubstr("number < 9")));
}

TEST(Spellings, WarningsReachTheHandler) {
  std::vector<std::string> seen;
  const auto previous =
      accrue::set_warning_handler([&](std::string_view text) { seen.emplace_back(text); });
  for (const auto i : c10::irange(1, 3)) {
    TORCH_WARN("each ", i);
    TORCH_WARN_ONCE("once ", i);
  }
  for (const auto i : c10::irange(-2)) TORCH_WARN("never ", i);
  accrue::set_warning_handler(previous);
  EXPECT_THAT(seen, ElementsAre("each 1", "once 1", "each 2"));
}

TEST(Spellings, OptionsChainAndHaveDefaults) {
  struct Options {
    TORCH_ARG(int, width) = 4;
    TORCH_ARG(double, rate) = 0.5;
  };
  EXPECT_EQ(Options().rate(2).width(), 4);
  EXPECT_EQ(Options().rate(2).width(1).rate(), 2);
}

TEST(Spellings, InferenceModeNestsAndRecordsNothing) {
  const torch::Tensor x = torch::ones({1}, torch::requires_grad());
  {
    const c10::InferenceMode serving;
    EXPECT_FALSE((x * 2).requires_grad());
    {
      const c10::InferenceMode training(false);
      EXPECT_TRUE((x * 2).requires_grad() && !c10::InferenceMode::is_enabled());
    }
    EXPECT_TRUE(c10::InferenceMode::is_enabled());
  }
  const torch::Tensor y = x * 2;
  EXPECT_EQ(c10::str(y.grad_fn()), c10::str(y.grad_fn().get()));
}

TEST(Spellings, BothWaysToMakeAGeneratorAgree) {
  EXPECT_TRUE(torch::equal(torch::rand({3}, at::detail::createCPUGenerator(5)),
                           torch::rand({3}, at::make_generator<at::CPUGeneratorImpl>(5))));
}

TEST(Spellings, UnqualifiedAbsKeepsTheFraction) { EXPECT_EQ(abs(-0.5), 0.5); }

TEST(Spellings, ABuiltInArrayIsAList) {
  const bool flags[] = {false, true, false};
  std::int64_t sizes[] = {2, 3};
  EXPECT_THAT(at::ArrayRef<bool>(flags), ElementsAre(false, true, false));
  EXPECT_THAT(torch::ones(sizes).sizes(), ElementsAre(2, 3));
}

TEST(Spellings, MakeVariableStartsANewHistory) {
  const torch::Tensor x = torch::ones({2}, torch::requires_grad());
  const torch::Tensor leaf = torch::autograd::make_variable((3 * x).tensor_data(), true);
  leaf.square().sum().backward();
  EXPECT_TRUE(leaf.grad().equal(torch::full({2}, 6.0)));
  EXPECT_FALSE(x.grad().defined());
}

}  // namespace
