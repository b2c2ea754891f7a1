// How a command ends early, and cleans up when it is told to stop.
#pragma once

#include <array>
#include <csignal>

namespace cli {

/// It is no std::exception, so that it passes the handlers that keep one failure from stopping the
/// rest of a command.
struct Interrupted {
  int signal;
};

/// Thrown by a command that has run and reported what failed.
struct ChecksFailed {
  int status = 1;  ///< For the program to exit with.
};

/// Thrown instead if the checks could neither pass nor fail.
struct Inconclusive : ChecksFailed {
  Inconclusive() : ChecksFailed{3} {}
};

/// While one lives, the signals that would end this program are only noted.
class SignalCatcher {
 public:
  SignalCatcher();
  SignalCatcher(const SignalCatcher&) = delete;
  ~SignalCatcher();

 private:
  static constexpr std::array kSignals{SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM};
  std::array<void (*)(int), kSignals.size()> previous_{};
};

/// The last that was noted, or 0.
int caught_signal();

}  // namespace cli
