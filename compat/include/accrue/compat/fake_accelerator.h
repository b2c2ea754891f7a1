// Devices with streams for a CPU-only PyTorch, on which its real stream code runs and missing waits
// are reported. For your tests. C++17.
//
//     compat::fake::Accelerator accelerator;
//     at::Tensor x = at::ones({4}, accelerator.device(1));
//     c10::StreamGuard guard(accelerator.new_stream(1));
//     x.add_(1);                  // never waited for `ones`,
//     accelerator.races();        // so this has one entry
//
// It takes PyTorch's one PrivateUse1 device for the rest of the process. Make the first before any
// backward pass, since PyTorch's engine counts devices only once.
#pragma once

#include <accrue/compat/detail/fake_private_use.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

namespace accrue::compat::fake {

/// Four devices, which start with no history. Only one can live at a time.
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

  /// Orders all work so far before all that follows.
  void synchronize() const {
    for (int i = 0; i < detail::fake_frontend->devices; ++i)
      detail::LockedOrder()->wait_for_device(i);
  }

  /// A sentence for each use of memory that did not wait for an earlier one, where either writes.
  /// Work runs at once, so the numbers are right even then.
  std::vector<std::string> races() const {
    const detail::LockedOrder lock;
    return detail::fake_log().races;
  }

  /// One for each tensor that a caching allocator could have reused while another stream had it.
  std::vector<std::string> early_frees() const {
    const detail::LockedOrder lock;
    return detail::fake_log().early_frees;
  }
};

}  // namespace accrue::compat::fake
