// The public Accumulator.
#include "runtime/train/window.h"

namespace accrue {

using detail::Window;

namespace {

const detail::WindowCounters& counters_of(const Accumulator& accumulator) {
  return Window::of("Accumulator", accumulator).counters();
}

}  // namespace

Accumulator::Accumulator(const std::vector<Tensor>& parameters, const AccumulatorOptions& options)
    : window_(std::make_unique<Window>(parameters, options)) {}

Accumulator::Accumulator(Accumulator&&) noexcept = default;
Accumulator& Accumulator::operator=(Accumulator&&) noexcept = default;
Accumulator::~Accumulator() = default;

bool Accumulator::backward(const Tensor& loss, double weight) {
  return Window::of("Accumulator::backward", *this).backward(loss, weight);
}

bool Accumulator::flush() { return Window::of("Accumulator::flush", *this).flush(); }
void Accumulator::discard() { Window::of("Accumulator::discard", *this).discard(); }

std::int64_t Accumulator::position() const { return counters_of(*this).position; }
double Accumulator::weight() const { return counters_of(*this).weight; }
std::int64_t Accumulator::windows() const { return counters_of(*this).windows; }
std::int64_t Accumulator::skipped() const { return counters_of(*this).skipped; }
std::optional<double> Accumulator::grad_norm() const { return counters_of(*this).grad_norm; }
double Accumulator::loss_scale() const { return counters_of(*this).loss_scale; }
Tensor Accumulator::flat_gradients() const { return Window::of("Accumulator", *this).flat(); }

}  // namespace accrue
