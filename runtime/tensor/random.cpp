#include "runtime/tensor/random.h"

#include <accrue/cuda.h>
#include <accrue/ops.h>

#include <utility>

#include "runtime/core/mutex.h"
#include "runtime/device/capture.h"

namespace accrue {
namespace detail {

struct DefaultGenerator {
  Mutex mutex;
  RandomTicket next{0, 0};
  std::optional<int> job_rank;
  std::optional<std::int64_t> unchecked_owner;  // Of a restored state.
};
ACCRUE_SHARED DefaultGenerator default_generator;

}  // namespace detail

namespace {

using detail::default_generator;

/// The caller holds the mutex.
void adapt_to_rank(int rank) {
  constexpr std::uint64_t kMix = 0x9E3779B97F4A7C15;
  if (std::exchange(default_generator.unchecked_owner, std::nullopt).value_or(rank) == rank) return;
  default_generator.next.seed = static_cast<std::int64_t>(
      (static_cast<std::uint64_t>(default_generator.next.seed) + 1) * kMix + rank);
}

}  // namespace

ACCRUE_THREAD_LOCAL detail::RandomTape* detail::random_tape = nullptr;

void manual_seed(std::uint64_t seed) {
  detail::check_not_captured("manual_seed", "a seed would not be replayed. Set it before a replay");
  const detail::RandomTicket state{static_cast<std::int64_t>(seed), 0};
  if (!detail::random_tape || !detail::random_tape->reseed(state)) detail::set_random_state(state);
}

void cuda::manual_seed(std::uint64_t seed) { accrue::manual_seed(seed); }

detail::RandomTicket detail::random_state() {
  const std::lock_guard lock(default_generator.mutex);
  return default_generator.next;
}

void detail::set_random_state(RandomTicket state) {
  const std::lock_guard lock(default_generator.mutex);
  default_generator.next = state;
  default_generator.unchecked_owner.reset();
}

std::optional<int> detail::job_rank() {
  const std::lock_guard lock(default_generator.mutex);
  return default_generator.job_rank;
}

void detail::set_job_rank(int rank) {
  const std::lock_guard lock(default_generator.mutex);
  if (!default_generator.job_rank) adapt_to_rank(default_generator.job_rank.emplace(rank));
}

void detail::restore_random_state(RandomTicket state, std::int64_t owner, std::optional<int> rank) {
  const std::lock_guard lock(default_generator.mutex);
  default_generator.next = state;
  default_generator.unchecked_owner = owner;
  if (rank) adapt_to_rank(*rank);
}

detail::RandomTicket detail::draw_random() {
  return random_tape ? random_tape->draw() : reserve_random(1);
}

detail::RandomTicket detail::draw_random(const char* op, Device device,
                                         const std::optional<Generator>& generator) {
  if (generator && generator->defined()) {
    check_not_captured(op, "a Generator's numbers would not be replayed. Use the default one");
    return draw_random(*generator);
  }
  if (device.is_cpu()) {
    check_not_captured(op,
                       "numbers drawn on the CPU would not be replayed. Draw them on the device");
  }
  return draw_random();
}

detail::RandomTicket detail::reserve_random(std::int64_t count) {
  const std::lock_guard lock(default_generator.mutex);
  return {default_generator.next.seed,
          std::exchange(default_generator.next.call, default_generator.next.call + count)};
}

}  // namespace accrue
