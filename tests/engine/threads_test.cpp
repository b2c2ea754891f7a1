// Backward passes on several threads, and in a forked child.

#include <atomic>
#include <latch>
#include <thread>

#include "tests/support/child.h"
#include "tests/support/emulator.h"
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

/// Runs `work(0)` to `work(count - 1)` at once.
void in_parallel(int count, const std::function<void(int)>& work) {
  std::latch start(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(work(i));
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(Threads, NodesRunOnTheThreadThatCalledBackward) {
  std::thread::id ran_on;
  const Tensor y =
      on_backward(ones({}, requires_grad()), [&] { ran_on = std::this_thread::get_id(); });
  in_parallel(1, [&](int) {
    y.backward();
    EXPECT_EQ(ran_on, std::this_thread::get_id());
  });
}

TEST(Threads, GradModeBelongsToTheThread) {
  const NoGradGuard no_grad;
  in_parallel(1, [](int) { EXPECT_TRUE(GradMode::is_enabled()); });
}

TEST(Threads, SharedLeafLosesNoContribution) {
  const Tensor w = ones({16}, requires_grad());
  in_parallel(8, [&](int) {
    for (int pass = 0; pass < 1000; ++pass) w.sum().backward();
  });
  EXPECT_THAT(w.grad(), IsAll(8000));
}

TEST(Threads, DirectSparseAndOrdinaryWritesToOneLeafLoseNothing) {
  const Tensor x = ones({1, 8});
  const Tensor rows = arange(8);
  for (int round = 0; round < 10; ++round) {
    const Tensor w = ones({8, 8}, requires_grad());
    std::atomic<int> hook_runs = 0;
    w.register_post_accumulate_grad_hook([&](const Tensor&) { ++hook_runs; });
    in_parallel(5, [&](int thread) {
      for (int pass = 0; pass < 50; ++pass) {
        const Tensor y = thread == 0   ? linear(x, w)
                         : thread == 1 ? mm(x, w.t())
                         : thread == 2 ? embedding(w, rows)
                         : thread == 3 ? sparse_lookup(w, rows)
                                       : w * 1;
        y.sum().backward();
      }
    });
    EXPECT_THAT(w.grad(), IsAll(250));
    EXPECT_EQ(hook_runs, 250);
  }
}

TEST(Threads, PassesOverlapEvenInsideTheHooksOfOneLeaf) {
  const Tensor w = ones({}, requires_grad());
  // Neither thread gets past a latch until the other has reached it.
  std::latch in_node(2);
  std::latch in_hook(2);
  std::latch after_accumulating(2);
  w.register_hook([&](const Tensor&) { in_hook.arrive_and_wait(); });
  w.register_post_accumulate_grad_hook(
      [&](const Tensor&) { after_accumulating.arrive_and_wait(); });
  in_parallel(2, [&](int) { on_backward(w, [&] { in_node.arrive_and_wait(); }).backward(); });
  EXPECT_THAT(w.grad(), Holds(2));
}

TEST(Threads, ExceptionReachesOnlyItsOwnCaller) {
  const Tensor w = ones({}, requires_grad());
  in_parallel(4, [&](int thread) {
    const std::string name = "thread " + std::to_string(thread);
    for (int pass = 0; pass < 200; ++pass) {
      if (thread % 2 == 0) {
        EXPECT_ERROR(on_backward(w, [&] { throw Error(name); }).backward(), name);
      } else {
        (w * 1).backward();
      }
    }
  });
  EXPECT_THAT(w.grad(), Holds(400));
}

TEST(Threads, RetainedGraphMayBeShared) {
  const Tensor w = full({4}, 3.0, requires_grad());
  const Tensor base = w * w;
  base[0].mul_(2);
  const Tensor shared = autograd::checkpoint([](const Tensor& in) { return in.relu(); }, base);
  shared.retain_grad();
  in_parallel(4, [&](int thread) {
    for (int pass = 0; pass < 100; ++pass) {
      const Tensor loss = (shared + shared).sum();
      if (thread == 0) {
        EXPECT_THAT(autograd::grad({loss}, {w}, {}, true)[0], Holds({24, 12, 12, 12}));
      } else {
        backward_retaining(loss);
      }
    }
  });
  EXPECT_THAT(w.grad(), Holds({7200, 3600, 3600, 3600}));
  EXPECT_THAT(shared.grad(), IsAll(800));
}

struct Square : autograd::Function<Square> {
  static Tensor forward(AutogradContext* ctx, const Tensor& x) {
    ctx->save_for_backward({x});
    return x * x;
  }
  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    return {grads[0] * 2 * ctx->get_saved_variables()[0]};
  }
};

TEST(Threads, SharedGraphThatIsNotRetainedGivesWholeGradientsOrErrors) {
  for (int round = 0; round < 100; ++round) {
    const Tensor w = full({4096}, 3.0, requires_grad());
    const Tensor loss = (round % 2 == 0 ? (w + 0) * (w + 0) : Square::apply(w + 0)).sum();
    std::atomic<int> finished = 0;
    in_parallel(3, [&](int) {
      try {
        loss.backward();
        ++finished;
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), HasSubstr("retain_graph"));
      }
    });
    ASSERT_GE(finished, 1);
    EXPECT_TRUE(equal(w.grad(), full({4096}, 6.0 * finished)));
  }
}

TEST(Threads, ViewWhoseBaseChangedMayBeUsedByAll) {
  for (int round = 0; round < 50; ++round) {
    const Tensor w = ones({2}, requires_grad());
    const Tensor base = w + 1;
    const Tensor view = base[1];
    base.mul_(3);
    in_parallel(3, [&](int) { backward_retaining(view * 2); });
    EXPECT_THAT(w.grad(), Holds({0, 18}));
  }
}

TEST(Threads, GraphMayBeBuiltRunAndFreedOnDifferentThreads) {
  const Tensor w = ones({}, requires_grad());
  variable_list parts(4);
  in_parallel(4, [&](int thread) {
    parts[thread] = w;
    for (int i = 0; i < 500; ++i) parts[thread] = parts[thread] + w;
  });
  in_parallel(1, [&](int) { stack(parts).sum().backward(); });
  in_parallel(4, [&](int thread) { parts[3 - thread].reset(); });
  EXPECT_THAT(w.grad(), Holds(4 * 501));
  EXPECT_EQ(w.use_count(), 1U);
}

TEST(Threads, HookMayWaitForAPassOnAnotherThread) {
  const Tensor w = ones({}, requires_grad());
  const Tensor shared = w * 2;
  const Tensor y = on_backward(shared, [&] { in_parallel(1, [&](int) { shared.backward(); }); });
  (y + shared * 10).backward();
  EXPECT_THAT(w.grad(), Holds(24));
}

TEST(Fork, ChildRunsBackwardAfterTheParentUsedItsWorkers) {
  SKIP_IF_CHILD_CANNOT_START_THREADS();
  // Large enough to be split among threads, which the child does not inherit.
  const auto step_is_right = [] {
    const Tensor w = ones({512, 512}, requires_grad());
    (mm(ones({256, 512}), w) * 2).sum().backward();
    return equal(w.grad(), full({512, 512}, 512.0));
  };
  const int threads = get_num_threads();
  set_num_threads(2);
  EXPECT_TRUE(step_is_right());
  EXPECT_TRUE(child_succeeds(step_is_right));
  set_num_threads(threads);
}

}  // namespace
}  // namespace accrue::test
