// Trains a model that spans two devices, with two branches that overlap on the first.
//
//     two_devices [sim|cuda] [trace.json]
#include <accrue/accrue.h>

#include <fstream>
#include <iostream>
#include <optional>
#include "examples/hardware.h"

namespace {

using namespace accrue;

struct Model : nn::Module {
  Model(Device first, Device second) : side(first), far(second) {
    to(first);
    head->to(second);
  }

  // The forward pass is yours to order. Backward then orders itself.
  Tensor forward(const Tensor& x) {
    const Stream main = current_stream(side.device());
    const Tensor h = stem(x);
    Tensor b;
    side.wait_stream(main);  // h is ready before the side stream reads it.
    {
      const StreamGuard guard(side);
      b = right(h).tanh();
    }
    const Tensor a = left(h).tanh();
    main.wait_stream(side);  // b is ready before the main stream reads it,
    b.record_stream(main);   // and its memory is not reused until that is done.
    return head((a + b).to(far));
  }

  Stream side;
  Device far;
  nn::Linear stem = register_module("stem", nn::Linear(8, 16));
  nn::Linear left = register_module("left", nn::Linear(16, 16));
  nn::Linear right = register_module("right", nn::Linear(16, 16));
  nn::Linear head = register_module("head", nn::Linear(16, 1));
};

/// Returns the last step's loss.
float train(DeviceType type, const char* trace_file) {
  const Device first(type, 0), second(type, 1);
  Model model(first, second);
  optim::Adam optimizer(model.parameters(), optim::AdamOptions(0.01));
  const Tensor x = randn({64, 8}, first);
  const Tensor y = x.sum(1, /*keepdim=*/true).sin().to(second);
  const auto loss_of = [&](int row) {
    return mse_loss(model.forward(x.narrow(0, row, 16)), y.narrow(0, row, 16)) / 4;
  };

  Tensor total;
  for (int step = 0; step <= 200; ++step) {
    optimizer.zero_grad();
    total = zeros({}, second);
    for (int row = 0; row < 64; row += 16) {
      const Tensor loss = loss_of(row);
      loss.backward();
      total += loss.detach();
    }
    optimizer.step();
    if (step % 50 == 0) std::cout << "step " << step << ": loss " << total.item<float>() << '\n';
  }

  const Tensor loss = loss_of(0);
  const autograd::Trace trace;
  loss.backward();
  std::cout << '\n' << trace;
  if (trace_file) {
    std::ofstream file(trace_file);
    trace.write_json(file);
    if (!file.flush()) throw Error(std::string("cannot write ") + trace_file);
  }
  return total.item<float>();
}

}  // namespace

int main(int argc, char** argv) try {
  const DeviceType type = Device(argc > 1 ? argv[1] : "sim").type();
  std::optional<sim::Machine> machine;
  if (type == kSim) machine.emplace(sim::Options{.devices = 2});
  if (device_count(type) < 2) {
    std::cout << "Skipped: this needs 2 " << type << " devices, and there are "
              << device_count(type) << ".\n";
    return kSkipped;
  }
  if (is_refused({type, 0}) || is_refused({type, 1})) return kSkipped;
  const float loss = train(type, argc > 2 ? argv[2] : nullptr);
  const std::vector<sim::Race> races = machine ? machine->races() : std::vector<sim::Race>();
  for (const sim::Race& race : races) std::cerr << race << '\n';
  return races.empty() && loss < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
