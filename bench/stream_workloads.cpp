#include "bench/stream_workloads.h"

#include <accrue/accrue.h>

namespace bench {
namespace {

using namespace accrue;

void require_no_race(const sim::Machine& machine) {
  if (!machine.races().empty()) throw Error("the workload has a race");
}

Job operations(int64_t count, bool locations) {
  return {[=] {
    const sim::Machine machine({.locations = locations});
    const Device device("sim:0");
    const Stream streams[] = {default_stream(device), Stream(device), Stream(device),
                              Stream(device)};
    const Tensor rows = zeros({64, 16}, device);
    for (int64_t i = 0; i < count / 2; ++i) {
      const Stream stream = streams[i % 4];
      stream.wait_stream(streams[(i + 3) % 4]);
      const StreamGuard guard(stream);
      rows[i % 64].add_(rows[(i * 7 + 1) % 64] * 0.5);
    }
    synchronize(device);
    require_no_race(machine);
  }};
}

}  // namespace

Job fan_in(const std::vector<int64_t>& arguments) {
  const auto machine = std::make_shared<sim::Machine>(sim::Options{.locations = false});
  const Device device("sim:0");
  const Stream main = default_stream(device);
  const Stream side = arguments[1] > 1 ? Stream(device) : main;
  const Tensor shared = ones({}, device).requires_grad_() * 1;
  const Tensor seed = ones({}, device);
  side.wait_stream(main);
  std::vector<Tensor> roots(arguments[0]);
  const StreamGuard guard(side);
  for (Tensor& root : roots) root = shared * 2;
  return {[=, seeds = std::vector<Tensor>(roots.size(), seed)] {
    const StreamGuard caller(side);
    autograd::backward(roots, seeds, /*retain_graph=*/true);
    require_no_race(*machine);
  }};
}

Job checked_operations(const std::vector<int64_t>& arguments) {
  return operations(arguments[0], false);
}

Job located_operations(const std::vector<int64_t>& arguments) {
  return operations(arguments[0], true);
}

}  // namespace bench
