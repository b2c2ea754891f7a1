#include "cli/support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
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

pid_t spawn(const Strings& argv, const std::vector<Inherited>& descriptors) {
  std::vector<char*> pointers(argv.size() + 1);
  for (std::size_t i = 0; i < argv.size(); ++i) pointers[i] = const_cast<char*>(argv[i].c_str());

  std::signal(SIGCHLD, SIG_DFL);  // If it is inherited as ignored, exit statuses are lost.
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const auto [ours, as] : descriptors) posix_spawn_file_actions_adddup2(&files, ours, as);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  pid_t child = 0;
  const int error =
      posix_spawnp(&child, argv.front().c_str(), &files, &attributes, pointers.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot run " + in_quotes(argv[0]));
  }
  return child;
}

std::string describe_exit(int status) {
  if (WIFSIGNALED(status)) return strsignal(WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : "exit status " + std::to_string(WEXITSTATUS(status));
}

std::optional<fs::path> find_program(const std::string& name) {
  const Strings folders = contains(name, "/") ? Strings{"."} : split(environment("PATH"), ":");
  for (const fs::path folder : folders) {
    const fs::path path = folder / name;
    if (access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path)) return path;
  }
  return std::nullopt;
}

Strings find_compiler(std::string name) {
  if (name.empty()) name = environment("CXX");
  if (name.empty()) name = "c++";
  if (find_program(name)) return {name};
  // Such as CXX="ccache g++".
  if (Strings words = split(name, " "); !words.empty() && find_program(words[0])) return words;
  throw std::runtime_error("cannot find the compiler " + in_quotes(name) +
                           ". Install one (g++ on Debian and Ubuntu), or name it with --cxx");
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

}  // namespace cli
