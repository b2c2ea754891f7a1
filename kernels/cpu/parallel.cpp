// The only file that uses OpenMP. Without it, tiles run in order on the calling thread.
#include "kernels/cpu/parallel.h"

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/float_mode.h"
#include "kernels/cpu/scratch.h"
#include "kernels/per_thread.h"
#include "kernels/unload.h"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>
#endif

namespace accrue::detail::kernel::cpu {

ACCRUE_SHARED std::atomic<int> chosen_count = 0;  // 0 until it is set or first read

namespace {

struct Tiles {
  std::int64_t size() const { return ceil_div(count, tile); }
  void run(std::int64_t k) const { function(body, k * tile, std::min(count, (k + 1) * tile)); }

  std::int64_t count, tile;
  TileFunction function;
  const void* body;
};

#ifdef _OPENMP
int default_count() { return omp_get_max_threads(); }

using Clock = std::chrono::steady_clock;

/// When other programs hold the cores, a team spins for whole time slices waiting for a member that
/// is not running, and microseconds of work take milliseconds. After such a loss, the thread works
/// alone for a while, and for longer each time that it happens again.
class Backoff {
 public:
  bool allows_team(Clock::time_point now) const { return now >= resume_; }

  void record(Clock::time_point now, Clock::duration lost) {
    if (lost < kNoticeable) {
      factor_ = std::max(factor_ - 1, 1);
      return;
    }
    resume_ = now + factor_ * std::min(lost, kTimeSlices);
    factor_ = std::min(2 * factor_, kMaxFactor);
  }

 private:
  static constexpr Clock::duration kNoticeable = std::chrono::milliseconds(1);
  static constexpr Clock::duration kTimeSlices = std::chrono::milliseconds(10);
  static constexpr int kMaxFactor = 32;

  Clock::time_point resume_;
  int factor_ = 1;
};

/// A thread's OpenMP workers, ours or the host program's, do not survive fork(), and in the child
/// it would wait for them for ever. So it has a new thread, with new workers, lead its teams.
class Deputy {
 public:
  Deputy() {
    stay_loaded();
    for (sem_t* each : {&start_, &done_}) sem_init(each, 0, 0);
    std::thread([this] {
      for (;; sem_post(&done_)) {
        while (sem_wait(&start_) != 0) continue;
        job_();
      }
    }).detach();
  }

  void run(std::function<void()> job) {
    job_ = std::move(job);
    sem_post(&start_);
    while (sem_wait(&done_) != 0) continue;
  }

 private:
  sem_t start_, done_;
  std::function<void()> job_;
};

constinit thread_local Backoff backoff;
constinit thread_local bool forks_beside_threads = false;
constinit thread_local bool needs_deputy = false;
constinit thread_local Deputy* deputy = nullptr;

[[maybe_unused]] const int fork_handlers = pthread_atfork(
    [] {
      struct stat threads {};  // The folder has two links, and one for each thread.
      forks_beside_threads = stat("/proc/self/task", &threads) != 0 || threads.st_nlink != 3;
    },
    nullptr,
    [] {
      needs_deputy |= forks_beside_threads;
      deputy = nullptr;
      backoff = {};
    });

/// OpenMP's idle workers wait in its library, so that must not be unloaded with a plug-in.
[[gnu::constructor]] void keep_openmp_loaded() {
  stay_loaded(reinterpret_cast<const void*>(&omp_in_parallel));
}

/// Runs the tiles on a new team. Returns the time that the calling thread's own share took.
Clock::duration lead_team(int threads, const Tiles& tiles, femode_t mode, TeamScratch* scratch) {
  // Workers get these by value: each pointer that they follow into this thread's stack misses
  // their cache, which shows in a kernel of a few microseconds.
  const std::int64_t count = tiles.count, tile = tiles.tile;
  const TileFunction function = tiles.function;
  const void* const body = tiles.body;
  Clock::duration own_share{};
  // Always the whole team, because libgomp allocates and starts threads when its size changes.
#pragma omp parallel num_threads(threads) firstprivate(count, tile, function, body, mode, scratch)
  {
    const Tiles all{count, tile, function, body};
    const int member = omp_get_thread_num();
    const FloatModeGuard as_the_caller(mode);
    const TeamScratch::Loan memory(*scratch, member);
    const Clock::time_point began = member == 0 ? Clock::now() : Clock::time_point();
    // The static schedule sends a tile to the core that had it in the previous call.
#pragma omp for schedule(static) nowait
    for (std::int64_t k = 0; k < all.size(); ++k) all.run(k);
    if (member == 0) own_share = Clock::now() - began;
  }
  return own_share;
}

/// Returns false, having done nothing, if a team would not pay now.
bool run_on_team(const Tiles& tiles) {
  const int threads = thread_count();
  // LLVM's OpenMP forgets a thread as it ends, and crashes if a later destructor calls it.
  if (threads == 1 || works_alone || thread_is_ending() || omp_in_parallel()) return false;
  const Clock::time_point start = Clock::now();
  if (!backoff.allows_team(start)) return false;

  Clock::duration own_share{};
  const femode_t mode = current_float_mode();
  TeamScratch& scratch = TeamScratch::reserve(threads);
  const auto lead = [&] { own_share = lead_team(threads, tiles, mode, &scratch); };
  if (needs_deputy && !deputy) deputy = new Deputy;
  deputy ? deputy->run(std::cref(lead)) : lead();
  const Clock::time_point end = Clock::now();
  backoff.record(end, end - start - own_share * std::min<std::int64_t>(threads, tiles.size()));
  return true;
}
#else
int default_count() { return 1; }
#endif

}  // namespace

int thread_count() {
  int count = chosen_count.load(std::memory_order_relaxed);
  if (count == 0) {
    const int fallback = default_count();
    if (chosen_count.compare_exchange_strong(count, fallback)) count = fallback;
  }
  return count;
}

void set_thread_count(int count) { chosen_count = std::max(count, 1); }

void run_tiles(std::int64_t count, std::int64_t tile, TileFunction function, const void* body) {
  const Tiles tiles{count, tile, function, body};
#ifdef _OPENMP
  if (count / 2 >= tile && run_on_team(tiles)) return;
#endif
  for (std::int64_t k = 0; k < tiles.size(); ++k) tiles.run(k);
}

}  // namespace accrue::detail::kernel::cpu
