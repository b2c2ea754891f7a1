#include "tests/standin/ptx/assembler.h"

#include <algorithm>
#include <cstring>

#include "tests/standin/ptx/scope.h"
#include "tests/standin/ptx/statement.h"
#include "tests/standin/ptx/warp.h"
#include "tests/standin/stop.h"

namespace standin::ptx {
namespace {

constexpr std::string_view kReturnLabel = "the end of the function";
constexpr int kMaxCallDepth = 16;

struct Variable {
  std::string_view name;
  std::size_t alignment = 1;
  std::size_t element_bytes = 0;
  std::size_t bytes = 0;  ///< 0 for an array of unknown size.
};

Variable read_variable(Lexer& lexer) {
  Variable variable;
  bool describes_pointee = false;
  while (lexer.peek().starts_with('.')) {
    const std::string_view word = lexer.next();
    if (word == ".align") {
      const std::size_t alignment = lexer.number();
      if (!describes_pointee) variable.alignment = alignment;
    } else if (const auto type = type_named(word.substr(1))) {
      variable.element_bytes = type->bytes;
    } else if (word == ".ptr") {
      describes_pointee = true;
    } else if (!describes_pointee) {
      stop("unknown PTX attribute `", word, "`");
    }
  }
  variable.name = lexer.next();
  variable.alignment = std::max(variable.alignment, variable.element_bytes);
  variable.bytes = variable.element_bytes;
  while (lexer.accept("[")) {
    variable.bytes *= lexer.at_number() ? lexer.number() : 0;
    lexer.expect("]");
  }
  return variable;
}

/// Returns the variable's offset in a space of which `used` bytes are taken.
std::size_t place(const Variable& variable, std::size_t& used) {
  const std::size_t offset = (used + variable.alignment - 1) & -variable.alignment;
  used = offset + variable.bytes;
  return offset;
}

/// Reads `(a, b, ...)`, if that comes next.
template <class ReadOne>
void read_list(Lexer& lexer, ReadOne read_one) {
  if (!lexer.accept("(")) return;
  while (!lexer.accept(")")) {
    read_one();
    lexer.accept(",");
  }
}

void jump(Warp& warp, const Instruction& instruction, Lanes lanes) {
  warp.jump(lanes, instruction.immediate);
}

// The table is the run of branches that follows.
void jump_by_index(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Row& indices = warp[instruction.operands[0]];
  const std::size_t table = warp.next_instruction();
  while (lanes != 0) {
    const auto index = static_cast<std::uint32_t>(indices[std::countr_zero(lanes)]);
    if (index >= instruction.immediate) stop("index ", index, " is outside a jump table");
    const Lanes same =
        lanes_where(lanes, [&](int lane) { return std::uint32_t(indices[lane]) == index; });
    warp.jump(same, table + index);
    lanes &= ~same;
  }
}

void leave(Warp& warp, const Instruction&, Lanes lanes) { warp.exit(lanes); }
void trap(Warp&, const Instruction&, Lanes) { stop("a trap or a failed assertion"); }

class Assembler {
 public:
  explicit Assembler(Module& module) : module_(module) {}

  Program assemble_kernel(std::string_view name) && {
    Lexer lexer = declaration(name);
    lexer.expect(".entry");
    lexer.expect(name);
    Scope scope{};
    read_list(lexer, [&] {
      lexer.expect(".param");
      const Variable variable = read_variable(lexer);
      const std::size_t offset = place(variable, program_.parameter_bytes);
      program_.parameters.push_back({offset, variable.bytes});
      scope.names[variable.name] = address(Space::Parameter, offset);
    });
    while (lexer.peek() != "{") read_launch_bound(lexer);
    read_function_body(lexer, scope);
    Statement{program_, rows_}.emit(leave);
    return std::move(program_);
  }

 private:
  Lexer declaration(std::string_view name) {
    const auto found = module_.find(name);
    if (!found) stop("unknown PTX name `", name, "`");
    return *found;
  }

  Operand address(Space space, std::size_t offset) {
    return rows_.constant(window(space) + offset);
  }

  void read_launch_bound(Lexer& lexer) {
    const std::string_view word = lexer.next();
    std::size_t product = 1;
    while (lexer.at_number() || lexer.accept(",")) product *= lexer.number();
    if (word == ".maxntid") {
      program_.max_threads = product;
    } else if (word != ".minnctapersm" && word != ".maxnreg") {
      stop("unknown PTX directive `", word, "`");
    }
  }

  void read_function_body(Lexer& lexer, Scope& parameters) {
    read_block(lexer, parameters);
    parameters.labels[kReturnLabel] = program_.code.size();
    parameters.close(program_);
  }

  void read_block(Lexer& lexer, Scope& outer) {
    Scope scope{&outer};
    lexer.expect("{");
    while (!lexer.accept("}")) {
      if (lexer.peek() == "{") {
        read_block(lexer, scope);
      } else if (lexer.peek().starts_with('.')) {
        read_directive(lexer, scope);
      } else if (!lexer.accept(";")) {
        read_statement(lexer, scope);
      }
    }
    scope.close(program_);
  }

  void read_directive(Lexer& lexer, Scope& scope) {
    if (lexer.peek() == ".loc") return lexer.skip_line();
    const std::string_view word = lexer.next();
    if (word == ".pragma") return lexer.skip_past(";");
    if (word == ".reg") return read_registers(lexer, scope);
    const Variable variable = read_variable(lexer);
    if (word == ".shared") {
      // A function has one such variable however often it is inlined.
      const auto [entry, is_new] = statics_.try_emplace(variable.name);
      if (is_new) entry->second = place_shared(variable);
    } else if (word == ".local" || word == ".param") {
      scope.names[variable.name] = address(Space::Local, place(variable, program_.local_bytes));
    } else {
      stop("unknown PTX directive `", word, "`");
    }
  }

  void read_registers(Lexer& lexer, Scope& scope) {
    lexer.next();  // Registers of every type are alike.
    do {
      const std::string_view name = lexer.next();
      if (lexer.accept("<")) {
        const auto count = static_cast<std::uint32_t>(lexer.number());
        scope.families[name] = {rows_.registers(count), count};
        lexer.expect(">");
      } else {
        scope.names[name] = rows_.registers();
      }
    } while (lexer.accept(","));
    lexer.expect(";");
  }

  Operand place_shared(const Variable& variable) {
    return address(Space::Shared,
                   variable.bytes == 0 ? kDynamicShared : place(variable, program_.shared_bytes));
  }

  Operand place_module_variable(std::string_view name) {
    Lexer lexer = declaration(name);
    const bool is_shared = lexer.next() == ".shared";
    const Variable variable = read_variable(lexer);
    if (is_shared) return place_shared(variable);
    std::size_t end = program_.tables.size();
    const std::size_t offset = place(variable, end);
    program_.tables.resize(end);
    if (lexer.accept("=")) {
      lexer.accept("{");
      for (std::size_t at = offset; at < end; at += variable.element_bytes) {
        const std::uint64_t value = lexer.number();
        std::memcpy(&program_.tables[at], &value, variable.element_bytes);
        if (!lexer.accept(",")) break;
      }
    }
    return address(Space::Table, offset);
  }

  Operand read_operand(Lexer& lexer, const Scope& scope, Statement& statement) {
    if (lexer.at_number()) return rows_.constant(lexer.number());
    const std::string_view name = lexer.next();
    if (const auto found = scope.find(name)) return *found;
    if (name == "_") return kDiscard;
    if (name == "WARP_SZ") return rows_.constant(kWarpSize);
    const std::string_view axis = lexer.peek().starts_with('.') ? lexer.next() : "";
    if (const auto special = read_special(statement, name, axis)) return *special;
    if (!statics_.contains(name)) statics_[name] = place_module_variable(name);
    return statics_[name];
  }

  Argument read_argument(Lexer& lexer, const Scope& scope, Statement& statement) {
    Argument argument;
    argument.is_negated = lexer.accept("!");
    const bool is_vector = lexer.accept("{");
    const bool is_address = lexer.accept("[");
    do {
      argument.parts.push_back(read_operand(lexer, scope, statement));
    } while (lexer.accept(is_vector ? "," : "|"));
    if (is_address && lexer.accept("+")) argument.offset = std::int64_t(lexer.number());
    if (is_address) lexer.expect("]");
    if (is_vector) lexer.expect("}");
    return argument;
  }

  void read_label(std::string_view name, Lexer& lexer, Scope& scope) {
    scope.labels[name] = program_.code.size();
    if (!lexer.accept(".branchtargets")) return;
    do {
      scope.jump_tables[name].push_back(lexer.next());
    } while (lexer.accept(","));
  }

  void read_statement(Lexer& lexer, Scope& scope) {
    Statement statement{program_, rows_};
    if (lexer.accept("@")) {
      statement.guard_flip = lexer.accept("!") ? kAllLanes : 0;
      statement.guard = read_operand(lexer, scope, statement);
    }
    statement.spelling = statement.opcode = lexer.next();
    if (lexer.accept(":")) return read_label(statement.opcode, lexer, scope);
    while (lexer.peek().starts_with('.')) {
      const std::string_view word = lexer.next();
      statement.modifiers.push_back(word.substr(1));
      statement.spelling = {statement.opcode.data(), word.data() + word.size()};
    }
    if (!read_control(lexer, scope, statement)) {
      while (lexer.peek() != ";") {
        statement.arguments.push_back(read_argument(lexer, scope, statement));
        if (!lexer.accept(",")) break;
      }
      const bool is_known = decode_move(statement) || decode_access(statement) ||
                            decode_async_copy(statement) || decode_conversion(statement) ||
                            decode_comparison(statement) || decode_collective(statement) ||
                            decode_matrix(statement) || decode_floating(statement) ||
                            decode_integer(statement);
      if (!is_known) statement.reject();
    }
    if (!statement.modifiers.empty()) statement.reject();
    lexer.expect(";");
  }

  void emit_branch(Statement& statement, Scope& scope, std::string_view label) {
    scope.branches.push_back({program_.code.size(), label});
    statement.emit(jump, {});
  }

  bool read_control(Lexer& lexer, Scope& scope, Statement& statement) {
    if (statement.is("bra")) {
      emit_branch(statement, scope, lexer.next());
    } else if (statement.is("ret")) {
      emit_branch(statement, scope, kReturnLabel);
    } else if (statement.is("brx") && statement.take("idx")) {
      const Operand index = read_operand(lexer, scope, statement);
      lexer.expect(",");
      const auto& labels = scope.jump_tables[lexer.next()];
      statement.emit(jump_by_index, {index}).immediate = std::ssize(labels);
      for (const std::string_view label : labels) emit_branch(statement, scope, label);
    } else if (statement.is("call")) {
      read_call(lexer, scope, statement);
    } else if (statement.is("exit") || statement.is("trap")) {
      statement.emit(statement.is("exit") ? leave : trap);
    } else {
      return false;
    }
    statement.take("uni");
    return true;
  }

  void read_call(Lexer& lexer, const Scope& scope, Statement& statement) {
    if (!statement.guard.is_constant) statement.reject();
    std::vector<Operand> passed;
    const auto pass = [&] { passed.push_back(read_operand(lexer, scope, statement)); };
    read_list(lexer, pass);
    lexer.accept(",");
    const std::string_view name = lexer.next();
    lexer.accept(",");
    read_list(lexer, pass);
    if (name == "__assertfail") {
      statement.emit(trap);
    } else {
      inline_function(name, passed);
    }
  }

  /// The function's result and parameters become other names for the caller's variables.
  void inline_function(std::string_view name, const std::vector<Operand>& passed) {
    if (++call_depth_ > kMaxCallDepth) stop("`", name, "` is recursive");
    Lexer lexer = declaration(name);
    Scope scope{};
    const auto bind = [&] {
      lexer.expect(".param");
      scope.names.emplace(read_variable(lexer).name, passed.at(scope.names.size()));
    };
    lexer.expect(".func");
    read_list(lexer, bind);
    lexer.expect(name);
    read_list(lexer, bind);
    lexer.accept(".noreturn");
    if (lexer.peek() != "{") stop("unknown function `", name, "`");
    read_function_body(lexer, scope);
    --call_depth_;
  }

  Module& module_;
  Program program_;
  Rows rows_{program_};
  std::unordered_map<std::string_view, Operand> statics_;
  int call_depth_ = 0;
};

}  // namespace

Program assemble(Module& module, std::string_view kernel) {
  return Assembler(module).assemble_kernel(kernel);
}

}  // namespace standin::ptx
