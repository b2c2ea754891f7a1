#include "tests/standin/ptx/statement.h"

#include <algorithm>

#include "tests/standin/stop.h"

namespace standin::ptx {

std::optional<Type> type_named(std::string_view name) {
  static const auto& types = *new std::unordered_map<std::string_view, Type>{
      {"b8", {Type::Unsigned, 1}},  {"b16", {Type::Unsigned, 2}},  {"b32", {Type::Unsigned, 4}},
      {"b64", {Type::Unsigned, 8}}, {"u8", {Type::Unsigned, 1}},   {"u16", {Type::Unsigned, 2}},
      {"u32", {Type::Unsigned, 4}}, {"u64", {Type::Unsigned, 8}},  {"s8", {Type::Signed, 1}},
      {"s16", {Type::Signed, 2}},   {"s32", {Type::Signed, 4}},    {"s64", {Type::Signed, 8}},
      {"f16", {Type::Float, 2}},    {"f32", {Type::Float, 4}},     {"f64", {Type::Float, 8}},
      {"bf16", {Type::BFloat, 2}},  {"pred", {Type::Predicate, 0}}};
  const auto found = types.find(name);
  if (found == types.end()) return std::nullopt;
  return found->second;
}

Rows::Rows(Program& program) : program_(program) {
  constant(~std::uint64_t{0});  // kTrue
}

Operand Rows::registers(std::uint32_t count) {
  program_.registers += count;
  return {0, program_.registers - count};
}

Operand Rows::constant(std::uint64_t value) {
  const auto [entry, is_new] = constants_.try_emplace(value);
  if (is_new) {
    Row row;
    row.fill(value);
    entry->second = constant(row);
  }
  return entry->second;
}

Operand Rows::constant(const Row& row) {
  program_.constants.push_back(row);
  return {1, static_cast<std::uint32_t>(program_.constants.size() - 1)};
}

bool Statement::take(std::string_view modifier) {
  const auto found = std::find(modifiers.begin(), modifiers.end(), modifier);
  if (found == modifiers.end()) return false;
  modifiers.erase(found);
  return true;
}

int Statement::take_any(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (take(choice)) return static_cast<int>(&choice - choices.begin());
  }
  return -1;
}

std::optional<Type> Statement::first_type() const {
  for (const std::string_view modifier : modifiers) {
    if (const auto type = type_named(modifier)) return type;
  }
  return std::nullopt;
}

Type Statement::take_type() {
  for (const std::string_view modifier : modifiers) {
    if (const auto type = type_named(modifier); type && take(modifier)) return *type;
  }
  reject();
}

Instruction& Statement::emit(Handler handler, std::initializer_list<Operand> operands) {
  if (handler == nullptr) reject();
  Instruction& instruction = program.code.emplace_back(Instruction{handler, guard, guard_flip});
  std::copy(operands.begin(), operands.end(), instruction.operands.begin());
  return instruction;
}

Instruction& Statement::emit(Handler handler) {
  Instruction& instruction = emit(handler, {});
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].parts.size() != 1 || arguments[i].is_negated) reject();
    instruction.operands.at(i) = (*this)[i];
  }
  return instruction;
}

Operand Statement::compute(Handler handler, std::initializer_list<Operand> sources) {
  const Operand result = rows.registers();
  std::copy(sources.begin(), sources.end(), emit(handler, {result}).operands.begin() + 1);
  return result;
}

void Statement::reject() const { stop("unknown instruction `", spelling, "`"); }

}  // namespace standin::ptx
