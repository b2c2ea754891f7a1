// Fake devices with streams, for testing your code against a CPU-only PyTorch. PyTorch's real
// stream code runs on them, and missing waits are reported. Needs C++17.
//
//     compat::fake::Accelerator accelerator;
//     at::Tensor x = at::ones({4}, accelerator.device(1));
//     c10::StreamGuard guard(accelerator.new_stream(1));
//     x.add_(1);                  // The new stream never waited for `ones`,
//     accelerator.races();        // so this has one entry.
//
// The fake takes PyTorch's only PrivateUse1 device type for the rest of the process. Create the
// first Accelerator before any backward pass, because PyTorch's engine counts devices only once.
#pragma once

#include <accrue/compat/detail/fake_private_use.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

namespace accrue::compat::fake {

/// Four fake devices, with an empty record of races. Only one Accelerator can exist at a time. In
/// the methods, `index` chooses the device.
class Accelerator {
 public:
  Accelerator() {
    [[maybe_unused]] static const bool installed = detail::PrivateUseFrontend::install();
    const detail::LockedOrder order;
    TORCH_CHECK(!detail::fake_log().in_use, "fake::Accelerator: only one can live at a time.");
    *order = {};
    detail::fake_log() = {{}, {}, {}, true};
  }
  Accelerator(const Accelerator&) = delete;
  Accelerator& operator=(const Accelerator&) = delete;
  ~Accelerator() {
    const detail::LockedOrder lock;
    detail::fake_log().in_use = false;
  }

  c10::Device device(int index = 0) const { return detail::fake_device(index); }
  c10::Stream default_stream(int index = 0) const { return detail::fake_stream(index, 0); }
  c10::Stream current_stream(int index = 0) const { return detail::current_fake_stream(index); }
  c10::Stream new_stream(int index = 0) const {
    return detail::FakeGuard().getNewStream(device(index), 0);
  }

  /// Makes later work on `waiter` wait for all that is now queued on `other`.
  void wait_stream(c10::Stream waiter, c10::Stream other) const {
    c10::Event event(other.device_type());
    event.record(other);
    event.block(waiter);
  }

  /// Makes the host wait for every device, which orders all work so far before all later work.
  void synchronize() const {
    for (int i = 0; i < detail::fake_frontend->devices; ++i)
      detail::LockedOrder()->wait_for_device(i);
  }

  /// Returns a description of each race so far: two accesses to the same memory, at least one of
  /// them a write, with no wait that orders them. Work runs immediately on the CPU, so computed
  /// values are right even where there is a race.
  std::vector<std::string> races() const {
    const detail::LockedOrder lock;
    return detail::fake_log().races;
  }

  /// Returns a description of each missing `record_stream`: a tensor that was freed while another
  /// stream could still be using it, so that a caching allocator could have reused its memory.
  std::vector<std::string> early_frees() const {
    const detail::LockedOrder lock;
    return detail::fake_log().early_frees;
  }
};

}  // namespace accrue::compat::fake
