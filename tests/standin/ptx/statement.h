// One PTX instruction, between the assembler that read it and the decoder that knows its meaning.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "tests/standin/ptx/program.h"

namespace standin::ptx {

struct Type {
  enum Kind : std::uint8_t { Unsigned, Signed, Float, BFloat, Predicate };

  bool is_integer() const { return kind == Unsigned || kind == Signed; }

  Kind kind;
  int bytes;
};

/// Takes a name without its dot. The untyped `b` types count as unsigned.
std::optional<Type> type_named(std::string_view name);

/// A value, an address `[part+offset]`, a vector `{parts}` or a pair `part|part`.
struct Argument {
  std::vector<Operand> parts;
  std::int64_t offset = 0;
  bool is_negated = false;
};

/// Hands out the rows of a program that is being assembled.
class Rows {
 public:
  explicit Rows(Program& program);

  Operand registers(std::uint32_t count = 1);
  Operand constant(std::uint64_t value);
  Operand constant(const Row& row);

 private:
  Program& program_;
  std::unordered_map<std::uint64_t, Operand> constants_;
};

/// A decoder takes each modifier that it understands. Any that is left stops the program.
struct Statement {
  bool is(std::string_view name) const { return opcode == name; }
  bool take(std::string_view modifier);
  /// The position in `choices` of the modifier that was taken, or -1.
  int take_any(std::initializer_list<std::string_view> choices);
  Type take_type();
  std::optional<Type> first_type() const;

  Operand operator[](std::size_t argument) const { return arguments.at(argument).parts.at(0); }

  Instruction& emit(Handler handler, std::initializer_list<Operand> operands);
  /// Passes the arguments in order.
  Instruction& emit(Handler handler);
  /// Emits into a new register, and returns that.
  Operand compute(Handler handler, std::initializer_list<Operand> sources);

  [[noreturn]] void reject() const;

  Program& program;
  Rows& rows;
  Operand guard = kTrue;
  Lanes guard_flip = 0;
  std::string_view spelling;
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Argument> arguments;
};

// Each returns false for a statement that is not of its kind.
bool decode_access(Statement& statement);
bool decode_async_copy(Statement& statement);
bool decode_collective(Statement& statement);
bool decode_comparison(Statement& statement);
bool decode_conversion(Statement& statement);
bool decode_floating(Statement& statement);
bool decode_integer(Statement& statement);
bool decode_matrix(Statement& statement);
bool decode_move(Statement& statement);

/// The value of a special register such as `%tid.x`, if `name` is one.
std::optional<Operand> read_special(Statement& statement, std::string_view name,
                                    std::string_view axis);

}  // namespace standin::ptx
