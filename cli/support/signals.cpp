#include "cli/support/signals.h"

namespace cli {
namespace {

volatile std::sig_atomic_t last_signal = 0;

}  // namespace

SignalCatcher::SignalCatcher() {
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    previous_[i] = std::signal(kSignals[i], [](int signal) { last_signal = signal; });
    if (previous_[i] == SIG_IGN) std::signal(kSignals[i], SIG_IGN);  // As under nohup.
  }
}

SignalCatcher::~SignalCatcher() {
  for (std::size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], previous_[i]);
}

int caught_signal() { return last_signal; }

}  // namespace cli
