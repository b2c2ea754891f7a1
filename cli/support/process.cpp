#include "cli/support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <sstream>
#include <system_error>

namespace cli {
namespace {

/// A pipe that collects what a child writes. This process keeps both ends open, so that waiting
/// depends on the child's exit and not on which of its descendants still hold the pipe.
class Capture {
 public:
  Capture() {
    if (pipe2(ends_, O_CLOEXEC) != 0 || fcntl(read_end(), F_SETFL, O_NONBLOCK) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot create a pipe");
    }
  }
  Capture(const Capture&) = delete;
  ~Capture() {
    for (const int end : ends_) close(end);
  }

  int read_end() const { return ends_[0]; }
  int write_end() const { return ends_[1]; }

  /// One read empties the pipe, since no pipe holds more than `chunk_`.
  void drain_into(std::string& text) {
    constexpr std::size_t kMostKept = std::size_t{64} << 20;
    const ssize_t count = read(read_end(), chunk_.data(), chunk_.size());
    if (count > 0 && text.size() < kMostKept) text.append(chunk_.data(), count);
  }

 private:
  int ends_[2] = {-1, -1};
  std::string chunk_ = std::string(std::size_t{1} << 20, '\0');
};

}  // namespace

std::string describe_exit(int status) {
  if (WIFSIGNALED(status)) return strsignal(WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : "exit status " + std::to_string(WEXITSTATUS(status));
}

std::optional<fs::path> find_program(const std::string& name) {
  const Strings folders = contains(name, "/") ? Strings{"."} : split(environment("PATH"), ":");
  for (const fs::path folder : folders) {
    fs::path path = folder / name;
    if (access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path)) return path;
  }
  return std::nullopt;
}

Finished run(const Strings& argv, double timeout_seconds) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  constexpr int kPollMilliseconds = 5;
  constexpr Seconds kTimeToCleanUp(2);

  const SignalCatcher catcher;
  Capture output;
  Capture errors;
  const pid_t child =
      spawn(argv, {{output.write_end(), STDOUT_FILENO}, {errors.write_end(), STDERR_FILENO}});
  const Clock::time_point start = Clock::now();
  std::optional<Clock::time_point> asked_to_stop;
  bool timed_out = false;
  Finished finished;
  int status = 0;
  for (bool running = true; running;) {
    pollfd pipes[] = {{output.read_end(), POLLIN}, {errors.read_end(), POLLIN}};
    poll(pipes, 2, kPollMilliseconds);
    const Clock::time_point now = Clock::now();
    if (caught_signal() != 0 && !asked_to_stop) {
      asked_to_stop = now;
      kill(-child, caught_signal());
    }
    timed_out = timeout_seconds > 0 && now - start > Seconds(timeout_seconds);
    if (timed_out || now - asked_to_stop.value_or(now) > kTimeToCleanUp) kill(-child, SIGKILL);
    running = waitpid(child, &status, WNOHANG) == 0;
    output.drain_into(finished.output);
    errors.drain_into(finished.errors);
  }
  if (caught_signal() != 0) {
    kill(-child, SIGKILL);
    throw Interrupted{caught_signal()};
  }
  std::ostringstream timeout;
  timeout << "timed out after " << timeout_seconds << " s";
  finished.problem = timed_out ? timeout.str() : describe_exit(status);
  return finished;
}

Finished run_checked(const Strings& argv, const std::string& failure, double timeout_seconds) {
  Finished finished = run(argv, timeout_seconds);
  if (!finished.ok()) throw ToolError(failure, finished);
  return finished;
}

}  // namespace cli
