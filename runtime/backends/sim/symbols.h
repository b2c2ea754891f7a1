// Turning return addresses into functions, files and lines.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace accrue::detail::simulated {

struct Frame {
  /// Such as "train.cpp:12 in step(int)".
  std::string text() const;

  std::string symbol;  ///< Mangled. Empty if unknown.
  std::string source;  ///< A file and line, or else a binary and an offset in it.
};

/// The frames of a call stack, innermost first, inlined ones included. Lines need debug
/// information, and binutils' `addr2line` on the path.
std::vector<Frame> symbolize(std::span<void* const> stack);

}  // namespace accrue::detail::simulated
