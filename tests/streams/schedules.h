// The fixture for tests of several streams that must pass on every back end.
#pragma once

#include "tests/streams/support.h"

/// Uses CUDA if ACCRUE_TEST_DEVICE names a CUDA device, and otherwise simulated devices.
class ScheduleTest : public QuietTest {
 protected:
  static DeviceType type() { return DeviceTest::device().is_cuda() ? kCUDA : kSim; }
  static Device device(int index = 0) { return {type(), index}; }

  /// On simulated devices, runs `program` under many schedules and expects no race. On CUDA, runs
  /// it once, or skips the test if there are too few cards.
  static void run(int devices, const std::function<void()>& program, int seeds = 24) {
    if (type() == kCUDA) {
      for (int i = 0; i < std::min(devices, device_count(kCUDA)); ++i) {
        const std::string_view refusal = device_properties(device(i)).refusal;
        if (!refusal.empty()) GTEST_SKIP() << device(i) << " is refused: " << refusal;
      }
      if (device_count(kCUDA) < devices) {
        GTEST_SKIP() << "It needs " << devices << " GPUs, and there are " << device_count(kCUDA);
      }
      return program();
    }
    const auto failure = sim::explore(program, seeds, {.devices = devices, .reuse_at_once = true});
    EXPECT_FALSE(failure) << *failure;
  }

  /// Keeps the current stream of a GPU busy for some milliseconds, so that a missing wait shows.
  /// The simulator needs no such help.
  static void stall(Device where) {
    if (!std::getenv("ACCRUE_TEST_STALL")) return;
    const Tensor busy = zeros({1 << 24}, where);
    for (int i = 0; i < 200; ++i) busy.add_(1);
  }
};
