// Summing a leaf's gradient straight into grad(): right when it happens, and off when it could be
// seen. Each direct write raises the gradient's version, which is how these tests know.
#include <cmath>
#include <utility>

#include "tests/support/probes.h"

namespace accrue::test {
namespace {

/// A use of a [4, 4] weight.
struct Use {
  const char* name;
  Tensor (*apply)(const Tensor& w);
};

/// Small whole numbers, whose products and sums are exact in every floating type.
Tensor digits(IntArrayRef sizes, const Tensor& like) {
  return randint(-2, 3, sizes).to(like.options());
}

const Use kUses[] = {
    {"linear",
     [](const Tensor& w) {
       return linear(digits({3, 4}, w), w);
     }},
    {"linear of a batch",
     [](const Tensor& w) {
       return linear(digits({2, 3, 4}, w), w);
     }},
    {"linear of a vector", [](const Tensor& w) { return linear(digits({4}, w), w); }},
    {"mm on the right",
     [](const Tensor& w) {
       return mm(digits({3, 4}, w), w);
     }},
    {"mm on the left",
     [](const Tensor& w) {
       return mm(w, digits({4, 3}, w));
     }},
    {"matmul of a batch",
     [](const Tensor& w) {
       return matmul(digits({2, 3, 4}, w), w);
     }},
    {"matmul, transposed",
     [](const Tensor& w) {
       return matmul(digits({3, 4}, w), w.t());
     }},
    {"embedding",
     [](const Tensor& w) {
       return embedding(w, DeviceTest::indices({3, 1, 3}));
     }},
    {"embedding with padding",
     [](const Tensor& w) {
       return embedding(w, DeviceTest::indices({3, 1, 3}), 1);
     }},
    {"index_select",
     [](const Tensor& w) {
       return w.index_select(0, DeviceTest::indices({2, 2}));
     }},
};

class AtSourceTest : public DeviceTest {
 protected:
  /// Two passes, each of which uses `weight` twice. Returns how often the second wrote to grad().
  static std::int64_t run_two_passes(const Use& use, const Tensor& weight, bool at_source) {
    const AtSource mode(at_source);
    manual_seed(1);
    std::int64_t version = 0;
    for (int pass = 0; pass < 2; ++pass) {
      if (pass > 0) version = weight.grad()._version();
      const Tensor first = use.apply(weight);
      const Tensor second = use.apply(weight);
      autograd::backward({first, second},
                         {digits(first.sizes(), weight), digits(second.sizes(), weight)});
    }
    return weight.grad()._version() - version;
  }

  static void expect_same_both_ways(const std::function<Tensor()>& make_weight) {
    for (const Use& use : kUses) {
      SCOPED_TRACE(use.name);
      const Tensor fused = make_weight();
      const Tensor plain = make_weight();
      // Several contributions to a half-precision total are summed apart first.
      EXPECT_EQ(run_two_passes(use, fused, true), elementSize(fused.grad_dtype()) == 2 ? 1 : 2);
      EXPECT_EQ(run_two_passes(use, plain, false), 1);
      EXPECT_THAT(fused.grad(), IsCloseTo(plain.grad(), 0));
      EXPECT_EQ(fused.grad().scalar_type(), fused.grad_dtype());
      EXPECT_EQ(fused.grad().strides(), plain.grad().strides());
    }
  }

  /// (x @ w @ w).sum(), whose gradient is [[4, 4], [8, 8]].
  Tensor tied_loss() const { return mm(mm(x, w), w).sum(); }

  /// Runs `pass` with a gradient of ones in place, and expects one ordinary accumulation.
  void expect_summed_apart(const std::function<void()>& pass) const {
    w.mutable_grad() = ones({2, 2}, options());
    const std::int64_t version = w.grad()._version();
    pass();
    EXPECT_EQ(w.grad()._version() - version, 1);
    EXPECT_THAT(w.grad(), Holds({{5, 5}, {9, 9}}));
  }

  const Tensor w = leaf({{2, 0}, {0, 2}});
  const Tensor x = constant({{1, 2}});
  Tensor seen;
};

TEST_F(AtSourceTest, IsOnByDefault) { EXPECT_TRUE(autograd::accumulate_at_source()); }

TEST_F(AtSourceTest, AgreesWithSummingApartInEveryType) {
  for (const ScalarType type : {kFloat32, kFloat64, kFloat16, kBFloat16}) {
    SCOPED_TRACE(toString(type));
    expect_same_both_ways([=] { return random_leaf({4, 4}, type); });
  }
}

TEST_F(AtSourceTest, AgreesForAColumnMajorWeight) {
  expect_same_both_ways([] { return randn({4, 4}, options()).t().requires_grad_(); });
}

TEST_F(AtSourceTest, AgreesForBFloat16WeightsWithFloat32Gradients) {
  expect_same_both_ways([] { return random_leaf({4, 4}, kBFloat16).set_grad_dtype(kFloat32); });
}

TEST_F(AtSourceTest, AgreesWithAPreassignedBuffer) {
  expect_same_both_ways([] {
    const Tensor flat = full({19}, NAN, options());
    return random_leaf({4, 4}).set_grad_buffer(flat.narrow(0, 1, 16).view({4, 4}));
  });
}

TEST_F(AtSourceTest, WritesOnlyInsideThePreassignedBuffer) {
  const Tensor flat = full({6}, NAN, options());
  w.set_grad_buffer(flat.narrow(0, 1, 4).view({2, 2}));
  tied_loss().backward();
  EXPECT_THAT(flat, Holds({NAN, 4, 4, 8, 8, NAN}));
  w.mutable_grad().reset();
  embedding(w, indices({1})).sum().backward();
  EXPECT_THAT(flat, Holds({NAN, 0, 0, 1, 1, NAN}));
}

TEST_F(AtSourceTest, GradientTypeThatNoKernelWritesIsStillHonoured) {
  for (const ScalarType type : {kFloat64, kBFloat16}) {
    w.mutable_grad().reset();
    w.set_grad_dtype(type);
    for (int pass = 0; pass < 2; ++pass) tied_loss().backward();
    EXPECT_EQ(w.grad().scalar_type(), type);
    EXPECT_THAT(w.grad(), Holds({{8, 8}, {16, 16}}));
  }
}

TEST_F(AtSourceTest, TiedWeightsGetEveryUseOfEveryPass) {
  for (const bool at_source : {true, false}) {
    const AtSource mode(at_source);
    w.mutable_grad().reset();
    tied_loss().backward();
    EXPECT_THAT(w.grad(), Holds({{4, 4}, {8, 8}}));
    tied_loss().backward();
    EXPECT_THAT(w.grad(), Holds({{8, 8}, {16, 16}}));
  }
}

TEST_F(AtSourceTest, WeightMayAlsoBeUsedByOpsThatSumApart) {
  // The rows of 2 * I, through the tied output layer, with a penalty.
  const Tensor logits = linear(embedding(w, indices({0, 0, 1})), w);
  (logits.sum() + (w * w).sum() + sparse_lookup(w, indices({1})).sum()).backward();
  EXPECT_THAT(w.grad(), Holds({{4 + 4 + 4, 4 + 2}, {2 + 4 + 1, 2 + 2 + 4 + 1}}));
}

TEST_F(AtSourceTest, WeightMayBeBothOperands) {
  const Tensor square = leaf({{1, 2}, {3, 4}});
  mm(square, square).sum().backward();
  EXPECT_THAT(square.grad(), Holds({{7, 11}, {9, 13}}));
  linear(square, square).sum().backward();
  EXPECT_THAT(square.grad(), Holds({{15, 23}, {17, 25}}));
}

TEST_F(AtSourceTest, EmptyBatchGivesZerosAndAddsNothing) {
  const Tensor buffer = full({2, 2}, NAN, options());
  w.set_grad_buffer(buffer);
  mm(zeros({0, 2}, options()), w).sum().backward();
  EXPECT_THAT(w.grad(), IsAll(0));
  tied_loss().backward();
  linear(zeros({0, 2}, options()), w).sum().backward();
  embedding(w, zeros({0}, options(kInt64))).sum().backward();
  EXPECT_THAT(w.grad(), Holds({{4, 4}, {8, 8}}));
}

TEST_F(AtSourceTest, NeedsNoMemoryForASeparateGradient) {
  const Tensor table = random_leaf({512, 256});
  const auto extra_bytes = [&](bool at_source) {
    const AtSource mode(at_source);
    const Tensor loss = linear(embedding(table, indices({1, 2})), table).sum();
    reset_peak_memory(device());
    const std::int64_t start = memory_stats(device()).in_use;
    loss.backward();
    return static_cast<std::size_t>(memory_stats(device()).peak - start);
  };
  table.sum().backward();
  const std::size_t separate = extra_bytes(false);
  // The first pass takes room for products that wait to be joined.
  const std::size_t first = extra_bytes(true);
  const std::size_t fused = extra_bytes(true);
  EXPECT_LT(first, fused + table.nbytes() * 5 / 8);
  // On CUDA, every product also takes a workspace of some MiB.
  EXPECT_LT(device().is_cuda() ? fused % (1 << 20) : fused, table.nbytes() / 4);
  EXPECT_GT(separate, fused + table.nbytes() * 3 / 4);
}

TEST_F(AtSourceTest, PostAccumulateHookRunsOnceAfterTheLastContribution) {
  variable_list sums;
  w.register_post_accumulate_grad_hook(
      [&](const Tensor& self) { sums.push_back(self.grad().clone()); });
  tied_loss().backward();
  const std::int64_t version = w.grad()._version();
  tied_loss().backward();
  EXPECT_EQ(w.grad()._version() - version, 2);
  ASSERT_EQ(sums.size(), 2U);
  EXPECT_THAT(sums[0], Holds({{4, 4}, {8, 8}}));
  EXPECT_THAT(sums[1], Holds({{8, 8}, {16, 16}}));
}

TEST_F(AtSourceTest, IsOffWhileTheLeafHasATensorHook) {
  const unsigned key = w.register_hook([&](const Tensor& grad) { seen = grad; });
  expect_summed_apart([&] { tied_loss().backward(); });
  EXPECT_THAT(seen, Holds({{4, 4}, {8, 8}}));

  w.remove_hook(key);
  const std::int64_t version = w.grad()._version();
  tied_loss().backward();
  EXPECT_EQ(w.grad()._version() - version, 2);
}

TEST_F(AtSourceTest, IsOffForAPreHookOnTheAccumulator) {
  const Tensor loss = tied_loss();
  before(accumulator(w), [&](const variable_list& grads) { seen = grads[0]; });
  expect_summed_apart([&] { loss.backward(); });
  EXPECT_THAT(seen, Holds({{4, 4}, {8, 8}}));
}

TEST_F(AtSourceTest, IsOffForAPostHookOnTheAccumulator) {
  const Tensor loss = tied_loss();
  accumulator(w)->add_post_hook([&](const variable_list& outputs, const variable_list& inputs) {
    seen = inputs[0];
    return outputs;
  });
  loss.backward();
  EXPECT_THAT(seen, Holds({{4, 4}, {8, 8}}));
}

TEST_F(AtSourceTest, IsOffForAPostHookOnTheProducer) {
  const Tensor y = mm(x, w);
  after(y.grad_fn(), [&](const variable_list& outputs) { seen = outputs[1]; });
  mm(y, w).sum().backward();
  EXPECT_THAT(seen, Holds({{2, 2}, {4, 4}}));
  EXPECT_THAT(w.grad(), Holds({{4, 4}, {8, 8}}));
}

TEST_F(AtSourceTest, IsOffWhenTheGradientOfATransposeCanBeSeen) {
  const auto look = [&](const variable_list& grads) { seen = grads[0]; };
  const std::function<void(const Tensor&)> observers[] = {
      [&](const Tensor& wt) { wt.register_hook([&](const Tensor& grad) { seen = grad; }); },
      [&](const Tensor& wt) { before(wt.grad_fn(), look); },
      [&](const Tensor& wt) { after(wt.grad_fn(), [&](const auto& out) { seen = out[0].t(); }); },
      [&](const Tensor& wt) { wt.retain_grad(); },
  };
  for (const auto& observe : observers) {
    seen.reset();
    w.mutable_grad().reset();
    const Tensor wt = w.t();
    observe(wt);
    mm(x, wt).sum().backward();
    EXPECT_THAT(wt.retains_grad() ? wt.grad() : seen, Holds({{1, 1}, {2, 2}}));
    EXPECT_THAT(w.grad(), Holds({{1, 2}, {1, 2}}));
  }
}

TEST_F(AtSourceTest, IsOffWhenATransposeIsAmongTheInputs) {
  const Tensor wt = w.t();
  autograd::backward({mm(x, wt).sum()}, {}, {}, false, {wt, w});
  EXPECT_THAT(wt.grad(), Holds({{1, 1}, {2, 2}}));
  EXPECT_THAT(w.grad(), Holds({{1, 2}, {1, 2}}));
}

TEST_F(AtSourceTest, IsOffInAnomalyMode) {
  const autograd::DetectAnomalyGuard anomaly;
  expect_summed_apart([&] { tied_loss().backward(); });
  EXPECT_ERROR(mm(constant({{NAN, 1}}), w).sum().backward(), "MmBackward0", "NaN");
}

TEST_F(AtSourceTest, IsOffInARecordedPass) {
  const Tensor old = w.mutable_grad() = ones({2, 2}, options());
  backward_recording(tied_loss());
  EXPECT_THAT(old, IsAll(1));
  EXPECT_THAT(w.grad(), Holds({{5, 5}, {9, 9}}));
  EXPECT_THAT(grad_of(std::exchange(w.mutable_grad(), {}).sum(), w), Holds({{5, 5}, {7, 7}}));
}

TEST_F(AtSourceTest, IsOffForGrad) {
  w.mutable_grad() = ones({2, 2}, options());
  EXPECT_THAT(grad_of(tied_loss(), w), Holds({{4, 4}, {8, 8}}));
  EXPECT_THAT(grad_of(mm(x, w.t()).sum(), w), Holds({{1, 2}, {1, 2}}));
  EXPECT_THAT(w.grad(), IsAll(1));
}

TEST_F(AtSourceTest, IsOffForALeafThatIsNotAmongTheInputs) {
  const Tensor input = leaf({{1, 2}});
  const Tensor loss = mm(mm(input, w), w.t()).sum() + embedding(w, indices({0})).sum();
  autograd::backward({loss}, {}, {}, false, {input});
  EXPECT_FALSE(w.grad().defined());
  EXPECT_THAT(input.grad(), Holds({{4, 4}}));
  autograd::backward({tied_loss()}, {}, {}, false, {w});
  EXPECT_THAT(w.grad(), Holds({{4, 4}, {8, 8}}));
}

TEST_F(AtSourceTest, IsOffWhenTheExistingGradientIsSparse) {
  w.mutable_grad() = sparse_rows(2, {1}, {{10, 20}});
  tied_loss().backward();
  EXPECT_THAT(w.grad(), Holds({{4, 4}, {18, 28}}));
}

TEST_F(AtSourceTest, IsOffWhenTheGradientIsTheSeed) {
  w.mutable_grad() = constant({{1, 2}, {3, 4}});
  mm(constant({{0, 1}, {1, 0}}), w).backward(w.grad());
  EXPECT_THAT(w.grad(), Holds({{4, 6}, {4, 6}}));
  embedding(w, indices({1, 0})).backward(w.grad());
  EXPECT_THAT(w.grad(), Holds({{8, 12}, {8, 12}}));
}

TEST_F(AtSourceTest, IsOffWhenAnotherNodeHasYetToReadTheGradientAsItsSeed) {
  const Tensor other = random_leaf({2, 2});
  const Tensor earlier = other * 1 + w;
  w.mutable_grad() = ones({2, 2}, options());
  autograd::backward({earlier, mm(x, w).sum()}, {w.grad(), Tensor()});
  EXPECT_THAT(w.grad(), Holds({{3, 3}, {4, 4}}));
}

TEST_F(AtSourceTest, IsOffWhenTheGradientIsAnOperand) {
  w.mutable_grad() = constant({{1, 2}, {3, 4}});
  mm(w.grad(), w).sum().backward();
  EXPECT_THAT(w.grad(), Holds({{5, 6}, {9, 10}}));
}

TEST_F(AtSourceTest, IsOffWhenAnotherNodeSavedTheGradient) {
  w.mutable_grad() = constant({{1, 2}, {3, 4}});
  const Tensor reads_gradient = (w * w.grad()).sum();
  (reads_gradient + mm(x, w).sum()).backward();
  EXPECT_THAT(w.grad(), Holds({{3, 5}, {8, 10}}));
}

TEST_F(AtSourceTest, WriteIsNoticedByAnotherGraphThatSavedTheGradient) {
  tied_loss().backward();
  const Tensor stale = (leaf(1) * w.grad()).sum();
  tied_loss().backward();
  EXPECT_ERROR(stale.backward(), "MulBackward0", "in place");
}

}  // namespace
}  // namespace accrue::test
