// A program that knows nothing of the checker: unchanged_program DEVICE right|racy [machine]
#include <accrue/accrue.h>

#include <cstdio>
#include <optional>

int main(int argc, char** argv) try {
  using namespace accrue;
  if (argc < 3) return 2;
  std::optional<sim::Machine> machine;
  if (argc > 3) machine.emplace();
  const Device device(argv[1]);
  const Stream side(device);
  const Tensor x = ones({4}, device);
  if (std::string_view(argv[2]) == "right") side.wait_stream(current_stream(device));
  const StreamGuard guard(side);
  std::printf("sum %g\n", x.sum().item<double>());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
