// The op table: one row for each operation and interesting shape. op_table_test.cpp holds every row
// to the same promises, so a new operation needs only a row.
#pragma once

#include <accrue/accrue.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/ops/reference.h"

namespace accrue::test {

struct Input {
  enum class Kind { Real, Positive, Constant, Integer, Bool };

  /// Only these have a gradient.
  bool is_variable() const { return kind == Kind::Real || kind == Kind::Positive; }

  Kind kind;
  Sizes sizes;
  Values values;  ///< Made up for a variable, unless given.
};

inline Input real(Sizes sizes, Values values = {}) {
  return {Input::Kind::Real, std::move(sizes), std::move(values)};
}
inline Input positive(Sizes sizes) { return {Input::Kind::Positive, std::move(sizes), {}}; }
inline Input fixed(Sizes sizes, Values values) {
  return {Input::Kind::Constant, std::move(sizes), std::move(values)};
}
inline Input integers(Sizes sizes, Values values) {
  return {Input::Kind::Integer, std::move(sizes), std::move(values)};
}
inline Input flags(Sizes sizes, Values values) {
  return {Input::Kind::Bool, std::move(sizes), std::move(values)};
}

using Tensors = std::vector<Tensor>;
using In = const Tensors&;
using Operation = std::function<Tensor(In)>;

struct OpCase {
  /// The name and the inputs' sizes.
  std::string title() const;
  /// The inputs' values. Those that are made up are exact in every floating type, and differ in
  /// magnitude from each other and from zero, so that finite differences meet no corner.
  Arrays arrays() const;

  std::string name;
  std::vector<Input> inputs;
  Operation run;
  Reference reference;
  /// Of a result without a gradient. Any other has the variables' type.
  std::optional<ScalarType> type;
};

using OpCases = std::vector<OpCase>;

OpCases elementwise_cases();
OpCases shape_cases();
OpCases reduction_cases();
OpCases product_cases();
OpCases convolution_cases();
OpCases layer_cases();
/// Those that libtorch lacks or refuses.
OpCases own_layer_cases();

}  // namespace accrue::test
