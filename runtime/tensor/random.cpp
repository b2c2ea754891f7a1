#include "runtime/tensor/random.h"

#include <accrue/ops.h>

#include "runtime/core/mutex.h"

namespace accrue {
namespace {

constinit detail::Mutex generator_mutex;
constinit detail::RandomTicket next_ticket{0, 0};

}  // namespace

ACCRUE_THREAD_LOCAL detail::RandomTape* detail::random_tape = nullptr;

void manual_seed(std::uint64_t seed) {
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
  if (random_tape) return random_tape->draw();
  const std::lock_guard lock(generator_mutex);
  return {next_ticket.seed, next_ticket.call++};
}

}  // namespace accrue
