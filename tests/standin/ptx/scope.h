// The names that are declared between one pair of braces.
#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>

#include "tests/standin/ptx/program.h"

namespace standin::ptx {

struct Scope {
  /// `%r<count>`, which declares `%r0` and those that follow.
  struct Family {
    Operand first;
    std::uint32_t count;
  };

  /// A branch whose label may be still to come.
  struct Branch {
    std::size_t instruction;
    std::string_view label;
  };

  /// A register, or the address of a variable. It may be from an outer scope.
  std::optional<Operand> find(std::string_view name) const;
  /// Points the branches at their labels, and leaves the rest to the outer scope.
  void close(Program& program) const;

  Scope* outer;
  std::unordered_map<std::string_view, Operand> names;
  std::unordered_map<std::string_view, Family> families;
  std::unordered_map<std::string_view, std::size_t> labels;
  std::unordered_map<std::string_view, std::vector<std::string_view>> jump_tables;
  std::vector<Branch> branches;
};

}  // namespace standin::ptx
