// Rows for ops/shape.h, ops/reductions.h and ops/products.h.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

using At = const Index&;
using X = const Arrays&;
using V = const Values&;

double least_of(V v) { return *std::min_element(v.begin(), v.end()); }
double first_least(V v) {
  return static_cast<double>(std::min_element(v.begin(), v.end()) - v.begin());
}

/// The variance to the power `power`.
Formula variance(double correction, double power = 1) {
  return [=](Values v) {
    const double mean = average(v);
    for (double& each : v) each = (each - mean) * (each - mean);
    return std::pow(total(v) / (static_cast<double>(v.size()) - correction), power);
  };
}

/// The sum of term(k) for k below `count`.
double sum_over(std::int64_t count, const std::function<double(std::int64_t)>& term) {
  double sum = 0;
  for (std::int64_t k = 0; k < count; ++k) sum += term(k);
  return sum;
}

// NOLINTBEGIN(bugprone-macro-parentheses): `inputs` is a list in braces.
#define ROW(inputs, expression, ...)                                            \
  OpCase {                                                                      \
#expression, inputs, [](In x) -> Tensor { return expression; }, __VA_ARGS__ \
  }
#define TAKES(sizes, ...) rearranged(sizes, [](At i) { return Index{__VA_ARGS__}; })
#define IS(sizes, ...) \
  tabulated(sizes, [](X x, [[maybe_unused]] At i) -> double { return __VA_ARGS__; })
#define SUMS(sizes, count, ...) \
  IS(sizes, sum_over(count, [&](std::int64_t k) { return __VA_ARGS__; }))
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
OpCases rearranging_rows() {
  const std::vector line{real({3})};
  const std::vector matrix{real({2, 3})};
  const std::vector cube{real({2, 3, 4})};
  const std::vector lines{real({2}), real({3})};
  const std::vector labels{integers({2, 1}, {2, 0})};
  return {
      ROW(cube, unbind(x[0], 1)[2], TAKES(Sizes({2, 4}), i[0], 2, i[1])),
      ROW(matrix, split_with_sizes(x[0], {1, 2}, 1)[1], TAKES(Sizes({2, 2}), i[0], i[1] + 1)),
      ROW(cube, unflatten(x[0], -1, {2, -1}), reshaped({2, 3, 2, 2})),
      ROW(cube, movedim(x[0], 0, -1), TAKES(Sizes({3, 4, 2}), i[2], i[0], i[1])),
      ROW(matrix, swapaxes(x[0], 0, 1), TAKES(Sizes({3, 2}), i[1], i[0])),
      ROW(cube, x[0].mT(), TAKES(Sizes({2, 4, 3}), i[0], i[2], i[1])),
      ROW(line, broadcast_to(x[0], {2, 3}), TAKES(Sizes({2, 3}), i[1])),
      ROW(lines, broadcast_tensors({x[0].unsqueeze(1), x[1]})[0], TAKES(Sizes({2, 3}), i[0])),
      ROW(lines, meshgrid({x[0], x[1]}, "ij")[0], TAKES(Sizes({2, 3}), i[0])),
      ROW(lines, meshgrid({x[0], x[1]}, "xy")[0], TAKES(Sizes({3, 2}), i[1])),
      ROW(cube, diagonal(x[0], 1, 1, 2), TAKES(Sizes({2, 3}), i[0], i[1], i[1] + 1)),
      ROW(cube, diagonal(x[0], -1, 2, 0), TAKES(Sizes({3, 2}), i[1], i[0], i[1] + 1)),
      ROW(matrix, diagonal(x[0], 5), TAKES(Sizes({0}), i[0], i[0])),
      ROW(matrix, diag(x[0]), TAKES(Sizes({2}), i[0], i[0])),
      ROW(line, diag(x[0], -1), IS(Sizes({4, 4}), i[0] == i[1] + 1 ? x[0].at({i[1]}) : 0)),
      ROW(cube, tril(x[0]), IS(Sizes({2, 3, 4}), i[2] <= i[1] ? x[0].at(i) : 0)),
      ROW(matrix, triu(x[0], 1), IS(Sizes({2, 3}), i[1] > i[0] ? x[0].at(i) : 0)),
      ROW(matrix, x[0].clone().tril_(-1), IS(Sizes({2, 3}), i[1] < i[0] ? x[0].at(i) : 0)),
      ROW(matrix, x[0].clone().triu_(), IS(Sizes({2, 3}), i[1] >= i[0] ? x[0].at(i) : 0)),
      ROW(cube, flip(x[0], {0, -1}), TAKES(Sizes({2, 3, 4}), 1 - i[0], i[1], 3 - i[2])),
      ROW(matrix, rot90(x[0]), TAKES(Sizes({3, 2}), i[1], 2 - i[0])),
      ROW(matrix, rot90(x[0], -1), TAKES(Sizes({3, 2}), 1 - i[1], i[0])),
      ROW(matrix, rot90(x[0], 2), TAKES(Sizes({2, 3}), 1 - i[0], 2 - i[1])),
      ROW(matrix, roll(x[0], {1, -4}, {0, 1}), TAKES(Sizes({2, 3}), 1 - i[0], (i[1] + 1) % 3)),
      ROW(matrix, roll(x[0], 1), IS(Sizes({2, 3}), x[0].values[(3 * i[0] + i[1] + 5) % 6])),
      ROW(matrix, x[0].repeat({2, 1, 2}), TAKES(Sizes({2, 2, 6}), i[1], i[2] % 3)),
      ROW(matrix, x[0].repeat({1, 1}), reshaped({2, 3})),
      ROW(matrix, tile(x[0], 2), TAKES(Sizes({2, 6}), i[0], i[1] % 3)),
      ROW(lines, hstack({x[0], x[1]}), IS(Sizes({5}), i[0] < 2 ? x[0].at(i) : x[1].at({i[0] - 2}))),
      ROW(line, vstack({x[0], x[0]}), TAKES(Sizes({2, 3}), i[1])),
      ROW(line, concat({x[0], x[0]}), TAKES(Sizes({6}), i[0] % 3)),
      ROW(labels, one_hot(x[0], 4), IS(Sizes({2, 1, 4}), x[0].values[i[0]] == static_cast<double>(i[2])), kInt64),
      ROW(labels, one_hot(x[0]), IS(Sizes({2, 1, 3}), x[0].values[i[0]] == static_cast<double>(i[2])), kInt64),
      ROW(matrix, x[0].clone().unsqueeze_(1), reshaped({2, 1, 3})),
      ROW(matrix, x[0].clone().unsqueeze(0).squeeze_(), reshaped({2, 3})),
      ROW(cube, x[0].clone()[1].t_(), TAKES(Sizes({4, 3}), 1, i[1], i[0])),
      ROW(cube, x[0].clone().transpose_(0, 2), TAKES(Sizes({4, 3, 2}), i[2], i[1], i[0])),
  };
}

OpCases padding_rows() {
  const std::vector image{real({1, 3, 4})};
  return {
      ROW(image, pad(x[0], {1, -1, 0, 2}, "constant", 1),
          IS(Sizes({1, 5, 4}), i[1] < 3 && i[2] > 0 ? x[0].at({0, i[1], i[2] - 1}) : 1)),
      ROW(image, pad(x[0], {2, -1, 0, 2}, "reflect"),
          TAKES(Sizes({1, 5, 5}), 0, 2 - std::abs(i[1] - 2), std::abs(i[2] - 2))),
      ROW(image, pad(x[0], {5, 1}, "replicate"),
          TAKES(Sizes({1, 3, 10}), 0, i[1], std::clamp<std::int64_t>(i[2] - 5, 0, 3))),
      ROW(image, pad(x[0], {1, 2}, "circular"), TAKES(Sizes({1, 3, 7}), 0, i[1], (i[2] + 3) % 4)),
  };
}

OpCases statistic_rows() {
  const std::vector cube{real({2, 3, 5})};
  const std::vector with_zeros{real({3, 3}, {0.5, 0, 1.5, 0, 0, 2, -1, 0.75, 1.25})};
  const std::vector none{real({2, 0})};
  return {
      ROW(cube, min(x[0]), reduction({}, false, least_of)),
      ROW(cube, std::get<0>(min(x[0], 1)), reduction({1}, false, least_of)),
      ROW(cube, std::get<1>(min(x[0], -1, true)), reduction({2}, true, first_least), kInt64),
      ROW(cube, argmin(x[0]), reduction({}, false, first_least), kInt64),
      ROW(cube, amax(x[0], {0, 2}), reduction({0, 2}, false, greatest)),
      ROW(cube, amin(x[0], 1, true), reduction({1}, true, least_of)),
      ROW(with_zeros, prod(x[0]), reduction({}, false, product_of)),
      ROW(with_zeros, prod(x[0], 1), reduction({1}, false, product_of)),
      ROW(cube, prod(x[0], -1, true), reduction({2}, true, product_of)),
      ROW(none, prod(x[0], 1), IS(Sizes({2}), 1 + total(x[0].values))),
      ROW(cube, logsumexp(x[0], {0, 2}), reduction({0, 2}, false, log_sum_exp)),
      ROW(with_zeros, count_nonzero(x[0]), IS(Sizes(), 9 - static_cast<double>(std::ranges::count(x[0].values, 0))), kInt64),
      ROW(cube, var(x[0]), reduction({}, false, variance(1))),
      ROW(cube, var(x[0], false), reduction({}, false, variance(0))),
      ROW(cube, var(x[0], 1), reduction({1}, false, variance(1))),
      ROW(cube, x[0].var({0, 2}, false, true), reduction({0, 2}, true, variance(0))),
      ROW(cube, x[0].var(-1, Scalar(2)), reduction({2}, false, variance(2))),
      ROW(cube, x[0].std(), reduction({}, false, variance(1, 0.5))),
      ROW(cube, x[0].std(2, false), reduction({2}, false, variance(0, 0.5))),
      ROW(cube, std::get<0>(std_mean(x[0], 2)), reduction({2}, false, variance(1, 0.5))),
      ROW(cube, std::get<1>(var_mean(x[0], 1, true, true)), reduction({1}, true, average)),
  };
}

OpCases contraction_rows() {
  const std::vector batches{real({2, 2, 3}), real({2, 3, 2})};
  const std::vector lines{real({3}), real({3})};
  const std::vector applied{real({2, 3}), real({3})};
  const std::vector added{real({2}), real({2, 3}), real({3, 2})};
  const std::vector batches_added{real({2, 1}), batches[0], batches[1]};
  const std::vector square{real({3, 3})};
  const std::vector shared{real({2, 1, 3}), real({4, 3})};
  const Reference batched = [](X x) { return multiply(x[0], x[1]); };
  return {
      ROW(batches, bmm(x[0], x[1]), batched),
      ROW(lines, dot(x[0], x[1]), SUMS(Sizes(), 3, x[0].at({k}) * x[1].at({k}))),
      ROW(lines, outer(x[0], x[1]), IS(Sizes({3, 3}), x[0].at({i[0]}) * x[1].at({i[1]}))),
      ROW(applied, mv(x[0], x[1]), SUMS(Sizes({2}), 3, x[0].at({i[0], k}) * x[1].at({k}))),
      ROW(added, addmm(x[0], x[1], x[2], 2, 0.5), IS(Sizes({2, 2}), 2 * x[0].at(i) + multiply(x[1], x[2]).at(i) / 2)),
      ROW(batches_added, baddbmm(x[0], x[1], x[2], 0), IS(Sizes({2, 2, 2}), multiply(x[1], x[2]).at(i))),
      ROW(square, x[0].trace(), SUMS(Sizes(), 3, x[0].at({k, k}))),
      ROW(batches, einsum("bij,bjk->bik", x), batched),
      ROW(batches, einsum("...ij, ...jk", x), batched),
      ROW(batches, einsum("bij,bjk->k", x), SUMS(Sizes({2}), 4, multiply(x[0], x[1]).at({k / 2, k % 2, i[0]}))),
      ROW(shared, einsum("...d,...d->...", x), SUMS(Sizes({2, 4}), 3, x[0].at({i[0], 0, k}) * x[1].at({i[1], k}))),
      ROW(shared, einsum("ijk,jk->i", x), SUMS(Sizes({2}), 12, x[0].at({i[0], 0, k % 3}) * x[1].values[k])),
      ROW(lines, einsum("j,i", x), IS(Sizes({3, 3}), x[0].at({i[1]}) * x[1].at({i[0]}))),
      ROW(square, einsum("ii", x), SUMS(Sizes(), 3, x[0].at({k, k}))),
      ROW(square, einsum("ij->ji", x), TAKES(Sizes({3, 3}), i[1], i[0])),
      ROW(added, einsum("i,ij,jk->k", x), SUMS(Sizes({2}), 2, x[0].at({k}) * multiply(x[1], x[2]).at({k, i[0]}))),
  };
}
// clang-format on

#undef ROW
#undef TAKES
#undef IS
#undef SUMS

}  // namespace

OpCases arranging_cases() {
  return joined({rearranging_rows(), padding_rows(), statistic_rows(), contraction_rows()});
}

}  // namespace accrue::test
