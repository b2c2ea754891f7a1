// The events, waits and keeps of InputBuffer::add, against those that PyTorch 2.8 to 2.13 make.
#include <set>

#include "tests/streams/support.h"
#include "tests/streams/tapped_machine.h"

namespace {

class ReferenceTrace : public ::testing::Test {
 protected:
  /// Adds two gradients on `home`. Each call starts with a bar; `wait` is listed third.
  std::string trace(Device home, Stream p1, Stream p2, Stream c) {
    const std::pair<Stream, const char*> names[] = {
        {c, "C"}, {p1, "P1"}, {p2, "P2"}, {current_stream(home), "K"}};
    const auto name = [&](Stream stream) -> std::string {
      return std::find_if(std::begin(names), std::end(names),
                          [&](const auto& each) { return each.first == stream; })
          ->second;
    };
    // Held throughout, so that the allocator's own events stay out of the trace.
    const Tensor first = full({4}, 1.0, home);
    const Tensor second = full({4}, 2.0, home);
    synchronize(home);

    std::string text;
    machine.tap = [&](const StreamCall& call) {
      const char* const verbs[] = {"rec ", "", "keep ", "add "};
      text.append(text.back() == '|' ? " " : ", ")
          .append(verbs[call.kind])
          .append(name(call.stream));
      if (call.kind == StreamCall::Wait) text.append("<").append(name(call.other));
      return true;
    };
    autograd::InputBuffer buffer(1);
    text += "|";
    buffer.add(0, Tensor(), p1, c);
    buffer.add(0, Tensor(first), p1, c);
    text += " |";
    buffer.add(0, Tensor(second), p2, c);
    text += " |";
    buffer.wait(c);
    machine.tap = [](const StreamCall&) { return true; };
    c.synchronize();
    EXPECT_THAT(buffer[0], IsAll(3));
    EXPECT_THAT(machine.races(), IsEmpty());
    return text;
  }

  TappedMachine machine{{.devices = 3}};
  const Device d0 = sim_device(0);
  const Device d1 = sim_device(1);
};

TEST_F(ReferenceTrace, OneStream) {
  const Stream only(d0);
  EXPECT_EQ(trace(d0, only, only, only), "| | add C |");
}

TEST_F(ReferenceTrace, ThreeStreamsOnOneDevice) {
  EXPECT_EQ(trace(d0, Stream(d0), Stream(d0), Stream(d0)),
            "| keep C, rec P1 | rec P2, C<P2, keep C, C<P1, keep C, add C |");
}

TEST_F(ReferenceTrace, FirstProducerIsTheConsumer) {
  const Stream c(d0);
  EXPECT_EQ(trace(d0, c, Stream(d0), c), "| | rec P2, C<P2, keep C, add C |");
}

TEST_F(ReferenceTrace, GradientOnTheConsumersDeviceOnly) {
  EXPECT_EQ(trace(d0, Stream(d1), Stream(d1), Stream(d0)),
            "| keep C, rec P1 | rec P2, C<P2, keep C, C<P1, keep C, add C |");
}

TEST_F(ReferenceTrace, GradientOnTheProducersDeviceOnly) {
  EXPECT_EQ(trace(d0, Stream(d0), Stream(d0), Stream(d1)),
            "| rec P1 | rec P2, P1<P2, keep P1, add P1, rec P1 | C<P1");
}

TEST_F(ReferenceTrace, GradientOnAThirdDevice) {
  EXPECT_EQ(trace(sim_device(2), Stream(d0), Stream(d0), Stream(d1)),
            "| rec P1 | rec P2, K<P2, keep K, K<P1, keep K, add K, rec K | C<K");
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
