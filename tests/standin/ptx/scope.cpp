#include "tests/standin/ptx/scope.h"

#include <charconv>

#include "tests/standin/stop.h"

namespace standin::ptx {

std::optional<Operand> Scope::find(std::string_view name) const {
  const std::size_t stem = name.find_last_not_of("0123456789") + 1;
  if (const auto family = families.find(name.substr(0, stem)); family != families.end()) {
    const auto [first, count] = family->second;
    std::uint32_t number = count;
    std::from_chars(name.data() + stem, name.data() + name.size(), number);
    if (number < count) return Operand{0, first.index + number};
  }
  if (const auto found = names.find(name); found != names.end()) return found->second;
  return outer ? outer->find(name) : std::nullopt;
}

void Scope::close(Program& program) const {
  for (const Branch& branch : branches) {
    if (const auto label = labels.find(branch.label); label != labels.end()) {
      program.code[branch.instruction].immediate = static_cast<std::int64_t>(label->second);
    } else if (outer) {
      outer->branches.push_back(branch);
    } else {
      stop("unknown PTX label `", branch.label, "`");
    }
  }
}

}  // namespace standin::ptx
