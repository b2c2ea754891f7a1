// The only file that uses OpenMP. Without it, tiles run in order on the calling thread.
#include "kernels/cpu/parallel.h"

#include <atomic>

#include "kernels/cpu/cpu.h"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#endif

namespace accrue::detail::kernel::cpu {
namespace {

std::atomic<int> chosen_count{0};  // 0 until it is set or first read
std::atomic<bool> forked{false};

#ifdef _OPENMP
// OpenMP's workers do not survive fork(), and the child would wait for them for ever. They may be
// the host program's, so the handler cannot wait for our own first parallel region.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

int default_count() { return omp_get_max_threads(); }
#else
int default_count() { return 1; }
#endif

}  // namespace

int thread_count() {
  if (forked.load(std::memory_order_relaxed)) return 1;
  int count = chosen_count.load(std::memory_order_relaxed);
  if (count == 0) {
    const int fallback = default_count();
    if (chosen_count.compare_exchange_strong(count, fallback)) count = fallback;
  }
  return count;
}

void set_thread_count(int count) { chosen_count = std::max(count, 1); }

void run_tiles(std::int64_t count, std::int64_t tile, TileFunction function, const void* body) {
  const std::int64_t tiles = ceil_div(count, tile);
  const auto run = [&](std::int64_t k) {
    function(body, k * tile, std::min(count, (k + 1) * tile));
  };
#ifdef _OPENMP
  if (const int threads = thread_count(); threads > 1 && count / 2 >= tile && !omp_in_parallel()) {
    // Always the whole team, because libgomp allocates and starts threads when its size changes.
    // The static schedule sends a tile to the core that had it in the previous call.
#pragma omp parallel for schedule(static) num_threads(threads)
    for (std::int64_t k = 0; k < tiles; ++k) run(k);
    return;
  }
#endif
  for (std::int64_t k = 0; k < tiles; ++k) run(k);
}

}  // namespace accrue::detail::kernel::cpu
