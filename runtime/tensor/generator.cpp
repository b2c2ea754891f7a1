// Generators other than the default one.
#include <accrue/tensor.h>

#include <cstring>
#include <random>

#include "runtime/core/mutex.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/random.h"

namespace accrue {
namespace detail {

struct GeneratorState {
  using Position = std::array<std::int64_t, 2>;  // A RandomTicket's seed and call.

  static GeneratorState& of(const char* op, const Generator& generator) {
    ACCRUE_CHECK(generator.defined(), op, ": the generator is undefined. Give it a seed.");
    return *generator.state_;
  }
  /// Returns the position, and moves on by `calls`.
  Position advance(std::int64_t calls) {
    const std::lock_guard lock(mutex);
    return {next[0], std::exchange(next[1], next[1] + calls)};
  }
  void move_to(Position position) {
    if (random_tape && random_tape->is_repeating()) return;
    const std::lock_guard lock(mutex);
    next = position;
  }

  Mutex mutex;
  Position next{};
};

namespace {

RandomTicket next_ticket_of(const Generator& generator) {
  const auto [seed, call] = GeneratorState::of("Generator", generator).advance(1);
  return {seed, call};
}

}  // namespace

RandomTicket RandomTape::draw_from(const Generator& generator) { return next_ticket_of(generator); }

RandomTicket draw_random(const Generator& generator) {
  return random_tape ? random_tape->draw_from(generator) : next_ticket_of(generator);
}

}  // namespace detail

using detail::GeneratorState;

Generator::Generator(std::uint64_t seed) : state_(std::make_shared<GeneratorState>()) {
  state_->next = {static_cast<std::int64_t>(seed), 0};
}

void Generator::set_current_seed(std::uint64_t seed) const {
  GeneratorState::of("set_current_seed", *this).move_to({static_cast<std::int64_t>(seed), 0});
}

std::uint64_t Generator::current_seed() const {
  return static_cast<std::uint64_t>(GeneratorState::of("current_seed", *this).advance(0)[0]);
}

std::uint64_t Generator::seed() const {
  std::random_device source;
  const std::uint64_t chosen = std::uniform_int_distribution<std::uint64_t>()(source);
  set_current_seed(chosen);
  return chosen;
}

Tensor Generator::get_state() const {
  const GeneratorState::Position position = GeneratorState::of("get_state", *this).advance(0);
  Tensor bytes = detail::allocate("get_state", std::int64_t{sizeof(position)}, kUInt8, kCPU);
  std::memcpy(bytes.data_ptr(), position.data(), sizeof(position));
  return bytes;
}

void Generator::set_state(const Tensor& state) const {
  GeneratorState::Position position;
  const detail::TensorImpl& bytes = detail::strided_impl("set_state", state);
  ACCRUE_CHECK(bytes.dtype == kUInt8 && bytes.count == sizeof(position) && bytes.contiguous &&
                   bytes.device.is_cpu(),
               "set_state: needs the 16 bytes that get_state gave, not ", detail::Describe{state},
               ".");
  std::memcpy(position.data(), bytes.data, sizeof(position));
  GeneratorState::of("set_state", *this).move_to(position);
}

Generator Generator::clone() const {
  Generator copy(0);
  copy.state_->next = GeneratorState::of("Generator::clone", *this).advance(0);
  return copy;
}

}  // namespace accrue
