// Gradients that cross streams and devices.
#include "bench/own/own.h"

namespace worker {
namespace {

using namespace accrue;

void require_no_race(const sim::Machine& machine) {
  require(machine.races().empty(), "the work has a race");
}

}  // namespace

Job across_streams(const Arguments& arguments, const Place& place) {
  return leaf_gradient(arguments, [&](const Tensor& leaf, const Tensor& gradient) {
    const Tensor near = leaf.view(leaf.sizes());
    const Stream side(place.device());
    side.wait_stream(place.stream());
    const StreamGuard guard(side);
    return hand_over(near, [gradient] { return gradient; });
  });
}

Job across_devices(const Arguments& arguments, const Place& place) {
  const Device own = place.device();
  const int count = device_count(own.type());
  if (count < 2) throw Skipped("it needs two devices, and there is one");
  const Device other(own.type(), (own.index() + 1) % count);
  if (const std::string_view why = device_properties(other).refusal; !why.empty()) {
    throw Skipped(other.str() + " is refused: " + std::string(why));
  }
  return leaf_gradient(arguments, [&](const Tensor& leaf, const Tensor& gradient) {
    return hand_over(leaf.to(other), [far = gradient.to(other)] { return far; });
  });
}

Job fan_in(const Arguments& arguments) {
  constexpr int kBranches = 256;
  // Only one can live at a time, and both of a case's jobs need it.
  static std::weak_ptr<sim::Machine> latest;
  std::shared_ptr<sim::Machine> machine = latest.lock();
  if (!machine) latest = machine = std::make_shared<sim::Machine>(sim::Options{.locations = false});

  const Device device("sim:0");
  const Stream main = default_stream(device);
  const Stream side = arguments.number("streams") > 1 ? Stream(device) : main;
  const Tensor leaf = ones({}, device).requires_grad_();
  const Tensor shared = leaf * 1;
  const Tensor seed = ones({}, device);
  side.wait_stream(main);
  Tensors roots(kBranches);
  const StreamGuard guard(side);
  for (Tensor& root : roots) root = shared * 2;
  const Step step = [=, seeds = Tensors(kBranches, seed)] {
    const StreamGuard caller(side);
    autograd::backward(roots, seeds, /*retain_graph=*/true);
  };
  return {step, [=] {
            step();
            synchronize(device);
            require(leaf.grad().item<float>() == 2 * kBranches, "the gradient is wrong");
            require_no_race(*machine);
          }};
}

Job checked_operations(const Arguments& arguments) {
  const Step step = [count = arguments.number("operations"),
                     locations = arguments.number("locations") != 0] {
    const sim::Machine machine({.locations = locations});
    const Device device("sim:0");
    const Stream streams[] = {default_stream(device), Stream(device), Stream(device),
                              Stream(device)};
    const Tensor rows = zeros({64, 16}, device);
    for (std::int64_t i = 0; i < count / 2; ++i) {
      const Stream stream = streams[i % 4];
      stream.wait_stream(streams[(i + 3) % 4]);
      const StreamGuard guard(stream);
      rows[i % 64].add_(rows[(i * 7 + 1) % 64] * 0.5);
    }
    synchronize(device);
    require_no_race(machine);
  };
  return {step, step};
}

}  // namespace worker
