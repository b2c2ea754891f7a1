// The events, waits and keeps of InputBuffer::add, against those that PyTorch makes.
#include <set>

#include "compat/suite/reference_traces.h"
#include "tests/streams/support.h"
#include "tests/streams/tapped_machine.h"

namespace {

using autograd::StreamDesign;

TEST(ReferenceTrace, BothDesignsMakeTheCallsThatPyTorchMakes) {
  for (const StreamDesign design : {StreamDesign::Torch27, StreamDesign::Torch28}) {
    const Following guard(design);
    for (const reference::Arrangement& each : reference::kArrangements) {
      SCOPED_TRACE(each.name);
      TappedMachine machine({.devices = 3});
      reference::Recorder<Stream> trace(each, [](int i) { return Stream(sim_device(i)); });
      // Held throughout, so that the allocator's own events stay out of the trace.
      const Tensor grad = ones({4}, sim_device(each.gradient_device));
      synchronize(grad.device());

      autograd::InputBuffer buffer(1);
      const auto quiet = std::exchange(machine.tap, [&](const StreamCall& call) {
        trace.note(call);
        return true;
      });
      for (const Stream producer : {trace.first, trace.second}) {
        trace.next_call();
        buffer.add(0, Tensor(), producer, trace.consumer);
        buffer.add(0, Tensor(grad), producer, trace.consumer);
      }
      machine.tap = quiet;
      EXPECT_EQ(trace.text, design == StreamDesign::Torch27 ? each.up_to_2_7 : each.from_2_8);

      buffer.wait(trace.consumer);
      trace.consumer.synchronize();
      EXPECT_THAT(buffer[0], IsAll(2));
      EXPECT_THAT(machine.races(), IsEmpty());
    }
  }
}

using Designs = QuietTest;

TEST_F(Designs, OrdinaryProgramIsRightUnderBoth) {
  const auto program = [] {
    const StreamGuard caller((Stream(sim_device(0))));
    const Tensor x = ones({4}, sim_device(0)).requires_grad_();
    const Tensor h = x * x;
    const Tensor far = fork_join(Stream(sim_device(0)), [&] { return h * 3; });
    ((far + h).to(sim_device(1)).sum() + h.to(sim_device(1)).sum()).backward();
    EXPECT_THAT(x.grad(), IsAll(10));
  };
  for (const StreamDesign design : {StreamDesign::Torch27, StreamDesign::Torch28}) {
    const Following guard(design);
    const auto failure = sim::explore(program, 20, {.devices = 2});
    EXPECT_FALSE(failure) << *failure;
  }
}

TEST_F(Designs, GradientFromASideStreamOfAnotherDeviceRacesOnlyUnderTheOld) {
  const auto program = [] {
    const Device near = sim_device(0), far = sim_device(1);
    const Tensor x = ones({4}, far).requires_grad_();
    const Tensor y = ones({}, near);
    // A correct node by the rules of 2.8: its own stream follows all the work that it queues.
    attach_probe({x}, {y}, [&](const variable_list&) {
      const Stream side(far);
      const Tensor grad = on(side, [&] { return full({4}, 7.0, far); });
      current_stream(near).wait_stream(side);
      return variable_list{grad};
    });
    y.backward();
    return x.grad().cpu();
  };
  EXPECT_FALSE(sim::explore(program, 20, {.devices = 2}));
  const Following guard(StreamDesign::Torch27);
  const auto failure = sim::explore(program, 1, {.devices = 2});
  ASSERT_TRUE(failure);
  EXPECT_THAT(failure->races, Not(IsEmpty()));
}

using Waiting = QuietTest;

TEST_F(Waiting, OneStreamNeedsNoEventWaitOrKeep) {
  for (const bool side : {false, true}) {
    const sim::Machine machine;
    const StreamGuard guard(side ? Stream(sim_device()) : default_stream(sim_device()));
    nn::Sequential model(nn::Linear(4, 4), nn::GELU(), nn::LayerNorm(Sizes{4}));
    model->to(sim_device());
    optim::AdamW optimizer(model->parameters());
    for (int step = 0; step < 3; ++step) {
      const Tensor h = model(randn({2, 4}, sim_device()));
      (model(h) + h).sum().backward();
      optimizer.step();
    }
    const sim::Counts counts = machine.counts();
    EXPECT_GT(counts.launches, 0);
    EXPECT_EQ(counts,
              (sim::Counts{.allocations = counts.allocations, .launches = counts.launches}));
  }
}

TEST_F(Waiting, BackwardNeverBlocksTheHost) {
  const sim::Machine machine({.devices = 2, .peer_access = no_peers(2)});
  const Tensor w = ones({4, 4}, sim_device(0)).requires_grad_();
  const Tensor rows = tensor({1, 1, 3}, sim_device(0));
  for (int pass = 0; pass < 2; ++pass) {
    const Tensor far = fork_join(Stream(sim_device(0)), [&] { return embedding(w, rows); });
    (mm(far, w).to(sim_device(1)).sum() + w.to(sim_device(1)).sum()).backward();
  }
  EXPECT_GT(machine.counts().waits, 0);
  EXPECT_EQ(machine.counts().host_waits, 0);
}

TEST_F(Waiting, TwoProducersRunInEitherOrder) {
  std::set<std::string> orders;
  const auto program = [&] {
    std::string order;
    const Tensor x = ones({4}, sim_device()).requires_grad_();
    const auto producer = [&](char name) {
      return with_backward(x, [&order, name](const Tensor& grad) {
        sim::launch("mark", {.reads = {grad}}, [&order, name] { order += name; });
        return grad * 1;
      });
    };
    // The side stream's node is queued first, and the consumer's own must not wait for it.
    const Tensor near = producer('c');
    (near + fork_join(Stream(sim_device()), [&] { return producer('p'); })).sum().backward();
    EXPECT_THAT(x.grad(), IsAll(2));
    orders.insert(order);
  };
  EXPECT_FALSE(sim::explore(program, 32, {.locations = false}));
  EXPECT_THAT(orders, ElementsAre("cp", "pc"));
}

TEST_F(Waiting, UsersNodeCountsAsReadingItsGradientEvenUnseen) {
  const sim::Machine machine;
  const Tensor a = ones({4}, sim_device()).requires_grad_();
  const Tensor b = ones({4}, sim_device()).requires_grad_();
  const Tensor near = b.view({4});
  const void* read = nullptr;
  const Tensor far = fork_join(Stream(sim_device()), [&] {
    return with_backward(a, [&](const Tensor& grad) { return read = grad.data_ptr(), Tensor(); });
  });
  ((near + far) * 2).sum().backward();
  EXPECT_THAT(b.grad(), IsAll(2));
  EXPECT_NE(b.grad().data_ptr(), read);
}

TEST_F(Waiting, SlicesOfOneGradientBufferDoNotSerialiseStreams) {
  const auto waits_with = [](bool one_buffer) {
    const sim::Machine machine;
    const Stream streams[] = {Stream(sim_device()), Stream(sim_device())};
    const Tensor flat = zeros({16, 4}, sim_device());
    variable_list roots;
    for (int i = 0; i < 16; ++i) {
      const Tensor w = ones({4}, sim_device()).requires_grad_();
      w.set_grad_buffer(one_buffer ? flat[i] : flat[i].clone());
      streams[i % 2].wait_stream(default_stream(sim_device()));
      roots.push_back(on(streams[i % 2], [&] { return (w * 2).sum(); }));
    }
    const std::int64_t before = machine.counts().waits;
    autograd::backward(roots);
    EXPECT_THAT(machine.races(), IsEmpty());
    return machine.counts().waits - before;
  };
  EXPECT_EQ(waits_with(true), waits_with(false));
}

}  // namespace
