// The checker can fail: each wait and keep that the library makes is dropped in turn.
#include <cstdio>

#include "runtime/device/activity.h"
#include "tests/streams/spread_graph.h"
#include "tests/streams/support.h"
#include "tests/streams/tapped_machine.h"

namespace {

using detail::Purpose;
using Program = std::function<variable_list()>;
using Site = std::pair<StreamCall::Kind, Purpose>;

struct Outcome {
  std::optional<Site> dropped;
  bool raced;
  variable_list results;
};

/// Drops the library's call with this number, if there is one.
Outcome run_without(int victim, const Program& program, std::uint64_t seed) {
  Outcome outcome;
  TappedMachine machine({.devices = 2, .seed = seed, .reuse_at_once = true, .locations = false});
  int calls = 0;
  machine.tap = [&](const StreamCall& call) {
    const bool orders = call.kind == StreamCall::Wait || call.kind == StreamCall::Keep;
    if (!orders || detail::current_purpose == Purpose::Program || calls++ != victim) return true;
    outcome.dropped = {call.kind, detail::current_purpose};
    return false;
  };
  try {
    outcome.results = program();
  } catch (const Error& error) {
    // An index that was read too early is out of range.
    EXPECT_THAT(machine.races(), Not(IsEmpty())) << error.what();
  }
  outcome.raced = !machine.races().empty();
  return outcome;
}

Tensor new_leaf() { return ones({4}, sim_device()).requires_grad_(); }

/// A node reads what the caller then overwrites, and sends on no gradient.
variable_list dead_end() {
  const Tensor x = new_leaf();
  const Tensor h = x * 2;
  const Tensor far = fork_join(Stream(sim_device()), [&] {
    return with_backward(h, [x](const Tensor& grad) { return grad * x, Tensor(); });
  });
  (far + h).sum().backward();
  x.detach().zero_();
  return {x.grad().to(kCPU)};
}

/// The slot is filled for one consumer, and then taken by another.
variable_list unannounced_consumer() {
  const Stream consumer(sim_device());
  autograd::InputBuffer buffer(1);
  buffer.add(0, ones({4}, sim_device()));
  buffer.wait(consumer);
  const StreamGuard guard(consumer);
  const Tensor result = autograd::InputBuffer::variables(std::move(buffer))[0] * 2;
  return {result.to(kCPU)};
}

/// The sum is formed on neither the producers' nor the consumer's device.
variable_list third_stream() {
  const Stream maker(sim_device(0));
  const Stream far(sim_device(1));
  autograd::InputBuffer buffer(1);
  for (int i = 0; i < 2; ++i) {
    Tensor grad = on(maker, [] { return ones({4}, sim_device(0)); });
    far.wait_stream(maker);
    buffer.add(0, std::move(grad), far, far);
  }
  return {buffer[0].to(kCPU)};
}

/// The caller reads gradients from another stream, and frees them at once.
variable_list freed_results() {
  const Stream side(sim_device());
  const Tensor x = on(side, new_leaf);
  const auto loss = [&] { return on(side, [&] { return (x * x).sum(); }); };
  const Tensor returned = grad_of(loss(), x) * 2;
  loss().backward();
  const Tensor stored = std::exchange(x.mutable_grad(), Tensor()) * 2;
  return {returned.to(kCPU), stored.to(kCPU)};
}

/// The caller supplies a gradient, which another stream adds to just before it is dropped.
variable_list supplied_gradient() {
  const Stream side(sim_device());
  const Tensor x = on(side, new_leaf);
  const Tensor loss = on(side, [&] { return (x * x).sum(); });
  x.mutable_grad() = on(Stream(sim_device()), [] { return ones({4}, sim_device()); });
  Tensor seen;
  x.register_post_accumulate_grad_hook(
      [&](const Tensor& leaf) { seen = std::exchange(leaf.mutable_grad(), Tensor()).clone(); });
  loss.backward();
  return {seen.to(kCPU)};
}

/// A node on device 0 has a hook whose own kernel reads a gradient on device 1, and drops a tensor
/// that it has read.
variable_list users_node() {
  const Device far = sim_device(1);
  const Tensor x = ones({4}, far).requires_grad_();
  const variable_list results = {ones({}, sim_device()), x.detach() * 1};
  const Stream side(sim_device());
  Tensor captured = ones({}, sim_device());
  side.wait_stream(default_stream(sim_device()));
  on(side, [&] {
    attach_probe({x}, results, [&](const variable_list& /*grads*/) {
      std::exchange(captured, Tensor()) * 2;
      return variable_list{Tensor()};
    });
  });
  const Tensor seen = zeros({4}, far);
  results[1].register_hook([&](const Tensor& grad) {
    kernels::accumulate(seen.data_ptr<float>(), grad.data_ptr<float>(), 4, 1, current_stream(far));
  });
  fork_join(Stream(far), [&] { return results[1] * 3; }).sum().backward();
  return {seen.to(kCPU)};
}

TEST(Mutation, EveryDroppedWaitOrKeepIsReportedOrChangesNothing) {
  const Warnings quiet;
  std::vector<Program> programs = {dead_end,      unannounced_consumer, third_stream,
                                   freed_results, supplied_gradient,    users_node};
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    programs.emplace_back([=] { return spread_gradients(seed, kSim, 1 + seed % 2); });
  }

  struct Tally {
    int reported = 0;
    int redundant = 0;
  };
  std::map<Site, Tally> tallies;
  for (const Program& program : programs) {
    const Outcome whole = run_without(-1, program, 0);
    ASSERT_FALSE(whole.raced);
    for (int victim = 0;; ++victim) {
      const Outcome first = run_without(victim, program, 0);
      if (!first.dropped) break;
      Tally& tally = tallies[*first.dropped];
      ++(first.raced ? tally.reported : tally.redundant);
      // The simulator's numbers are a second opinion, which owes nothing to the checker's clocks.
      for (std::uint64_t seed = 1; !first.raced && seed <= 4; ++seed) {
        const Outcome again = run_without(victim, program, seed + victim);
        ASSERT_FALSE(again.raced);
        for (std::size_t i = 0; i < whole.results.size(); ++i) {
          ASSERT_TRUE(again.results.at(i).equal(whole.results[i])) << "call " << victim;
        }
      }
    }
  }

  for (const auto& [site, tally] : tallies) {
    std::printf("%s for %-30s %4d reported %4d redundant\n",
                site.first == StreamCall::Wait ? "wait" : "keep", describe(site.second),
                tally.reported, tally.redundant);
    EXPECT_GT(tally.reported, 0) << describe(site.second);
  }
  EXPECT_THAT(tallies, SizeIs(18));
}

}  // namespace
