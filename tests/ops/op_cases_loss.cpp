// Rows for ops/losses.h, and for label smoothing.
#include <cmath>

#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

using V = const Values&;

double huber(double distance, double delta) {
  const double size = std::abs(distance);
  return size < delta ? size * size / 2 : delta * (size - delta / 2);
}

double binary_entropy(double p, double target, double positive_weight = 1) {
  return -(positive_weight * target * std::log(p) + (1 - target) * std::log(1 - p));
}

/// `terms` under a reduction. A mean is over their number, or over `count` if that is given.
Reference reduced(const Reference& terms, std::int64_t reduction,
                  const std::function<double(const Arrays&)>& count = {}) {
  return [=](const Arrays& x) {
    Array each = terms(x);
    if (reduction == Reduction::None) return each;
    const double number = count ? count(x) : static_cast<double>(each.values.size());
    return Array{{}, {total(each.values) / (reduction == Reduction::Mean ? number : 1)}};
  };
}

constexpr double kSmoothing = 0.25;

/// The loss of row `row`, whose target gives class c the probability `wanted(c)` before smoothing.
double smoothed_entropy(const Arrays& x, std::int64_t row,
                        const std::function<double(std::int64_t)>& wanted) {
  const Values logits = line_through(x[0], {row, 0}, 1);
  double loss = 0;
  for (std::int64_t c = 0; c < 3; ++c) {
    const double share = (1 - kSmoothing) * wanted(c) + kSmoothing / 3;
    loss -= x[2].at({c}) * share * (logits[c] - log_sum_exp(logits));
  }
  return loss;
}

void add_element_losses(OpCases& cases, std::int64_t r) {
  const auto add = [&](const std::string& name, std::vector<Input> inputs, Operation run,
                       Formula term) {
    cases.push_back({name + ", reduction " + std::to_string(r), std::move(inputs), std::move(run),
                     reduced(elementwise(std::move(term)), r)});
  };
  const Input scores = real({2, 2}, {-1.75, 0, 0.375, 1.5});
  const Input other = real({2, 2}, {0.5, -0.25, 0.75, -1});
  const Input chances = real({2, 2}, {0.125, 0.5, 0.75, 0.875});
  const Input wanted = real({2, 2}, {0.25, 0.625, 0.125, 0.75});
  const Input weights = fixed({2}, {0.5, 2});
  // clang-format off
  add("l1_loss", {scores, other}, [r](In x) { return l1_loss(x[0], x[1], r); },
      [](V v) { return std::abs(v[0] - v[1]); });
  add("smooth_l1_loss", {scores, other}, [r](In x) { return smooth_l1_loss(x[0], x[1], r, 0.5); },
      [](V v) { return huber(v[0] - v[1], 0.5) / 0.5; });
  add("huber_loss", {scores, other}, [r](In x) { return huber_loss(x[0], x[1], r, 2); },
      [](V v) { return huber(v[0] - v[1], 2); });
  add("binary_cross_entropy", {chances, wanted, weights},
      [r](In x) { return binary_cross_entropy(x[0], x[1], x[2], r); },
      [](V v) { return v[2] * binary_entropy(v[0], v[1]); });
  add("binary_cross_entropy_with_logits", {scores, wanted, weights, fixed({2, 1}, {3, 0.25})},
      [r](In x) { return binary_cross_entropy_with_logits(x[0], x[1], x[2], x[3], r); },
      [](V v) { return v[2] * binary_entropy(1 / (1 + std::exp(-v[0])), v[1], v[3]); });
  add("kl_div", {scores, wanted}, [r](In x) { return kl_div(x[0], x[1], r); },
      [](V v) { return v[1] * (std::log(v[1]) - v[0]); });
  add("kl_div of logarithms", {scores, other}, [r](In x) { return kl_div(x[0], x[1], r, true); },
      [](V v) { return std::exp(v[1]) * (v[1] - v[0]); });
  // clang-format on
}

void add_smoothing(OpCases& cases, std::int64_t r) {
  const Operation run = [r](In x) {
    return cross_entropy_loss(x[0], x[1], x[2], r, -100, kSmoothing);
  };
  const Input weights = fixed({3}, {0.5, 1, 2});
  const std::string suffix = ", reduction " + std::to_string(r);
  const Reference of_labels = tabulated({3}, [](const Arrays& x, const Index& i) {
    const auto label = static_cast<std::int64_t>(x[1].at(i));
    return label < 0 ? 0 : smoothed_entropy(x, i[0], [&](std::int64_t c) { return c == label; });
  });
  cases.push_back(
      {"smoothed labels" + suffix,
       {real({3, 3}), integers({3}, {2, -100, 0}), weights},
       run,
       reduced(of_labels, r, [](const Arrays& x) { return x[2].at({2}) + x[2].at({0}); })});
  const Reference of_chances = tabulated({2}, [](const Arrays& x, const Index& i) {
    return smoothed_entropy(x, i[0], [&](std::int64_t c) { return x[1].at({i[0], c}); });
  });
  cases.push_back({"smoothed probabilities" + suffix,
                   {real({2, 3}), positive({2, 3}), weights},
                   run,
                   reduced(of_chances, r)});
}

}  // namespace

OpCases loss_cases() {
  OpCases cases;
  for (const std::int64_t reduction : {Reduction::None, Reduction::Mean, Reduction::Sum}) {
    add_element_losses(cases, reduction);
    add_smoothing(cases, reduction);
  }
  return cases;
}

}  // namespace accrue::test
