// Running part of a test in a forked process.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <functional>

namespace accrue::test {

/// Whether a child that runs `work` ends in time, and with true.
inline bool child_succeeds(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // Turns a hang into a failure.
    try {
      _exit(work() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace accrue::test
