// The PTX of one source file, as nvcc embedded it.
#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>

#include "tests/standin/ptx/lexer.h"

namespace standin::ptx {

class Module {
 public:
  /// Takes what nvcc's start-up code passes to `__cudaRegisterFatBinary`.
  explicit Module(const void* wrapper);

  /// The virtual architecture, such as 90.
  int target() const { return target_; }
  /// Reads the declaration of a kernel, function or variable, from after its linkage.
  std::optional<Lexer> find(std::string_view name);

 private:
  void index();

  std::string_view text_;
  int target_ = 0;
  std::unordered_map<std::string_view, Lexer> declarations_;
};

}  // namespace standin::ptx
