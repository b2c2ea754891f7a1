// What the rows of the op table share.
#include "tests/ops/op_cases.h"

#include <sstream>

namespace accrue::test {

OpCases joined(const std::vector<OpCases>& tables) {
  OpCases all;
  for (const OpCases& table : tables) all.insert(all.end(), table.begin(), table.end());
  return all;
}

std::string OpCase::title() const {
  std::ostringstream text;
  text << name << " on";
  for (const Input& input : inputs) text << ' ' << IntArrayRef(input.sizes);
  return text.str();
}

Arrays OpCase::arrays() const {
  Arrays all;
  int made = 0;
  for (const Input& input : inputs) {
    Array& array = all.emplace_back(Array{input.sizes, input.values});
    for (; std::ssize(array.values) < count_of(input.sizes); ++made) {
      // 112 magnitudes in [1/4, 2), of at most 7 bits, in a scattered order.
      const double magnitude = (16 + (made * 41 + 30) % 112) / 64.0;
      const bool negative = input.kind == Input::Kind::Real && made * 3 % 7 < 3;
      array.values.push_back(negative ? -magnitude : magnitude);
    }
  }
  return all;
}

}  // namespace accrue::test
