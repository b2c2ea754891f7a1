#include "runtime/tensor/random.h"

#include <accrue/ops.h>

#include <utility>

#include "runtime/core/mutex.h"
#include "runtime/device/capture.h"

namespace accrue {
namespace {

constinit detail::Mutex generator_mutex;
constinit detail::RandomTicket next_ticket{0, 0};

}  // namespace

ACCRUE_THREAD_LOCAL detail::RandomTape* detail::random_tape = nullptr;
constinit std::atomic<int> detail::job_rank = 0;

void manual_seed(std::uint64_t seed) {
  detail::check_not_captured("manual_seed", "a seed would not be replayed. Set it before a replay");
  detail::set_random_state({static_cast<std::int64_t>(seed), 0});
}

detail::RandomTicket detail::random_state() {
  const std::lock_guard lock(generator_mutex);
  return next_ticket;
}

void detail::set_random_state(RandomTicket state) {
  const std::lock_guard lock(generator_mutex);
  next_ticket = state;
}

detail::RandomTicket detail::draw_random() {
  return random_tape ? random_tape->draw() : reserve_random(1);
}

detail::RandomTicket detail::draw_random(const char* op, Device device) {
  if (device.is_cpu()) {
    check_not_captured(op,
                       "numbers drawn on the CPU would not be replayed. Draw them on the device");
  }
  return draw_random();
}

detail::RandomTicket detail::reserve_random(std::int64_t count) {
  const std::lock_guard lock(generator_mutex);
  return {next_ticket.seed, std::exchange(next_ticket.call, next_ticket.call + count)};
}

}  // namespace accrue
