// Products that wait for later micro-batches, and weights that are packed for them. The program
// must never be able to tell.
#include <algorithm>
#include <random>
#include <thread>

#include "runtime/accumulate/packed_weights.h"
#include "tests/kernels/bfloat16_models.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using detail::kernel::test::kAvx512Model;
using detail::kernel::test::UseKernel;

constexpr std::int64_t kOut = 384, kIn = 320;

std::size_t count_joined(const autograd::Trace& trace) {
  return std::ranges::count_if(trace.accumulations(), [](const autograd::Accumulation& each) {
    return each.reason.find("joined") != std::string_view::npos;
  });
}

/// Adds `rows` to each element of the weight's gradient.
void add_rows(const Tensor& weight, std::int64_t rows = 2) {
  linear(ones({rows, kIn}, weight.options()), weight).sum().backward();
}

Tensor waiting_weight(ScalarType type = kFloat32) {
  Tensor weight = zeros({kOut, kIn}, type).requires_grad_();
  add_rows(weight);
  return weight;
}

TEST(JoinedProducts, ShowInTheTraceAndGradHasTheWholeSum) {
  for (const ScalarType type : {kFloat32, kBFloat16, kFloat16}) {
    const Tensor weight = waiting_weight(type);
    autograd::Trace trace;
    for (int i = 0; i < 70; ++i) add_rows(weight);
    EXPECT_EQ(count_joined(trace), 70);
    EXPECT_THAT(weight.grad(), IsAll(142));
  }
}

TEST(JoinedProducts, NothingWaitsWhileTheProgramCanReachTheMemory) {
  const Tensor viewed = waiting_weight(), pointed = waiting_weight(), buffered = waiting_weight();
  const Tensor view = viewed.grad()[3];
  const float* pointer = pointed.grad().data_ptr<float>();
  const Tensor buffer = zeros({kOut, kIn});
  buffered.set_grad_buffer(buffer);
  autograd::Trace trace;
  for (const Tensor& weight : {viewed, pointed, buffered}) add_rows(weight);
  EXPECT_EQ(count_joined(trace), 0);
  EXPECT_THAT(view, IsAll(4));
  EXPECT_EQ(pointer[7], 4);
  EXPECT_THAT(buffer, IsAll(4));
}

TEST(JoinedProducts, AReferenceKeptFromBeforeSeesThemToo) {
  using Read = Tensor (*)(const Tensor&);
  const Read reads[] = {[](const Tensor& g) { return g.clone(); },
                        [](const Tensor& g) { return g.detach(); },
                        [](const Tensor& g) { return g.t(); },
                        [](const Tensor& g) { return g[1]; },
                        [](const Tensor& g) { return g.to(kFloat64); },
                        [](const Tensor& g) { return g.mean(); },
                        [](const Tensor& g) { return g.max(); },
                        [](const Tensor& g) { return g * 1; },
                        [](const Tensor& g) {
                          return zeros({kOut, kIn}) + g;
                        },
                        [](const Tensor& g) -> Tensor {
                          return zeros({kOut, kIn}).add_(g);
                        },
                        [](const Tensor& g) -> Tensor {
                          return zeros({kOut, kIn}).copy_(g);
                        },
                        [](const Tensor& g) {
                          return cat({g, g});
                        },
                        [](const Tensor& g) { return matmul(eye(kOut), g); },
                        [](const Tensor& g) { return where(tensor(true), g, 0); },
                        [](const Tensor& g) { return tensor(*g.data_ptr<float>()); },
                        [](const Tensor& g) { return from_dlpack(to_dlpack(g)); },
                        [](const Tensor& g) {
                          const Tensor x = zeros({kOut, kIn}).requires_grad_();
                          x.backward(g);
                          return x.grad();
                        },
                        [](const Tensor& g) {
                          const Tensor x = zeros({kOut, kIn});
                          x.set_data(g);
                          return x;
                        }};
  for (std::size_t i = 0; i < std::size(reads); ++i) {
    const Tensor weight = waiting_weight();
    const Tensor& kept = weight.grad();
    autograd::Trace trace;
    add_rows(weight);
    ASSERT_EQ(count_joined(trace), 1);
    EXPECT_THAT(reads[i](kept), IsAll(4)) << "read " << i;
  }
}

TEST(JoinedProducts, GoWithTheGradientThatTheyBelongTo) {
  Tensor weight = waiting_weight();
  Tensor& kept = weight.mutable_grad();
  add_rows(weight);
  const Tensor taken = std::exchange(kept, Tensor());
  add_rows(weight);
  add_rows(weight);
  kept.zero_();
  add_rows(weight);
  EXPECT_THAT(weight.grad(), IsAll(2));
  add_rows(weight);
  optim::SGD({weight}, 1.0).zero_grad(/*set_to_none=*/false);
  EXPECT_THAT(weight.grad(), IsAll(0));
  weight.reset();
  EXPECT_THAT(taken, IsAll(4));
}

TEST(JoinedProducts, CopyOperandsThatTheProgramReuses) {
  const Tensor weight = waiting_weight();
  std::vector<float> input(kIn, 5);
  linear(from_blob(input.data(), {1, kIn}), weight).sum().backward();
  std::ranges::fill(input, 0);
  EXPECT_THAT(weight.grad(), IsAll(7));
}

TEST(JoinedProducts, ThreadsMayReadOneGradientAtOnce) {
  const Tensor weight = waiting_weight();
  add_rows(weight);
  const auto read = [&] { EXPECT_THAT(weight.grad()[0], IsAll(4)); };
  const std::jthread first(read), second(read);
}

// A tied table meets products, rows and dense terms. Each run reads the sum at other moments.
TEST(JoinedProducts, ReadingInMidWindowChangesNoBit) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    const ScalarType type = seed % 2 == 0 ? kFloat32 : kBFloat16;
    const auto sum = [&](ScalarType stored, int reads_in_eight) {
      manual_seed(seed);
      std::mt19937 engine(seed), reader(seed + 1);
      const Tensor values = randn({kOut, kIn}).div(8).to(type).to(stored);
      const Tensor table = seed % 3 == 0 ? values.t().contiguous().t().detach() : values;
      table.requires_grad_().set_grad_dtype(stored == kFloat64 ? kFloat64 : kFloat32);
      for (int i = 0; i < 14; ++i) {
        const std::int64_t rows = 1 + engine() % (i % 5 == 4 ? 150 : 24);
        const Tensor tokens = randint(kOut, {rows}, kInt64);
        const Tensor noise = randn({rows, kIn}).to(type).to(stored);
        const Tensor hidden = engine() % 2 == 0 ? embedding(table, tokens) : noise;
        Tensor loss = linear_cross_entropy(hidden, table, kOut - 1 - tokens, Reduction::Sum);
        if (engine() % 8 == 0) loss = loss + table.sum();
        loss.backward();
        if (static_cast<int>(reader() % 8) < reads_in_eight) table.grad();
      }
      return table.grad();
    };
    const Tensor unread = sum(type, 0);
    EXPECT_TRUE(equal(unread, sum(type, 8))) << "seed " << seed;
    EXPECT_TRUE(equal(unread, sum(type, 3))) << "seed " << seed;
    EXPECT_THAT(unread, IsCloseTo(sum(kFloat64, 0), type == kFloat32 ? 1e-4 : 0.1)) << seed;
  }
}

TEST(JoinedProducts, AWindowOfNarrowSumsAddsEachAtOnce) {
  const Tensor weight = zeros({kOut, kIn}, kBFloat16).requires_grad_();
  for (const Precision precision : {Precision::Native, Precision::Float32}) {
    Accumulator accumulator({weight}, {.steps = 3, .precision = precision});
    autograd::Trace trace;
    while (!accumulator.backward(linear(ones({2, kIn}, kBFloat16), weight).sum())) {
    }
    EXPECT_EQ(count_joined(trace), precision == Precision::Native ? 0 : 2);
    EXPECT_THAT(weight.grad(), IsAll(2));
  }
}

TEST(PackedWeights, AreMadeOnceForValuesThatComeBack) {
  const UseKernel use(&kAvx512Model);
  const Tensor weight = randn({kOut, kIn}).to(kBFloat16);
  detail::PackedWeights packed;
  const NoGradGuard as_in_backward;
  const auto find = [&] { return packed.find(8, {weight, false}); };
  EXPECT_TRUE(find().is_same(weight));
  const Tensor copy = find();
  EXPECT_EQ(copy.stride(0), 1);
  EXPECT_TRUE(equal(copy, weight));
  EXPECT_TRUE(find().is_same(copy));
  weight.mul_(2);
  EXPECT_TRUE(equal(find(), weight));
  EXPECT_FALSE(find().is_same(weight));
  weight.data_ptr<BFloat16>()[0] = 9.0F;
  EXPECT_TRUE(find().is_same(weight));
}

TEST(PackedWeights, ChangeNoBitOfAWindow) {
  const UseKernel use(&kAvx512Model);
  const auto sum = [](bool may_pack) {
    manual_seed(1);
    const Tensor frozen = randn({kOut, kIn}).to(kBFloat16);
    const Tensor x = randn({3, kIn}).to(kBFloat16).requires_grad_();
    if (!may_pack) frozen.data_ptr();
    Accumulator accumulator({x}, {.steps = 6, .precision = Precision::Float32});
    for (int i = 0; i < 6; ++i) {
      if (i == 3) frozen.mul_(0.5);
      accumulator.backward(linear(x, frozen).pow(2).sum());
    }
    return x.grad();
  };
  EXPECT_TRUE(equal(sum(true), sum(false)));
}

}  // namespace
}  // namespace accrue::test
