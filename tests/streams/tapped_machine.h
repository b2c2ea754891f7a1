// Simulated devices whose stream calls a test can watch, and drop.
#pragma once

#include <functional>

#include "runtime/backends/sim/simulator.h"
#include "runtime/device/platform.h"

namespace accrue::test {

struct StreamCall {
  enum Kind { Record, Wait, Keep, Launch };

  Kind kind;
  Stream stream;
  Stream other;  ///< For a wait, where its event was recorded.
};

/// Like sim::Machine. The rest of the library believes that a dropped call was made.
class TappedMachine {
 public:
  explicit TappedMachine(const sim::Options& options) {
    auto backend = std::make_unique<Tapped>(options, *this);
    simulator_ = backend.get();
    platform_ = detail::Platform::install("TappedMachine", kSim, std::move(backend));
  }
  TappedMachine(const TappedMachine&) = delete;
  TappedMachine& operator=(const TappedMachine&) = delete;
  ~TappedMachine() {
    platform_->retire();
    simulator_->shut_down();
  }

  std::vector<sim::Race> races() const { return simulator_->races(); }

  /// Returns false to drop a wait or a keep.
  std::function<bool(const StreamCall&)> tap = [](const StreamCall&) { return true; };

 private:
  class Tapped final : public detail::Simulator {
   public:
    Tapped(const sim::Options& options, TappedMachine& owner) : Simulator(options), owner_(owner) {}

    void record(void* event, detail::Queue queue) override {
      owner_.tap({StreamCall::Record, recorded_on_[event] = queue.stream});
      Simulator::record(event, queue);
    }
    void wait(detail::Queue queue, void* event) override {
      if (owner_.tap({StreamCall::Wait, queue.stream, recorded_on_[event]})) {
        Simulator::wait(queue, event);
      }
    }
    bool record_stream(void* data, detail::Queue queue) override {
      return owner_.tap({StreamCall::Keep, queue.stream}) && Simulator::record_stream(data, queue);
    }
    void launch(const char* op, detail::kernel::Op kernel, const detail::kernel::Call& call,
                detail::Queue queue) override {
      owner_.tap({StreamCall::Launch, queue.stream});
      Simulator::launch(op, kernel, call, queue);
    }

   private:
    TappedMachine& owner_;
    std::map<void*, Stream> recorded_on_;
  };

  detail::Simulator* simulator_;
  detail::Ref<detail::Platform> platform_;
};

}  // namespace accrue::test
