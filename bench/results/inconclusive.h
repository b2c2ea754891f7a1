// The exit status for a check that can neither pass nor fail.
#pragma once

#include <cstdlib>
#include <iostream>

namespace cli::bench {

[[noreturn]] inline void exit_as_inconclusive() {
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  std::exit(3);
}

}  // namespace cli::bench
