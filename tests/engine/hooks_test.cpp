// Tensor, node and post-accumulate hooks, and retain_grad: what each sees, and when.
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

class HooksTest : public DeviceTest {
 protected:
  void note(const std::string& who, const Tensor& value) {
    log.push_back(who + " " + (value.defined() ? std::to_string(value.item<int>()) : "nothing"));
  }

  /// One hook of every kind, registered in the reverse of the order in which they run.
  void hook_everything(const Tensor& w, const NodePtr& node) {
    after(node, [this](const variable_list&) { log.emplace_back("post"); });
    w.register_post_accumulate_grad_hook(
        [this](const Tensor& self) { note("accumulated", self.grad()); });
    node->add_pre_hook([this](const variable_list& grads) {
      note("pre", grads[0]);
      return variable_list{grads[0].defined() ? grads[0] + 1 : grads[0]};
    });
    w.register_hook([this](const Tensor& grad) {
      note("tensor", grad);
      return grad.defined() ? grad * 10 : grad;
    });
  }

  Log log;
};

TEST_F(HooksTest, KindsRunInAFixedOrderOnALeaf) {
  const Tensor w = leaf(1);
  const NodePtr node = accumulator(w);
  hook_everything(w, node);
  (2 * w + 3 * w).backward();
  EXPECT_EQ(log, (Log{"tensor 5", "pre 50", "accumulated 51", "post"}));
  (2 * w + 3 * w).backward();
  EXPECT_THAT(w.grad(), Holds(102));
}

TEST_F(HooksTest, AllKindsRunWhenTheGradientIsUndefined) {
  const Tensor w = leaf(1);
  const NodePtr node = accumulator(w);
  hook_everything(w, node);
  sending(w, [] { return Tensor(); }).backward();
  EXPECT_EQ(log, (Log{"tensor nothing", "pre nothing", "accumulated nothing", "post"}));
}

TEST_F(HooksTest, AllKindsRunForALeafFrozenAfterTheForwardPass) {
  const Tensor w = leaf(1);
  const Tensor loss = w * 5;
  hook_everything(w, accumulator(w));
  w.requires_grad_(false);
  loss.backward();
  EXPECT_EQ(log, (Log{"tensor 5", "pre 50", "accumulated nothing", "post"}));
}

TEST_F(HooksTest, HooksOnALeafOutliveTheGraphButThoseOnItsNodeDoNot) {
  const Tensor w = leaf(1);
  hook_everything(w, accumulator(w));
  (5 * w).backward();
  EXPECT_EQ(log, (Log{"tensor 5", "accumulated 50"}));
}

TEST_F(HooksTest, HooksOfOneKindChainInOrderOfRegistration) {
  const Tensor w = leaf(1);
  const Tensor y = w * 1;
  // Each hook appends a digit.
  for (const int digit : {7, 8}) w.register_hook([=](const Tensor& g) { return g * 10 + digit; });
  for (const int digit : {5, 6}) {
    y.grad_fn()->add_post_hook([=](variable_list outputs, const variable_list&) {
      outputs[0] = outputs[0] * 10 + digit;
      return outputs;
    });
  }
  for (const int digit : {3, 4}) {
    y.grad_fn()->add_pre_hook(
        [=](const variable_list& grads) { return variable_list{grads[0] * 10 + digit}; });
  }
  for (const int digit : {1, 2}) y.register_hook([=](const Tensor& g) { return g * 10 + digit; });
  for (const char* name : {"first", "second"}) {
    w.register_post_accumulate_grad_hook([this, name](const Tensor&) { log.emplace_back(name); });
  }
  y.backward(constant(0));
  EXPECT_THAT(w.grad(), Holds(12345678));
  EXPECT_EQ(log, (Log{"first", "second"}));
}

TEST_F(HooksTest, PostHookSeesTheNodesInputsAndOutputs) {
  const Tensor y = leaf(1) * 3;
  y.grad_fn()->add_post_hook([&](const variable_list& outputs, const variable_list& inputs) {
    note("in", inputs[0]);
    note("out", outputs[0]);
    return outputs;
  });
  (y * 2).backward();
  EXPECT_EQ(log, (Log{"in 2", "out 6"}));
}

TEST_F(HooksTest, RetainedGradientIsTakenAfterTensorHooksAndBeforePreHooks) {
  const Tensor w = leaf(1);
  const Tensor y = w * 1;
  y.register_hook([](const Tensor& grad) { return grad * 2; });
  y.retain_grad();
  y.grad_fn()->add_pre_hook([](const variable_list& g) { return variable_list{g[0] * 5}; });
  y.register_hook([](const Tensor& grad) { return grad * 3; });
  y.backward();
  EXPECT_TRUE(y.retains_grad());
  EXPECT_THAT(y.grad(), Holds(6));
  EXPECT_THAT(w.grad(), Holds(30));
}

TEST_F(HooksTest, RetainedGradientSumsOutOfPlaceAndSharesNoMemory) {
  const Tensor w = leaf({1, 2});
  const Tensor y = w + 1;
  y.retain_grad();
  y.retain_grad();
  const Tensor seed = constant({1, 2});
  y.backward(seed);
  const Tensor first = y.mutable_grad();  // NOLINT(*-copy-initialization)
  EXPECT_FALSE(first.is_alias_of(seed));
  y.backward(seed);
  EXPECT_THAT(first, Holds({1, 2}));
  EXPECT_THAT(y.grad(), Holds({2, 4}));
  EXPECT_THAT(w.grad(), Holds({2, 4}));
}

TEST_F(HooksTest, RetainedTensorMayDieBeforeThePass) {
  const Tensor w = leaf(1);
  Tensor y = w * 2;
  y.retain_grad();
  y = y + 1;
  y.backward();
  EXPECT_THAT(w.grad(), Holds(2));
}

TEST_F(HooksTest, InPlaceOpMovesTheRetainedGradientButNotTheHook) {
  const Tensor y = leaf(1) * 1;
  y.retain_grad();
  y.register_hook([&](const Tensor& grad) { note("earlier", grad); });
  y.mul_(5);
  y.register_hook([&](const Tensor& grad) { note("later", grad); });
  (y * 2).backward();
  EXPECT_THAT(y.grad(), Holds(2));
  EXPECT_EQ(log, (Log{"later 2", "earlier 10"}));
}

TEST_F(HooksTest, RetainedGradientOfAViewFollowsAChangeToItsBase) {
  const Tensor base = leaf({1, 2}) * 1;
  const Tensor view = base[1];
  view.retain_grad();
  base.mul_(5);
  (view * 3).backward();
  EXPECT_THAT(view.grad(), Holds(3));
}

TEST_F(HooksTest, HookOnOneResultSeesOnlyThatResultsGradient) {
  const Tensor w = leaf({1, 2});
  const variable_list parts = w.split(1);
  parts[1].register_hook([](const Tensor& grad) { return grad * 10; });
  parts[0].retain_grad();
  (parts[0] * 2 + parts[1] * 3).backward();
  EXPECT_THAT(w.grad(), Holds({2, 30}));
  EXPECT_THAT(parts[0].grad(), Holds({2}));
}

TEST_F(HooksTest, RemovedHooksDoNotRun) {
  const Tensor w = leaf(1);
  const Tensor y = w * 1;
  const auto twice = [](const Tensor& grad) { return grad * 2; };
  const unsigned on_leaf = w.register_hook(twice);
  const unsigned on_result = y.register_hook(twice);
  y.register_hook([](const Tensor& grad) { return grad * 3; });
  w.remove_hook(w.register_post_accumulate_grad_hook([](const Tensor&) { ADD_FAILURE(); }));
  const std::uintptr_t on_node =
      y.grad_fn()->add_post_hook([](const variable_list& outputs, const variable_list&) {
        return variable_list(outputs.size());
      });
  w.remove_hook(on_leaf);
  y.remove_hook(on_result);
  EXPECT_TRUE(y.grad_fn()->del_post_hook(on_node));
  EXPECT_FALSE(y.grad_fn()->del_post_hook(on_node));
  y.backward();
  EXPECT_THAT(w.grad(), Holds(3));
  EXPECT_ERROR(w.remove_hook(4321), "remove_hook", "4321");
}

TEST_F(HooksTest, HookMayRemoveItselfAndAddOthers) {
  const Tensor w = leaf(1);
  unsigned key = 0;
  key = w.register_hook([&, name = std::string(100, 'a')](const Tensor&) {
    w.remove_hook(key);
    for (int i = 0; i < 20; ++i) w.register_hook([](const Tensor&) {});
    log.push_back(name);
  });
  for (int pass = 0; pass < 2; ++pass) (w * 2).backward();
  EXPECT_EQ(log, Log{std::string(100, 'a')});
  EXPECT_THAT(w.grad(), Holds(4));
}

TEST_F(HooksTest, HookAddedDuringThePassSeesTheWholeGradient) {
  const Tensor w = leaf(1);
  const Tensor loss =
      on_backward(w, [&] { w.register_hook([&](const Tensor& grad) { note("late", grad); }); }) +
      w * 2;
  loss.backward();
  EXPECT_EQ(log, Log{"late 3"});
}

TEST_F(HooksTest, PostAccumulateHookMayStepAndClearTheLeaf) {
  const Tensor w = leaf({{2}});
  w.register_post_accumulate_grad_hook([](const Tensor& self) {
    self.sub_(self.grad(), 0.125);
    self.mutable_grad().reset();
  });
  const Tensor x = leaf({{1}});
  mm(mm(x, w), w).backward();
  EXPECT_THAT(w, Holds({{1.5}}));
  EXPECT_THAT(x.grad(), Holds({{4}}));
  EXPECT_FALSE(w.grad().defined());
}

TEST_F(HooksTest, HookIsDifferentiatedInARecordedPass) {
  const Tensor w = leaf(3);
  const Tensor y = w * 1;
  const unsigned key = y.register_hook([](const Tensor& grad) { return grad * grad; });
  const Tensor first = recorded_grad_of(y * y, w);
  y.remove_hook(key);
  EXPECT_THAT(first, Holds(36));
  EXPECT_THAT(grad_of(first, w), Holds(24));
}

TEST_F(HooksTest, ReplacementOfAnotherShapeIsAnError) {
  for (const bool on_leaf : {true, false}) {
    const Tensor w = leaf({1, 2});
    const Tensor y = w * w;
    (on_leaf ? w : y).register_hook([](const Tensor&) { return constant({1, 2, 3}); });
    EXPECT_ERROR(y.sum().backward(), "[3]", "[2]");
  }
}

TEST_F(HooksTest, NodeHookThatReturnsTheWrongCountIsAnError) {
  const Tensor w = leaf(1);
  const Tensor early = w.exp();
  early.grad_fn()->add_pre_hook([](const variable_list&) { return variable_list(); });
  EXPECT_ERROR(early.backward(), "ExpBackward0", "0");
  const Tensor late = w.exp();
  late.grad_fn()->add_post_hook(
      [](const variable_list&, const variable_list&) { return variable_list(4); });
  EXPECT_ERROR(late.backward(), "ExpBackward0", "4");
}

TEST_F(HooksTest, NeedATensorThatGetsAGradient) {
  const auto nothing = [](const Tensor&) {};
  EXPECT_ERROR(constant(1).register_hook(nothing), "register_hook", "require");
  EXPECT_ERROR(constant(1).retain_grad(), "retain_grad", "require");
  EXPECT_ERROR((leaf(1) * 2).register_post_accumulate_grad_hook(nothing), "leaf");
}

TEST_F(HooksTest, TheKeyOfARemovedHookNeverRemovesALaterOne) {
  const Tensor w = leaf(1);
  const Tensor y = w * 1;
  const auto twice = [](const variable_list& outputs, const variable_list&) {
    return variable_list{outputs[0] * 2, Tensor()};
  };
  std::vector<std::uintptr_t> spent;
  for (int i = 0; i < 10; ++i) {
    spent.push_back(y.grad_fn()->add_post_hook(twice));
    EXPECT_TRUE(y.grad_fn()->del_post_hook(spent.back()));
  }
  y.grad_fn()->add_post_hook(twice);
  for (const std::uintptr_t key : spent) EXPECT_FALSE(y.grad_fn()->del_post_hook(key));
  y.backward();
  EXPECT_THAT(w.grad(), Holds(2));
}

TEST_F(HooksTest, ManyHooksKeepTheirOrderAsOthersAreRemoved) {
  constexpr int kHooks = 30000;
  const Tensor w = leaf(1);
  std::vector<int> ran;
  std::vector<unsigned> keys(kHooks);
  for (int i = 0; i < kHooks; ++i) {
    keys[i] = w.register_hook([&, i](const Tensor&) {
      ran.push_back(i);
      w.remove_hook(keys[i]);
    });
  }
  std::vector<int> even;
  for (int i = 0; i < kHooks; i += 2) {
    even.push_back(i);
    w.remove_hook(keys[kHooks - 1 - i]);
  }
  w.backward();
  w.backward();
  EXPECT_EQ(ran, even);
}

}  // namespace
}  // namespace accrue::test
