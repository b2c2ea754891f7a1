// What must hold of any file, for both fuzzers.
#pragma once

#include <stdexcept>

#include "tests/io/bytes.h"
#include "tests/io/frozen.h"

namespace accrue::test {

/// Returns whether the file loads as a checkpoint. Anything that it throws is a fault.
inline bool try_file(const std::string& path) {
  bool adam = false;
  try {
    const safetensors::File file(path);
    adam = file.metadata("accrue/optimizer/kind") == "Adam";
    for (const std::string_view name : file.names()) file.read(name);
  } catch (const Error&) {
  }

  FrozenRun run(adam);
  const auto progress = [&] {
    std::int64_t changes = run.batch + run.accumulator.position() + run.accumulator.windows();
    for (const Tensor& each : {run.w, run.table, run.unused, run.seen}) changes += each._version();
    return std::pair(changes, run.optimizer->param_groups()[0].options().get_lr());
  };
  const auto before = progress();
  try {
    load_checkpoint(path, run.state());
  } catch (const Error& error) {
    if (progress() == before) return false;
    throw std::logic_error(std::string("a failed load changed the run: ") + error.what());
  }
  run.batch = 0;
  run.advance_to(3);
  return true;
}

}  // namespace accrue::test
