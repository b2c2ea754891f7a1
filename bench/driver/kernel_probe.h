// Checks a kernel at the sizes, alignments and values that its timed cases may not have.
#pragma once

#include <set>

#include "bench/driver/workers.h"

namespace cli::bench {

/// For one kernel, with one pair of types, on one device.
struct KernelProbe {
  Worker who;
  worker::Arguments kernel;  ///< Its job's arguments, without the operands' layout.
  bool takes_stride = true;
  /// Whether it may crash or throw, given a misaligned operand or no elements. accrue/bench.h never
  /// asked a kernel to take those. A wrong sum is a fault even there.
  bool may_refuse = false;

  // From its cases.
  std::set<int> threads;
  std::int64_t largest = 0;

  struct Verdict {
    std::string fault;              ///< Empty if it is right.
    std::int64_t least_offset = 1;  ///< It refuses terms whose offset is no multiple of this.
    std::string offset_error;       ///< What it did with those terms.
    std::set<std::string> refused;  ///< Each kind of operand, such as "a size of 0".
  };
  std::optional<Verdict> verdict;

  /// Runs the probe the first time, which needs the arena and workers that have no job. Throws
  /// worker::Skipped if the kernel refuses terms at that offset, or std::runtime_error for a fault.
  /// Returns a note on what else it refused, or nothing.
  std::string admit(Workers& workers, std::int64_t offset);
};

}  // namespace cli::bench
