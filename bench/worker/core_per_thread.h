// Keeps a worker's threads apart while it is timed.
#pragma once

#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <vector>

namespace worker {

/// Threads that are woken together are often put on one core, where each spins through its time
/// slice waiting for the other. While this lives, the calling thread has a core to itself, and the
/// others are dealt out over the rest.
class CorePerThread {
 public:
  CorePerThread() {
    if (sched_getaffinity(0, sizeof allowed_, &allowed_) != 0) return;
    const int own = sched_getcpu();
    std::vector<int> others;
    for (int step = 1; step < CPU_SETSIZE; ++step) {
      if (const int core = (own + step) % CPU_SETSIZE; CPU_ISSET(core, &allowed_))
        others.push_back(core);
    }
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      threads_.push_back(std::stoi(task.path().filename()));
    }
    if (others.empty() || threads_.size() == 1) threads_.clear();
    std::size_t turn = 0;
    for (const pid_t thread : threads_) {
      cpu_set_t one{};
      CPU_SET(thread == getpid() ? own : others[turn++ % others.size()], &one);
      sched_setaffinity(thread, sizeof one, &one);
    }
  }
  CorePerThread(const CorePerThread&) = delete;
  ~CorePerThread() {
    for (const pid_t thread : threads_) sched_setaffinity(thread, sizeof allowed_, &allowed_);
  }

 private:
  cpu_set_t allowed_{};
  std::vector<pid_t> threads_;
};

}  // namespace worker
