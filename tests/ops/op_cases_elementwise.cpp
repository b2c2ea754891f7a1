// Rows for arithmetic, functions of each element, comparisons and their in-place forms.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

using V = const Values&;

struct Row {
  const char* name;
  Tensor (*run)(In);
  double (*formula)(V);
};

double tanh_gelu(V v) {
  const double inner = std::sqrt(2 / std::numbers::pi) * (v[0] + 0.044715 * std::pow(v[0], 3));
  return v[0] * (1 + std::tanh(inner)) / 2;
}

// clang-format off
const Row kOfReals[] = {
    {"neg", [](In x) { return neg(x[0]); }, [](V v) { return -v[0]; }},
    {"-x", [](In x) { return -x[0]; }, [](V v) { return -v[0]; }},
    {"abs", [](In x) { return x[0].abs(); }, [](V v) { return std::abs(v[0]); }},
    {"sign", [](In x) { return x[0].sign(); }, [](V v) { return std::copysign(1.0, v[0]); }},
    {"exp", [](In x) { return x[0].exp(); }, [](V v) { return std::exp(v[0]); }},
    {"sin", [](In x) { return x[0].sin(); }, [](V v) { return std::sin(v[0]); }},
    {"cos", [](In x) { return x[0].cos(); }, [](V v) { return std::cos(v[0]); }},
    {"erf", [](In x) { return x[0].erf(); }, [](V v) { return std::erf(v[0]); }},
    {"tanh", [](In x) { return x[0].tanh(); }, [](V v) { return std::tanh(v[0]); }},
    {"sigmoid", [](In x) { return x[0].sigmoid(); }, [](V v) { return 1 / (1 + std::exp(-v[0])); }},
    {"relu", [](In x) { return x[0].relu(); }, [](V v) { return std::max(v[0], 0.0); }},
    {"gelu", [](In x) { return gelu(x[0]); },
     [](V v) { return v[0] * std::erfc(-v[0] / std::numbers::sqrt2) / 2; }},
    {"gelu tanh", [](In x) { return gelu(x[0], "tanh"); }, tanh_gelu},
    {"x + 3", [](In x) { return x[0] + 3; }, [](V v) { return v[0] + 3; }},
    {"3 + x", [](In x) { return 3 + x[0]; }, [](V v) { return v[0] + 3; }},
    {"add 3, alpha", [](In x) { return x[0].add(3, 0.5); }, [](V v) { return v[0] + 1.5; }},
    {"x - 3", [](In x) { return x[0] - 3; }, [](V v) { return v[0] - 3; }},
    {"3 - x", [](In x) { return 3 - x[0]; }, [](V v) { return 3 - v[0]; }},
    {"sub 3, alpha", [](In x) { return x[0].sub(3, 0.5); }, [](V v) { return v[0] - 1.5; }},
    {"x * 2.5", [](In x) { return x[0].mul(2.5); }, [](V v) { return v[0] * 2.5; }},
    {"2.5 * x", [](In x) { return 2.5 * x[0]; }, [](V v) { return v[0] * 2.5; }},
    {"x / 3", [](In x) { return x[0].div(3); }, [](V v) { return v[0] / 3; }},
    {"3 / x", [](In x) { return 3 / x[0]; }, [](V v) { return 3 / v[0]; }},
    {"x + x", [](In x) { return x[0] + x[0]; }, [](V v) { return 2 * v[0]; }},
    {"x * x", [](In x) { return x[0] * x[0]; }, [](V v) { return v[0] * v[0]; }},
    {"pow 0", [](In x) { return x[0].pow(0); }, [](V) { return 1.0; }},
    {"pow 1", [](In x) { return x[0].pow(1); }, [](V v) { return v[0]; }},
    {"pow 2", [](In x) { return x[0].pow(2); }, [](V v) { return v[0] * v[0]; }},
    {"pow 3", [](In x) { return x[0].pow(3); }, [](V v) { return v[0] * v[0] * v[0]; }},
    {"pow -1", [](In x) { return x[0].pow(-1); }, [](V v) { return 1 / v[0]; }},
    {"pow -2", [](In x) { return x[0].pow(-2.0); }, [](V v) { return 1 / (v[0] * v[0]); }},
    {"2.5 to the x", [](In x) { return pow(2.5, x[0]); }, [](V v) { return std::pow(2.5, v[0]); }},
    {"add_ 3", [](In x) { return x[0].clone().add_(3, 2); }, [](V v) { return v[0] + 6; }},
    {"sub_ 3", [](In x) { return x[0].clone().sub_(3, 2); }, [](V v) { return v[0] - 6; }},
    {"+= 3", [](In x) { return x[0].clone() += 3; }, [](V v) { return v[0] + 3; }},
    {"-= 3", [](In x) { return x[0].clone() -= 3; }, [](V v) { return v[0] - 3; }},
    {"*= 3", [](In x) { return x[0].clone() *= 3; }, [](V v) { return v[0] * 3; }},
    {"/= 3", [](In x) { return x[0].clone() /= 3; }, [](V v) { return v[0] / 3; }},
    {"relu_", [](In x) { return x[0].clone().relu_(); }, [](V v) { return std::max(v[0], 0.0); }},
    {"zero_", [](In x) { return x[0].clone().zero_(); }, [](V) { return 0.0; }},
    {"fill_", [](In x) { return x[0].clone().fill_(1.5); }, [](V) { return 1.5; }},
    {"y += y", [](In x) { Tensor y = x[0].clone(); return y += y; }, [](V v) { return 2 * v[0]; }},
};

const Row kOfPositives[] = {
    {"log", [](In x) { return x[0].log(); }, [](V v) { return std::log(v[0]); }},
    {"sqrt", [](In x) { return x[0].sqrt(); }, [](V v) { return std::sqrt(v[0]); }},
    {"pow 0.5", [](In x) { return x[0].pow(0.5); }, [](V v) { return std::sqrt(v[0]); }},
    {"pow -0.5", [](In x) { return x[0].pow(-0.5); }, [](V v) { return 1 / std::sqrt(v[0]); }},
    {"pow 1.75", [](In x) { return x[0].pow(1.75); }, [](V v) { return std::pow(v[0], 1.75); }},
};

const Row kOfPairs[] = {
    {"add", [](In x) { return x[0] + x[1]; }, [](V v) { return v[0] + v[1]; }},
    {"add, alpha", [](In x) { return x[0].add(x[1], 2.5); }, [](V v) { return v[0] + 2.5 * v[1]; }},
    {"sub", [](In x) { return x[0] - x[1]; }, [](V v) { return v[0] - v[1]; }},
    {"sub, alpha", [](In x) { return x[0].sub(x[1], 3); }, [](V v) { return v[0] - 3 * v[1]; }},
    {"mul", [](In x) { return x[0].mul(x[1]); }, [](V v) { return v[0] * v[1]; }},
    {"div", [](In x) { return x[0].div(x[1]); }, [](V v) { return v[0] / v[1]; }},
    {"pow", [](In x) { return x[0].abs().pow(x[1]); },
     [](V v) { return std::pow(std::abs(v[0]), v[1]); }},
    {"maximum", [](In x) { return x[0].max(x[1]); }, [](V v) { return std::max(v[0], v[1]); }},
    {"minimum", [](In x) { return minimum(x[0], x[1]); }, [](V v) { return std::min(v[0], v[1]); }},
};

const Row kInPlace[] = {
    {"add_", [](In x) { return x[0].clone().add_(x[1], 2); }, [](V v) { return v[0] + 2 * v[1]; }},
    {"sub_", [](In x) { return x[0].clone().sub_(x[1], 2); }, [](V v) { return v[0] - 2 * v[1]; }},
    {"+=", [](In x) { return x[0].clone() += x[1]; }, [](V v) { return v[0] + v[1]; }},
    {"-=", [](In x) { return x[0].clone() -= x[1]; }, [](V v) { return v[0] - v[1]; }},
    {"*=", [](In x) { return x[0].clone() *= x[1]; }, [](V v) { return v[0] * v[1]; }},
    {"/=", [](In x) { return x[0].clone() /= x[1]; }, [](V v) { return v[0] / v[1]; }},
    {"copy_", [](In x) { return x[0].clone().copy_(x[1]); }, [](V v) { return v[1]; }},
};

double truth(bool value) { return value ? 1 : 0; }

const Row kComparisons[] = {
    {"==", [](In x) { return x[0] == x[1]; }, [](V v) { return truth(v[0] == v[1]); }},
    {"!=", [](In x) { return x[0] != x[1]; }, [](V v) { return truth(v[0] != v[1]); }},
    {"<", [](In x) { return x[0] < x[1]; }, [](V v) { return truth(v[0] < v[1]); }},
    {"<=", [](In x) { return x[0] <= x[1]; }, [](V v) { return truth(v[0] <= v[1]); }},
    {">", [](In x) { return x[0] > x[1]; }, [](V v) { return truth(v[0] > v[1]); }},
    {">=", [](In x) { return x[0] >= x[1]; }, [](V v) { return truth(v[0] >= v[1]); }},
};

const Row kPredicates[] = {
    {"x == 1", [](In x) { return x[0] == 1; }, [](V v) { return truth(v[0] == 1); }},
    {"x != 1", [](In x) { return x[0] != 1; }, [](V v) { return truth(v[0] != 1); }},
    {"x < 1", [](In x) { return x[0] < 1; }, [](V v) { return truth(v[0] < 1); }},
    {"x <= 1", [](In x) { return x[0] <= 1; }, [](V v) { return truth(v[0] <= 1); }},
    {"x > 1", [](In x) { return x[0] > 1; }, [](V v) { return truth(v[0] > 1); }},
    {"x >= 1", [](In x) { return x[0] >= 1; }, [](V v) { return truth(v[0] >= 1); }},
    {"1 == x", [](In x) { return 1 == x[0]; }, [](V v) { return truth(1 == v[0]); }},
    {"1 != x", [](In x) { return 1 != x[0]; }, [](V v) { return truth(1 != v[0]); }},
    {"1 < x", [](In x) { return 1 < x[0]; }, [](V v) { return truth(1 < v[0]); }},
    {"1 <= x", [](In x) { return 1 <= x[0]; }, [](V v) { return truth(1 <= v[0]); }},
    {"1 > x", [](In x) { return 1 > x[0]; }, [](V v) { return truth(1 > v[0]); }},
    {"1 >= x", [](In x) { return 1 >= x[0]; }, [](V v) { return truth(1 >= v[0]); }},
    {"isfinite", [](In x) { return isfinite(x[0]); }, [](V v) { return truth(std::isfinite(v[0])); }},
    {"isnan", [](In x) { return isnan(x[0]); }, [](V v) { return truth(std::isnan(v[0])); }},
};

const Row kSelections[] = {
    {"where", [](In x) { return where(x[0], x[1], x[2]); },
     [](V v) { return v[0] != 0 ? v[1] : v[2]; }},
    {"where, method", [](In x) { return x[1].where(x[0], x[2]); },
     [](V v) { return v[0] != 0 ? v[1] : v[2]; }},
    {"where, else a number", [](In x) { return where(x[0], x[1], 4) + x[2]; },
     [](V v) { return (v[0] != 0 ? v[1] : 4) + v[2]; }},
    {"where, then a number", [](In x) { return x[1] + where(x[0], 0.5, x[2]); },
     [](V v) { return v[1] + (v[0] != 0 ? 0.5 : v[2]); }},
};
// clang-format on

}  // namespace

OpCases elementwise_cases() {
  OpCases cases;
  const auto add = [&](const auto& rows, const std::vector<Input>& inputs,
                       std::optional<ScalarType> type = {}) {
    for (const Row& row : rows) {
      cases.push_back({row.name, inputs, row.run, elementwise(row.formula), type});
    }
  };
  // 19 elements fill one vector of any width and leave a tail.
  for (const Sizes& sizes : {Sizes{}, {19}, {2, 3}, {2, 0}}) {
    add(kOfReals, {real(sizes)});
    add(kOfPositives, {positive(sizes)});
  }
  using Pair = std::pair<Sizes, Sizes>;
  for (const auto& [a, b] : {Pair{{}, {}},
                             {{19}, {19}},
                             {{2, 3}, {2, 3}},
                             {{2, 3}, {3}},
                             {{2, 3}, {2, 1}},
                             {{2, 3}, {}},
                             {{0, 3}, {1, 3}}}) {
    add(kOfPairs, {real(a), real(b)});
    add(kInPlace, {real(a), real(b)});
  }
  add(kOfPairs, {real({}), real({3})});
  add(kOfPairs, {real({2, 1, 3}), real({4, 1})});
  add(kOfPairs, {real({1, 2, 1, 2, 1, 2, 1}), real({2, 1, 1, 1, 1, 2})});

  const Values special = {-HUGE_VAL, -1, 0, 1, 1.5, HUGE_VAL, NAN};
  add(kComparisons, {real({7, 1}, special), real({7}, special)}, kBool);
  add(kComparisons, {real({}), real({})}, kBool);
  add(kComparisons, {real({0}), real({2, 1})}, kBool);
  add(kComparisons, {integers({3}, {0, 1, 2}), real({2, 1}, {1, 1.5})}, kBool);
  add(kPredicates, {real({7}, special)}, kBool);
  add(kPredicates, {integers({3}, {0, 1, 2})}, kBool);
  add(kPredicates, {real({})}, kBool);

  add(kSelections, {flags({2, 3}, {1, 0, 0, 1, 1, 0}), real({2, 3}), real({2, 3})});
  add(kSelections, {flags({3}, {1, 0, 1}), real({2, 1}), real({})});
  add(kSelections, {flags({}, {0}), real({}), real({})});
  add(kSelections, {flags({0}, {}), real({2, 1}), real({0})});
  return cases;
}

}  // namespace accrue::test
