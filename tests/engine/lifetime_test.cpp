// Graphs and what they hold are freed, early and without recursion.
#include <pthread.h>

#include "tests/support/probes.h"

namespace accrue::test {
namespace {

using autograd::impl::try_get_grad_accumulator;
using LifetimeTest = DeviceTest;
using Step = std::function<Tensor(const Tensor&)>;

/// Saves its input and its result, and changes the input in place if asked to.
struct Hoarder : autograd::Function<Hoarder> {
  static Tensor forward(AutogradContext* ctx, const Tensor& x, bool in_place) {
    Tensor y = in_place ? x : x.clone();
    if (in_place) ctx->mark_dirty({x});
    ctx->save_for_backward({x, y});
    return y;
  }
  static variable_list backward(AutogradContext* /*ctx*/, const variable_list& grads) {
    return {grads[0], Tensor()};
  }
};

/// Ways to make a graph that could end up holding itself. Each gets a tensor that may be changed.
const std::pair<const char*, Step> kKnots[] = {
    {"saved result", [](const Tensor& x) { return x.exp(); }},
    {"saved result, in place", [](const Tensor& x) { return x.relu_(); }},
    {"saved result, in a view", [](const Tensor& x) { return x[0].relu_(); }},
    {"saved operand, then changed", [](const Tensor& x) { return x.add_(x * x).detach() + x; }},
    {"saved view, then base changed", [](const Tensor& x) { return x.add_(x[0].sin()); }},
    {"function", [](const Tensor& x) { return Hoarder::apply(x, false); }},
    {"function, in place", [](const Tensor& x) { return Hoarder::apply(x, true); }},
    {"function, in a view", [](const Tensor& x) { return Hoarder::apply(x[0], true); }},
    {"function, then input changed",
     [](const Tensor& x) { return x.add_(Hoarder::apply(x, false)); }},
    {"checkpoint", [](const Tensor& x) { return autograd::checkpoint(Step(accrue::exp), x); }},
    {"checkpoint, then input changed",
     [](const Tensor& x) { return x.add_(autograd::checkpoint(Step(accrue::exp), x)); }},
    {"retained gradient",
     [](const Tensor& x) {
       x.retain_grad();
       return x * 2;
     }},
    {"recorded gradient", [](const Tensor& x) { return recorded_grad_of(x.exp().sum(), x); }},
};

TEST_F(LifetimeTest, GraphDiesWithItsLastTensorWhetherOrNotItRan) {
  for (const auto& [name, tie] : kKnots) {
    for (const bool runs : {false, true}) {
      const Tensor w = leaf({1, 2});
      {
        const Tensor loss = tie(w * 1).sum();
        EXPECT_TRUE(try_get_grad_accumulator(w)) << name;
        try {
          if (runs) backward_retaining(loss);
        } catch (const Error& error) {
          EXPECT_THAT(error.what(), HasSubstr("in place")) << name;
        }
      }
      EXPECT_FALSE(try_get_grad_accumulator(w)) << name;
      EXPECT_EQ(w.use_count(), 1U) << name;
    }
  }
}

TEST_F(LifetimeTest, HooksDieWithTheirOwners) {
  auto token = std::make_shared<int>();
  {
    const Tensor w = leaf(1);
    const Tensor y = w * 2;
    w.register_hook([token](const Tensor&) {});
    w.register_post_accumulate_grad_hook([token](const Tensor&) {});
    y.register_hook([token](const Tensor&) {});
    after(y.grad_fn(), [token](const variable_list&) {});
    on_backward(y, [&] { autograd::queue_callback([token] {}); }).backward();
    EXPECT_EQ(token.use_count(), 5);
  }
  EXPECT_EQ(token.use_count(), 1);
}

TEST_F(LifetimeTest, ClearingARecordedGradientBreaksItsCycle) {
  const Tensor w = leaf(3);
  backward_recording(w * w);
  const std::weak_ptr<void> node = watch(w.grad().grad_fn());
  w.mutable_grad().reset();
  EXPECT_TRUE(node.expired());
  EXPECT_EQ(w.use_count(), 1U);
}

TEST_F(LifetimeTest, HookMayDropTheLastHandleToTheGraph) {
  const Tensor w = leaf(3);
  Tensor loss = (w * w + 1) * 2;
  const std::weak_ptr<void> node = watch(loss.grad_fn());
  loss.register_hook([&](const Tensor&) { loss.reset(); });
  loss.backward();
  EXPECT_THAT(w.grad(), Holds(12));
  EXPECT_TRUE(node.expired());
}

TEST(LifetimeOnHost, SavedTensorIsFreedAsSoonAsItsNodeHasRun) {
  for (const bool retain : {false, true}) {
    std::weak_ptr<void> saved;
    bool freed_in_time = false;
    const Tensor next =
        on_backward(ones({2}, requires_grad()), [&] { freed_in_time = saved.expired(); });
    const Tensor loss = (next * watched_ones(2, saved)).sum();
    EXPECT_FALSE(saved.expired());
    loss.backward({}, retain);
    EXPECT_EQ(freed_in_time, !retain);
  }
}

TEST(LifetimeOnHost, OperandThatNoGradientNeedsIsNotKept) {
  std::weak_ptr<void> operand;
  const Tensor y = ones({2}, requires_grad()) + watched_ones(2, operand);
  EXPECT_TRUE(operand.expired());
}

TEST(LifetimeOnHost, FailedPassFreesTheGradientsInFlight) {
  const Tensor w = ones({2}, requires_grad());
  std::weak_ptr<void> in_flight;
  const Tensor failing = on_backward(w, [] { throw Error("on purpose"); }).sum();
  const Tensor loss = failing + sending(w, [&] { return watched_ones(2, in_flight); });
  EXPECT_ERROR(loss.backward(), "on purpose");
  EXPECT_TRUE(in_flight.expired());
}

TEST_F(LifetimeTest, MemoryStaysFlatOverSteps) {
  const Tensor w = random_leaf({64, 64});
  const auto bytes_after = [&](int steps) {
    for (int i = 0; i < steps; ++i) mm(randn({32, 64}, options()), w).tanh().sum().backward();
    return memory_stats(device());
  };
  const MemoryStats warm = bytes_after(3);
  const MemoryStats later = bytes_after(100);
  EXPECT_EQ(later.in_use, warm.in_use);
  EXPECT_EQ(later.reserved, warm.reserved);
}

void run_on_small_stack(std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, 256 << 10), 0);
  const auto run = [](void* function) -> void* {
    EXPECT_NO_THROW((*static_cast<std::function<void()>*>(function))());
    return nullptr;
  };
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

/// `step` must have a derivative of one.
void expect_deep_chain_works(int length, const Step& step) {
  run_on_small_stack([&] {
    const Tensor x = ones({1}, requires_grad());
    for (const bool runs : {false, true}) {
      Tensor y = x.clone();
      for (int i = 0; i < length; ++i) y = step(y);
      if (runs) y.backward();
      y.reset();
      EXPECT_FALSE(try_get_grad_accumulator(x));
    }
    EXPECT_THAT(x.grad(), Holds({1}));
  });
}

TEST(DeepGraph, MillionAdditions) {
  expect_deep_chain_works(1'000'000, [](const Tensor& y) { return y + 1; });
}

TEST(DeepGraph, MillionProductsThatSaveTensors) {
  const Tensor c = ones({1}, requires_grad());
  expect_deep_chain_works(1'000'000, [&](const Tensor& y) { return y * c; });
  EXPECT_THAT(c.grad(), Holds({1'000'000}));
}

TEST(DeepGraph, MillionDiamonds) {
  expect_deep_chain_works(1'000'000, [](const Tensor& y) { return 0.5 * y + 0.5 * y; });
}

TEST(DeepGraph, ViewsFunctionsAndCheckpoints) {
  const Step steps[] = {
      [](const Tensor& y) { return y.view({1}); },
      [](const Tensor& y) { return y.view({1}).add_(1); },
      [](const Tensor& y) { return Hoarder::apply(y, false); },
      [](const Tensor& y) { return autograd::checkpoint(Step(accrue::relu), y); },
      [](const Tensor& y) { return on_backward(y, [y] {}); },
  };
  for (const Step& step : steps) expect_deep_chain_works(20'000, step);
}

TEST(DeepGraph, GradFindsItsInputAtTheFarEnd) {
  run_on_small_stack([] {
    const Tensor x = ones({}, requires_grad());
    Tensor y = x;
    for (int i = 0; i < 100'000; ++i) y = y + 1;
    EXPECT_THAT(grad_of(y, x), Holds(1));
  });
}

TEST(DeepGraph, EndlessNestingIsAnErrorOnASmallStackToo) {
  run_on_small_stack([] {
    const Tensor x = ones({}, requires_grad());
    const Tensor y = x + 1;
    y.register_hook([&](const Tensor&) { y.backward(); });
    EXPECT_ERROR(y.backward(), "nest");
  });
}

}  // namespace
}  // namespace accrue::test
