// Devices, streams, events and guards.
#include <thread>

#include "tests/streams/support.h"

namespace {

TEST(Devices, ExistWhileTheMachineLives) {
  EXPECT_EQ(device_count(kSim), 0);
  EXPECT_ERROR(ones({1}, "sim:0"), "Invalid device id 0", "0 sim devices", "sim::Machine");
  const sim::Machine machine({.devices = 3});
  EXPECT_EQ(device_count(kSim), 3);
  EXPECT_ERROR(sim::Machine(), "Only one machine");
  EXPECT_EQ(device_count(kSim), 3);
}

TEST(Devices, BadIndexIsNamedWithTheCount) {
  const sim::Machine machine({.devices = 2});
  const Device missing = sim_device(2);
  const std::function<void()> uses[] = {[&] { ones({1}, missing); },
                                        [&] { ones({1}).to(missing); },
                                        [&] { const Stream stream(missing); },
                                        [&] { const DeviceGuard guard(missing); },
                                        [&] { current_stream(missing); },
                                        [&] { synchronize(missing); },
                                        [&] { memory_stats(missing); },
                                        [&] { device_properties(missing); },
                                        [&] { machine.counts(2); },
                                        [&] { can_device_access_peer(kSim, 0, 2); },
                                        [&] { can_device_access_peer(kSim, 2, 0); }};
  for (const auto& use : uses) EXPECT_ERROR(use(), "Invalid device id 2", "2 sim devices");
  EXPECT_ERROR(can_device_access_peer(kSim, -2, 0), "Invalid device id -2");
}

TEST(Devices, MalformedNamesAreErrors) {
  for (const char* name :
       {"", "gpu", "sim:", "sim:x", "sim:-1", "sim:1:2", "sim:1 ", "Sim:0", "sim:99999999999"}) {
    EXPECT_ERROR(Device{name}, name);
  }
}

TEST(Devices, PeerAccessIsOneWayAndNeverToItself) {
  const sim::Machine machine({.devices = 2, .peer_access = {{true, true}, {false, true}}});
  EXPECT_TRUE(can_device_access_peer(kSim, 0, 1));
  EXPECT_FALSE(can_device_access_peer(kSim, 1, 0));
  EXPECT_FALSE(can_device_access_peer(kSim, 0, 0));
  EXPECT_TRUE(can_device_access_peer(kSim, -1, 1));
  const DeviceGuard guard(sim_device(1));
  EXPECT_FALSE(can_device_access_peer(kSim, -1, 1));
  EXPECT_TRUE(can_device_access_peer(kSim, 0, -1));

  const Tensor there = tensor({1, 2}, sim_device(0)).to(sim_device(1));
  EXPECT_EQ(machine.counts().staged_copies, 0);
  EXPECT_THAT(there.to(sim_device(0)), Holds({1, 2}));
  EXPECT_EQ(machine.counts().staged_copies, 1);
}

TEST(Devices, OldCardIsRefusedBeforeAnyWork) {
  const sim::Machine machine({.memory = 4096, .capability = {6, 1}});
  EXPECT_ERROR(ones({1}, sim_device()), "sim:0", "Simulated device", "6.1", "7.0 or later");
  EXPECT_EQ(machine.counts(), sim::Counts());
  const DeviceProperties card = device_properties(sim_device());
  EXPECT_EQ(card.capability, Capability(6, 1));
  EXPECT_EQ(card.memory, 4096);
  EXPECT_THAT(card.refusal, Not(IsEmpty()));
}

TEST(Devices, BadOptionsAreErrors) {
  EXPECT_ERROR(sim::Machine({.devices = 0}), "1 to 64", "not 0");
  EXPECT_ERROR(sim::Machine({.devices = 2, .peer_access = {{true}}}), "1 rows for 2");
  EXPECT_ERROR(sim::Machine({.peer_access = {{true, true}}}), "2 entries for 1");
  EXPECT_ERROR(sim::Machine({.memory = -1}), "negative");
  EXPECT_ERROR(sim::Machine({.faults = {.launch = -1}}), "launch -1");
}

TEST(Devices, OperandsOnTwoDevicesAreAnError) {
  const sim::Machine machine({.devices = 2});
  const Tensor a = ones({2, 2}, sim_device(0));
  for (const Tensor& b : {ones({2, 2}, sim_device(1)), ones({2, 2})}) {
    const std::string other = b.device().str();
    EXPECT_ERROR(a + b, "add", "sim:0", other);
    EXPECT_ERROR(a.mul_(b), "mul_", "sim:0", other);
    EXPECT_ERROR(mm(a, b), "mm", "sim:0", other);
    EXPECT_ERROR(cat({a, b}), "cat", "sim:0", other);
    EXPECT_ERROR(embedding(a, b.to(kInt64)), "embedding", "sim:0", other);
  }
  EXPECT_THAT(a, IsAll(1));
}

TEST(Devices, WorkOnOneTouchesNoOther) {
  const sim::Machine machine({.devices = 3});
  {
    const Tensor w = ones({4}, sim_device(1)).requires_grad_();
    for (int i = 0; i < 2; ++i) {
      fork_join(Stream(w.device()), [&] { return w * w; }).sum().backward();
    }
    EXPECT_THAT(w.grad(), IsAll(4));
  }
  EXPECT_GT(machine.counts(1).launches, 0);
  for (const int other : {0, 2}) {
    EXPECT_EQ(machine.counts(other), sim::Counts());
    EXPECT_EQ(memory_stats(sim_device(other)).reserved, 0);
  }
}

TEST(Devices, WhatOutlivesItsMachineIsAnErrorEvenUnderTheNext) {
  std::optional<sim::Machine> machine(std::in_place);
  const Stream stream(sim_device());
  const Tensor w = ones({4}, sim_device()).requires_grad_();
  const Tensor loss = fork_join(stream, [&] { return (w * w).sum(); });
  Event event;
  event.record(stream);
  machine.reset();
  for (int round = 0; round < 2; ++round, machine.emplace()) {
    const char* gone = "outlived the sim::Machine";
    EXPECT_ERROR(w * 2, gone);
    EXPECT_ERROR(w.to(kCPU), gone);
    EXPECT_ERROR(loss.item<float>(), gone);
    EXPECT_ERROR(loss.backward(), gone);
    EXPECT_ERROR(stream.synchronize(), "stream has outlived");
    EXPECT_ERROR(StreamGuard{stream}, "stream has outlived");
    EXPECT_ERROR(event.query(), "event has outlived");
    EXPECT_EQ(w.numel(), 4);
  }
}

TEST(Guards, NestAndAreRestoredByAnException) {
  const sim::Machine machine({.devices = 3});
  const Stream one(sim_device(1));
  const Stream two(sim_device(2));
  const auto nested = [&] {
    const StreamGuard outer(one);
    const StreamGuard inner(two);
    EXPECT_EQ(current_stream(sim_device(1)), one);
    EXPECT_EQ(current_stream(kSim), two);
    EXPECT_EQ(ones({1}, kSim).device(), sim_device(2));
    throw std::bad_cast();
  };
  EXPECT_THROW(nested(), std::bad_cast);
  EXPECT_EQ(current_device(kSim), 0);
  EXPECT_EQ(current_stream(sim_device(1)), default_stream(sim_device(1)));
}

TEST(Guards, BelongToTheirThread) {
  const sim::Machine machine({.devices = 2});
  const StreamGuard guard((Stream(sim_device(1))));
  std::thread([] {
    EXPECT_EQ(current_device(kSim), 0);
    EXPECT_EQ(current_stream(sim_device(1)).id(), 0);
  }).join();
}

TEST(Streams, DoNothingOnTheCpu) {
  const Stream stream((Device(kCPU)));
  const StreamGuard guard(stream);
  Event event;
  event.record(stream);
  stream.wait_event(event);
  ones({1}).record_stream(stream);
  EXPECT_TRUE(stream.query() && event.query());
  EXPECT_EQ(stream, current_stream(kCPU));
}

TEST(Streams, HostProgramsHandleNamesOneStream) {
  const sim::Machine machine;
  int handle = 0;
  const Stream stream = Stream::external(&handle, sim_device());
  EXPECT_EQ(stream, Stream::external(&handle, sim_device()));
  EXPECT_EQ(stream.handle(), &handle);
  EXPECT_THAT(fork_join(stream, [] { return ones({2}, sim_device()); }), IsAll(1));
  EXPECT_THAT(machine.races(), IsEmpty());
}

TEST(Events, WaitKeepsTheMarkThatItWasMadeWith) {
  const sim::Machine machine;
  const Stream side(sim_device());
  Event event;
  const Tensor early = on(side, [] { return ones({2}, sim_device()); });
  event.record(side);
  default_stream(sim_device()).wait_event(event);
  const Tensor late = on(side, [] { return ones({3}, sim_device()); });
  event.record(side);
  const Tensor safe = early + 1;
  EXPECT_THAT(machine.races(), IsEmpty());
  const Tensor unsafe = late + 1;
  EXPECT_THAT(machine.races(), SizeIs(1));
}

TEST(Events, PollingEndsAndCountsAsASync) {
  const auto program = [] {
    const Stream side(sim_device());
    const Tensor x = on(side, [] { return ones({2}, sim_device()) + 1; });
    while (!side.query()) std::this_thread::yield();
    EXPECT_THAT(x, IsAll(2));
  };
  EXPECT_FALSE(sim::explore(program, 8));
}

TEST(Streams, BadIndexIsRaisedByTheFirstSyncThatCoversIt) {
  const sim::Machine machine;
  const Stream side(sim_device());
  on(side, [] { return embedding(ones({3, 2}, sim_device()), tensor({7}, sim_device())); });
  EXPECT_NO_THROW(default_stream(sim_device()).synchronize());
  EXPECT_ERROR(side.synchronize(), "embedding", "index 7", "[0, 3)");
  EXPECT_NO_THROW(synchronize(sim_device()));
}

TEST(Streams, ThreadsOnTheirOwnStreamsShareALeaf) {
  const sim::Machine machine({.reuse_at_once = true, .locations = false});
  const Warnings quiet;
  const Tensor w = ones({16}, sim_device()).requires_grad_();
  synchronize(sim_device());
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      const StreamGuard guard((Stream(sim_device())));
      for (int i = 0; i < 200; ++i) (w * 2).sum().backward();
    });
  }
  for (std::thread& thread : threads) thread.join();
  synchronize(sim_device());
  EXPECT_THAT(w.grad(), IsAll(1600));
  EXPECT_THAT(machine.races(), IsEmpty());
}

TEST(Guards, MayDieInAnyOrder) {
  const sim::Machine machine({.devices = 3});
  const Stream two(sim_device(2));
  std::optional<StreamGuard> outer(Stream(sim_device(1)));
  std::optional<StreamGuard> inner(two);
  outer.reset();
  EXPECT_EQ(current_stream(kSim), two);
  inner.reset();
  EXPECT_EQ(current_stream(kSim), default_stream(sim_device(0)));
}

}  // namespace
