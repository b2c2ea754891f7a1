// What tests may ask of the stand-in. They find these with `dlsym`.
#include "tests/standin/model/machine.h"

using standin::Machine;

extern "C" {

int standin_has_context(int device) {
  const auto lock = Machine::lock();
  Machine& machine = Machine::get();
  return device >= 0 && device < machine.settings.devices && machine.device(device).has_context;
}

/// Counts every call that may block on a real device, whether or not work was pending.
long standin_host_waits() {
  const auto lock = Machine::lock();
  return Machine::get().host_waits;
}

long standin_launches() {
  const auto lock = Machine::lock();
  return Machine::get().launches;
}

/// Kernels, copies and fills. A graph's launch is one.
long standin_operations() {
  const auto lock = Machine::lock();
  return Machine::get().operations;
}

/// Each operation counts the bytes that it reads once, and those that it writes once.
long standin_bytes() {
  const auto lock = Machine::lock();
  return Machine::get().bytes;
}

/// From now on products only touch their operands, which is enough to count a large model's bytes.
void standin_skip_products() {
  const auto lock = Machine::lock();
  Machine::get().multiplies = false;
}

}  // extern "C"
