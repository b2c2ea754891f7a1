// Rows for ops/pointwise.h, and for the in-place forms that are made of other operations.
#include <algorithm>
#include <cmath>

#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

using V = const Values&;

double logistic_of(double x) { return 1 / (1 + std::exp(-x)); }
double soft_plus(double x) { return std::log1p(std::exp(x)); }
double exponential_unit(double x, double alpha) { return x > 0 ? x : alpha * std::expm1(x); }
double modulo(double a, double b) { return a - b * std::floor(a / b); }

OpCase pointwise_row(const char* name, std::vector<Input> inputs, Tensor (*run)(In),
                     double (*formula)(V), std::optional<ScalarType> type = {}) {
  return {name, std::move(inputs), run, elementwise(formula), type};
}

// NOLINTBEGIN(bugprone-macro-parentheses): `inputs` is a list in braces.
#define ROW(inputs, expression, formula)                              \
  pointwise_row(                                                      \
      #expression, inputs, [](In x) -> Tensor { return expression; }, \
      [](V v) -> double { return formula; })
#define TEST_ROW(inputs, expression, formula)                         \
  pointwise_row(                                                      \
      #expression, inputs, [](In x) -> Tensor { return expression; }, \
      [](V v) -> double { return formula; }, kBool)
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
OpCases elementary_rows() {
  const std::vector any{real({2, 3})};
  const std::vector above_zero{positive({2, 3})};
  const std::vector below_one{real({4}, {-0.875, -0.25, 0.125, 0.75})};
  const std::vector not_whole{real({5}, {-1.75, -0.25, 0.375, 1.625, 2.25})};
  const std::vector pair{real({2, 3}), real({3})};
  const std::vector quotient{real({4}, {-2.75, 3.25, 1.75, -0.5}), real({4}, {0.625, -0.75, 0.5, -2})};
  return {
      ROW(any, reciprocal(x[0]), 1 / v[0]),
      ROW(above_zero, rsqrt(x[0]), 1 / std::sqrt(v[0])),
      ROW(below_one, log1p(x[0]), std::log1p(v[0])),
      ROW(any, expm1(x[0]), std::expm1(v[0])),
      ROW(above_zero, log2(x[0]), std::log2(v[0])),
      ROW(above_zero, log10(x[0]), std::log10(v[0])),
      ROW(below_one, tan(x[0]), std::tan(v[0])),
      ROW(below_one, asin(x[0]), std::asin(v[0])),
      ROW(below_one, acos(x[0]), std::acos(v[0])),
      ROW(any, atan(x[0]), std::atan(v[0])),
      ROW(any, sinh(x[0]), std::sinh(v[0])),
      ROW(any, cosh(x[0]), std::cosh(v[0])),
      ROW(below_one, atanh(x[0]), std::atanh(v[0])),
      ROW(pair, atan2(x[0], x[1]), std::atan2(v[0], v[1])),
      ROW(any, square(x[0]), v[0] * v[0]),
      ROW(not_whole, floor(x[0]), std::floor(v[0])),
      ROW(not_whole, ceil(x[0]), std::ceil(v[0])),
      ROW(not_whole, trunc(x[0]), std::trunc(v[0])),
      ROW(not_whole, round(x[0]), std::nearbyint(v[0])),
      ROW(quotient, div(x[0], x[1], "floor"), std::floor(v[0] / v[1])),
      ROW(quotient, div(x[0], x[1], "trunc"), std::trunc(v[0] / v[1])),
      ROW(not_whole, div(x[0], 2, "floor"), std::floor(v[0] / 2)),
      ROW(quotient, floor_divide(x[0], x[1]), std::floor(v[0] / v[1])),
      ROW(quotient, fmod(x[0], x[1]), std::fmod(v[0], v[1])),
      ROW(not_whole, fmod(x[0], 2), std::fmod(v[0], 2)),
      ROW(quotient, remainder(x[0], x[1]), modulo(v[0], v[1])),
      ROW(not_whole, x[0] % 3, modulo(v[0], 3)),
  };
}

OpCases limit_rows() {
  const std::vector some{real({5}, {-1.75, -0.25, 0.375, 1.625, 2.25})};
  const std::vector bounded{some[0], real({5}, {-1, -1, 0.5, 0.75, 3}), real({1}, {1.25})};
  const std::vector masked{real({2, 3}), flags({3}, {1, 0, 1}), real({})};
  const std::vector mask_only{masked[0], masked[1]};
  const std::vector pair{real({2, 3}), real({3})};
  const std::vector three{real({2, 3}), real({3}), real({2, 1})};
  const std::vector special{fixed({4}, {-HUGE_VAL, 0, 1, HUGE_VAL}), fixed({4}, {1, 0, 1.25, HUGE_VAL})};
  return {
      ROW(some, clamp(x[0], -1, 2), std::clamp(v[0], -1.0, 2.0)),
      ROW(some, clip(x[0], -0.5), std::max(v[0], -0.5)),
      ROW(some, clamp(x[0], std::nullopt, 1), std::min(v[0], 1.0)),
      ROW(some, clamp_min(x[0], 0), std::max(v[0], 0.0)),
      ROW(some, clamp_max(x[0], 0.5), std::min(v[0], 0.5)),
      ROW(bounded, clamp(x[0], x[1], x[2]), std::min(std::max(v[0], v[1]), v[2])),
      ROW(pair, clamp_min(x[0], x[1]), std::max(v[0], v[1])),
      ROW(pair, min(x[0], x[1]), std::min(v[0], v[1])),
      ROW(mask_only, masked_fill(x[0], x[1], 1.5), v[1] != 0 ? 1.5 : v[0]),
      ROW(masked, masked_fill(x[0], x[1], x[2]), v[1] != 0 ? v[2] : v[0]),
      ROW(some, nan_to_num(x[0]), v[0]),
      ROW(pair, lerp(x[0], x[1], 0.25), v[0] + 0.25 * (v[1] - v[0])),
      ROW(pair, lerp(x[0], x[1], 0.75), v[0] + 0.75 * (v[1] - v[0])),
      ROW(three, lerp(x[0], x[1], x[2]), v[0] + v[2] * (v[1] - v[0])),
      ROW(three, addcmul(x[0], x[1], x[2], 2), v[0] + 2 * v[1] * v[2]),
      ROW(three, addcdiv(x[0], x[1], x[2], 0.5), v[0] + 0.5 * v[1] / v[2]),
      TEST_ROW(special, isinf(x[0]), std::isinf(v[0])),
      TEST_ROW(special, logical_xor(x[0], x[1] - 1), (v[0] != 0) != (v[1] != 1)),
      TEST_ROW(special, isclose(x[0], x[1], 0, 0.5), v[0] == v[1] || std::abs(v[0] - v[1]) <= 0.5),
  };
}

OpCases activation_rows() {
  const std::vector wide{real({6}, {-4, -1.75, -0.25, 0.375, 2.5, 7})};
  const std::vector with_zero{real({3}, {-1.5, 0, 2})};
  const std::vector channels{real({2, 3}), real({3})};
  OpCases rows = {
      ROW(wide, leaky_relu(x[0], 0.25), v[0] > 0 ? v[0] : v[0] / 4),
      ROW(channels, prelu(x[0], x[1]), v[0] > 0 ? v[0] : v[0] * v[1]),
      ROW(wide, elu(x[0], 1.5), exponential_unit(v[0], 1.5)),
      ROW(wide, elu(x[0], 2, 3, 0.5), v[0] > 0 ? 3 * v[0] : 6 * std::expm1(v[0] / 2)),
      ROW(wide, selu(x[0]), 1.0507009873554805 * exponential_unit(v[0], 1.6732632423543772)),
      ROW(with_zero, log_sigmoid(x[0]), std::log(logistic_of(v[0]))),
      ROW(with_zero, softplus(x[0]), soft_plus(v[0])),
      ROW(wide, softplus(x[0], 2, 3), v[0] > 1.5 ? v[0] : soft_plus(2 * v[0]) / 2),
      ROW(wide, mish(x[0]), v[0] * std::tanh(soft_plus(v[0]))),
      ROW(wide, hardtanh(x[0], -1, 2), std::clamp(v[0], -1.0, 2.0)),
      ROW(wide, relu6(x[0]), std::clamp(v[0], 0.0, 6.0)),
      ROW(wide, hardsigmoid(x[0]), std::clamp(v[0] / 6 + 0.5, 0.0, 1.0)),
      ROW(wide, hardswish(x[0]), v[0] * std::clamp(v[0] / 6 + 0.5, 0.0, 1.0)),
  };
  rows.push_back({"glu", {real({2, 4})}, [](In x) { return glu(x[0]); },
                  tabulated({2, 2}, [](const Arrays& x, const Index& i) {
                    return x[0].at(i) * logistic_of(x[0].at({i[0], i[1] + 2}));
                  })});
  return rows;
}

OpCases in_place_rows() {
  const std::vector some{real({3}, {-1.75, 0.375, 2.25})};
  const std::vector above_zero{positive({3})};
  const std::vector powers{positive({2, 3}), real({3})};
  const std::vector three{real({2, 3}), real({3}), real({2, 1})};
  const std::vector masked{real({2, 3}), flags({3}, {1, 0, 1})};
  return {
      ROW(some, x[0].clone().neg_(), -v[0]),
      ROW(some, x[0].clone().abs_(), std::abs(v[0])),
      ROW(some, x[0].clone().sign_(), std::copysign(1.0, v[0])),
      ROW(some, x[0].clone().exp_(), std::exp(v[0])),
      ROW(above_zero, x[0].clone().log_(), std::log(v[0])),
      ROW(above_zero, x[0].clone().sqrt_(), std::sqrt(v[0])),
      ROW(above_zero, x[0].clone().rsqrt_(), 1 / std::sqrt(v[0])),
      ROW(above_zero, x[0].clone().log1p_(), std::log1p(v[0])),
      ROW(some, x[0].clone().sin_(), std::sin(v[0])),
      ROW(some, x[0].clone().cos_(), std::cos(v[0])),
      ROW(some, x[0].clone().tanh_(), std::tanh(v[0])),
      ROW(some, x[0].clone().sigmoid_(), logistic_of(v[0])),
      ROW(some, x[0].clone().square_(), v[0] * v[0]),
      ROW(some, x[0].clone().reciprocal_(), 1 / v[0]),
      ROW(some, x[0].clone().floor_(), std::floor(v[0])),
      ROW(some, x[0].clone().ceil_(), std::ceil(v[0])),
      ROW(some, x[0].clone().round_(), std::nearbyint(v[0])),
      ROW(some, x[0].clone().pow_(3), std::pow(v[0], 3)),
      ROW(powers, x[0].clone().pow_(x[1]), std::pow(v[0], v[1])),
      ROW(some, x[0].clone().clamp_(0, 2), std::clamp(v[0], 0.0, 2.0)),
      ROW(some, x[0].clone().clamp_min_(0), std::max(v[0], 0.0)),
      ROW(some, x[0].clone().clamp_max_(0.5), std::min(v[0], 0.5)),
      ROW(masked, x[0].clone().masked_fill_(x[1], 1), v[1] != 0 ? 1 : v[0]),
      ROW(powers, x[0].clone().lerp_(x[1], 0.25), v[0] + 0.25 * (v[1] - v[0])),
      ROW(three, x[0].clone().addcmul_(x[1], x[2]), v[0] + v[1] * v[2]),
      ROW(three, x[0].clone().addcdiv_(x[1], x[2]), v[0] + v[1] / v[2]),
  };
}
// clang-format on

#undef ROW
#undef TEST_ROW

}  // namespace

OpCases pointwise_cases() {
  return joined({elementary_rows(), limit_rows(), activation_rows(), in_place_rows()});
}

}  // namespace accrue::test
