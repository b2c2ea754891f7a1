#include "bench/driver/workers.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <system_error>

#include "cli/support/process.h"

namespace cli::bench {
namespace {

/// Moves a new descriptor clear of the numbers under which workers inherit theirs.
int set_apart(int descriptor, const char* action) {
  const int moved = descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, worker::kArena + 1);
  if (moved < 0) throw std::system_error(errno, std::generic_category(), action);
  close(descriptor);
  return moved;
}

/// A profiler follows only a real path, but this program may have been replaced since it started.
std::string own_program() {
  const fs::path link = "/proc/self/exe", path = fs::read_symlink(link);
  return fs::exists(path) ? path : link;
}

}  // namespace

Workers::Workers(double timeout_seconds)
    : timeout_seconds_(timeout_seconds),
      arena_(set_apart(memfd_create("accrue-bench", 0), "cannot create shared memory")) {}

Workers::Process Workers::start(const Worker& who) const {
  const std::string threads = std::to_string(who.threads);
  for (const char* name : {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"}) {
    setenv(name, threads.c_str(), /*replace=*/1);
  }
  int ends[2] = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  for (int& end : ends) end = set_apart(end, "cannot create a socket");
  const Strings argv = who.command.empty()
                           ? Strings{own_program(), "bench", "worker", who.device, threads}
                           : concat({who.command, {threads}});
  const pid_t id = spawn(
      argv,
      {{ends[1], worker::kChannel}, {arena(), worker::kArena}, {STDERR_FILENO, STDOUT_FILENO}});
  close(ends[1]);
  return {id, ends[0]};
}

Workers::Process& Workers::resume(const Worker& who) {
  if (!processes_.contains(who)) processes_.emplace(who, start(who));
  Process& process = processes_.at(who);
  if (process.id != running_) {
    if (running_ != 0 && !profiled_) kill(-running_, SIGSTOP);
    kill(-process.id, SIGCONT);
    running_ = process.id;
  }
  return process;
}

bool Workers::answers_in_time(const Process& process, double seconds) {
  constexpr int kTurnsPerSecond = 5;
  pollfd channel{process.channel, POLLIN};
  for (double turn = 0; seconds == 0 || turn < seconds * kTurnsPerSecond; ++turn) {
    if (caught_signal() != 0) throw Interrupted{caught_signal()};
    if (poll(&channel, 1, 1000 / kTurnsPerSecond) > 0) return true;
  }
  return false;
}

worker::Message Workers::ask(const Worker& who, const worker::Message& request) {
  Process& process = resume(who);
  process.has_jobs = request.front() != "clear";
  std::optional<worker::Message> reply;
  if (worker::send(process.channel, request)) {
    // A peer may compile while it makes a job, and compiling has no time limit.
    const bool may_compile = !who.command.empty() && who.pool.empty() && request.front() == "make";
    if (!answers_in_time(process, may_compile || profiled_ ? 0 : timeout_seconds_)) {
      end(who);
      throw WorkerHung("it took more than the --timeout of " + worker::to_text(timeout_seconds_) +
                       " s");
    }
    reply = worker::receive(process.channel);
  }
  if (!reply) {
    const std::string how = end(who);
    throw WorkerLost(how.empty() ? "it called exit" : "it crashed: " + how);
  }
  if (reply->at(0) == "skipped") throw worker::Skipped(reply->at(1));
  if (reply->at(0) != "ok") throw WorkFailed(reply->at(1), reply->size() > 2 ? reply->at(2) : "");
  return {reply->begin() + 1, reply->end()};
}

void Workers::clear() {
  for (const auto& [who, process] : std::map(processes_)) {
    try {
      if (process.has_jobs) ask(who, {"clear"});
    } catch (const WorkerLost&) {
      // Its jobs are gone all the same.
    }
  }
}

std::string Workers::end(const Worker& who) {
  const auto entry = processes_.extract(who);
  if (entry.empty()) return "";
  const Process& process = entry.mapped();
  if (profiled_) shutdown(process.channel, SHUT_WR);
  int status = 0;
  pid_t ended = 0;
  while (profiled_ && ended == 0 && caught_signal() == 0) {
    kill(-process.id, SIGCONT);
    poll(nullptr, 0, /*timeout=*/10);
    ended = waitpid(process.id, &status, WNOHANG);
  }
  if (ended == 0) {
    kill(-process.id, SIGKILL);
    waitpid(process.id, &status, 0);
  }
  close(process.channel);
  if (running_ == process.id) running_ = 0;
  return describe_exit(status);
}

void Workers::end_all() {
  while (!processes_.empty()) end(Worker(processes_.begin()->first));
}

}  // namespace cli::bench
