// Rows for network layers and losses.
#include <cmath>
#include <utility>

#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

using X = const Arrays&;

Array log_softmax_along(const Array& x, std::int64_t dim) {
  return tabulate(x.sizes,
                  [&](const Index& i) { return x.at(i) - log_sum_exp(line_through(x, i, dim)); });
}

/// A line of -inf gives zeros.
Array softmax_along(const Array& x, std::int64_t dim) {
  Array result = log_softmax_along(x, dim);
  for (double& each : result.values) each = std::isnan(each) ? 0 : std::exp(each);
  return result;
}

void add_softmaxes(OpCases& cases) {
  using Along = std::pair<Sizes, std::int64_t>;
  // clang-format off
  for (const Along& each : {Along{{19}, 0}, {{2, 3}, -1}, {{2, 3, 2}, 0}, {{2, 3, 2}, 1},
                            {{3, 1}, 1}, {{}, 0}, {{0, 3}, 1}, {{3, 0}, 1}}) {
    const std::int64_t dim = each.second;
    cases.push_back({"softmax " + std::to_string(dim), {real(each.first)},
                     [dim](In x) { return softmax(x[0], dim); },
                     [dim](X x) { return softmax_along(x[0], dim); }});
    cases.push_back({"log_softmax " + std::to_string(dim), {real(each.first)},
                     [dim](In x) { return log_softmax(x[0], dim); },
                     [dim](X x) { return log_softmax_along(x[0], dim); }});
  }
  // clang-format on
}

void add_layer_norm(OpCases& cases, const Sizes& sizes, const Sizes& shape, bool weight,
                    bool bias) {
  constexpr double kEpsilon = 0.125;
  std::vector<Input> inputs = {real(sizes)};
  inputs.resize(1 + weight + bias, real(shape));
  const auto run = [=](In x) {
    return layer_norm(x[0], shape, weight ? x[1] : Tensor(), bias ? x.back() : Tensor(), kEpsilon);
  };
  const auto reference = [=](X x) {
    Sizes dims;
    for (std::int64_t dim = -std::ssize(shape); dim < 0; ++dim) dims.push_back(dim);
    const Array sums = reduction(dims, true, total)(x);
    const Array squares = reduction(
        dims, true, total)({elementwise([](const Values& v) { return v[0] * v[0]; })({x[0]})});
    const auto length = static_cast<double>(count_of(shape));
    return tabulate(sizes, [&](const Index& i) {
      const double mean = sums.at(i) / length;
      const double variance = squares.at(i) / length - mean * mean;
      const double normal = (x[0].at(i) - mean) / std::sqrt(variance + kEpsilon);
      return normal * (weight ? x[1].at(i) : 1) + (bias ? x.back().at(i) : 0);
    });
  };
  cases.push_back({weight ? "layer_norm with a weight" : "layer_norm", inputs, run, reference});
}

Array for_each_head(const Array& shared, std::int64_t heads) {
  Sizes sizes = shared.sizes;
  const std::int64_t group = heads / std::exchange(sizes.end()[-3], heads);
  return tabulate(sizes, [&](Index i) {
    i.end()[-3] /= group;
    return shared.at(i);
  });
}

/// A fourth input is the mask.
void add_attention(OpCases& cases, std::vector<Input> inputs, bool causal = false,
                   std::optional<double> scale = {}, bool grouped = false) {
  const bool additive = inputs.size() > 3 && inputs[3].kind != Input::Kind::Bool;
  const auto run = [=](In x) {
    const auto mask = x.size() > 3 ? std::optional(x[3]) : std::nullopt;
    return scaled_dot_product_attention(x[0], x[1], x[2], mask, 0, causal, scale, grouped);
  };
  const auto reference = [=](Arrays x) {
    for (std::size_t k = 1; grouped && k < 3; ++k) x[k] = for_each_head(x[k], x[0].sizes.end()[-3]);
    const Array dots = multiply(x[0], x[1], true);
    const Array scores = tabulate(dots.sizes, [&](const Index& i) {
      const double score = dots.at(i) * scale.value_or(1 / std::sqrt(x[0].sizes.back()));
      if (causal && i.back() > i.end()[-2]) return -HUGE_VAL;
      if (additive) return score + x[3].at(i);
      return x.size() > 3 && x[3].at(i) == 0 ? -HUGE_VAL : score;
    });
    return multiply(softmax_along(scores, -1), x[2]);
  };
  cases.push_back({causal ? "causal attention" : "attention", std::move(inputs), run, reference});
}

void add_rms_norm(OpCases& cases, const Sizes& sizes) {
  const Sizes shape = {sizes.back()};
  cases.push_back({"rms_norm",
                   {real(sizes), real(shape)},
                   [=](In x) { return rms_norm(x[0], shape, x[1], 0.125); },
                   [=](X x) {
                     return tabulate(sizes, [&](const Index& i) {
                       double squares = 0;
                       for (const double each : line_through(x[0], i, -1)) squares += each * each;
                       const double mean = squares / static_cast<double>(shape[0]);
                       return x[0].at(i) / std::sqrt(mean + 0.125) * x[1].at(i);
                     });
                   }});
}

constexpr const char* kReductionNames[] = {", each", ", mean", ", sum"};
constexpr std::int64_t kIgnored = -100;

Array reduced(const Array& losses, std::int64_t how, double weight) {
  if (how == Reduction::None) return losses;
  return {{}, {total(losses.values) / (how == Reduction::Mean ? weight : 1)}};
}

void add_mse(OpCases& cases, std::int64_t how, const Sizes& input, const Sizes& target) {
  cases.push_back({std::string("mse_loss") + kReductionNames[how],
                   {real(input), real(target)},
                   [how](In x) { return mse_loss(x[0], x[1], how); },
                   [how](X x) {
                     const Array each =
                         elementwise([](const Values& v) { return std::pow(v[0] - v[1], 2); })(x);
                     return reduced(each, how, static_cast<double>(each.values.size()));
                   }});
}

/// A third input holds the classes' weights.
void add_class_losses(OpCases& cases, std::int64_t how, const std::vector<Input>& inputs,
                      std::int64_t ignored = kIgnored) {
  const std::int64_t dim = inputs[0].sizes.size() > 1;
  for (const bool from_logits : {true, false}) {
    if (!from_logits && inputs[0].sizes.size() > 2) continue;
    const auto run = [=](In x) {
      const Tensor weight = x.size() > 2 ? x[2] : Tensor();
      return from_logits ? cross_entropy_loss(x[0], x[1], weight, how, ignored)
                         : nll_loss(x[0], x[1], weight, how, ignored);
    };
    const auto reference = [=](X x) {
      const Array logs = from_logits ? log_softmax_along(x[0], dim) : x[0];
      double all_weight = 0;
      const Array each = tabulate(x[1].sizes, [&](Index i) {
        const auto label = static_cast<std::int64_t>(x[1].at(i));
        if (label == ignored) return 0.0;
        const double weight = x.size() > 2 ? x[2].at({label}) : 1;
        all_weight += weight;
        i.insert(i.begin() + dim, label);
        return -weight * logs.at(i);
      });
      return reduced(each, how, all_weight);
    };
    const std::string name = from_logits ? "cross_entropy" : "nll_loss";
    cases.push_back({name + kReductionNames[how], inputs, run, reference});
  }
}

void add_soft_targets(OpCases& cases, std::int64_t how, const Sizes& sizes, const Input& weight) {
  const std::int64_t dim = sizes.size() > 1;
  const auto reference = [=](X x) {
    const Array logs = log_softmax_along(x[0], dim);
    const Array each = reduction({dim}, false, total)({tabulate(
        sizes, [&](const Index& i) { return -logs.at(i) * x[1].at(i) * x[2].at({i[dim]}); })});
    return reduced(each, how, static_cast<double>(each.values.size()));
  };
  cases.push_back({std::string("cross_entropy of probabilities") + kReductionNames[how],
                   {real(sizes), positive(sizes), weight},
                   [how](In x) { return cross_entropy_loss(x[0], x[1], x[2], how); },
                   reference});
}

void add_losses(OpCases& cases, std::int64_t how) {
  add_mse(cases, how, {2, 3}, {2, 3});
  add_mse(cases, how, {2, 1}, {3});
  add_mse(cases, how, {}, {});
  add_mse(cases, how, {0}, {0});

  const Input weights = fixed({3}, {0.5, 2, 1.25});
  add_class_losses(cases, how, {real({4, 3}), integers({4}, {2, 0, 1, 2})});
  add_class_losses(cases, how, {real({4, 3}), integers({4}, {2, kIgnored, 1, 0}), weights});
  add_class_losses(cases, how, {real({4, 3}), integers({4}, {1, 0, 1, 2})}, 1);
  add_class_losses(cases, how, {real({1, 19}), integers({1}, {18})});
  add_class_losses(cases, how, {real({3}), integers({}, {1}), weights});
  add_class_losses(cases, how, {real({0, 3}), integers({0}, {})});
  add_class_losses(cases, how, {real({2, 3, 2}), integers({2, 2}, {0, 2, kIgnored, 1}), weights});
  add_class_losses(cases, how, {real({1, 3, 2, 2}), integers({1, 2, 2}, {0, 2, 1, 1})});
  for (const Sizes& sizes : {Sizes{3}, {2, 3}, {2, 3, 2}}) {
    add_soft_targets(cases, how, sizes, weights);
  }
}

}  // namespace

OpCases layer_cases() {
  OpCases cases;
  add_softmaxes(cases);

  for (const bool weight : {false, true}) {
    for (const bool bias : {false, true}) add_layer_norm(cases, {3, 4}, {4}, weight, bias);
  }
  add_layer_norm(cases, {2, 2, 3}, {2, 3}, true, true);
  add_layer_norm(cases, {19}, {19}, true, true);
  add_layer_norm(cases, {3, 1}, {1}, true, true);
  add_layer_norm(cases, {0, 4}, {4}, true, true);
  add_layer_norm(cases, {2, 0}, {0}, true, true);

  const Input query = real({2, 2, 3});
  const Input key = real({2, 3, 3});
  const Input value = real({2, 3, 2});
  add_attention(cases, {query, key, value});
  add_attention(cases, {query, key, value}, true, 0.25);
  add_attention(cases, {real({1, 2, 3, 2}), real({1, 2, 3, 2}), real({1, 2, 3, 2})}, true);
  add_attention(cases, {real({3, 2}), real({2, 2}), real({2, 1})}, true);
  add_attention(cases, {query, real({1, 3, 3}), real({3, 2})});
  add_attention(cases, {query, key, value, flags({2, 3}, {1, 0, 1, 0, 0, 0})});
  add_attention(cases, {query, key, value, real({2, 1, 3})});
  add_attention(cases, {real({2, 0, 3}), key, value});
  add_attention(cases, {query, real({2, 0, 3}), real({2, 0, 2})});
  add_attention(cases, {real({2, 3}), real({3, 3}), value});
  add_attention(cases, {real({2, 2, 2, 2, 1}), real({2, 1, 2, 1}), real({1, 2, 1}),
                        flags({2, 1, 1, 1, 2}, {1, 0, 1, 1})});
  add_attention(cases, {real({4, 2, 2}), real({2, 3, 2}), real({2, 3, 1})}, true, {}, true);
  add_attention(cases, {real({3, 2, 1, 2}), real({3, 1, 2, 2}), real({3, 1, 2, 1})}, false, {},
                true);
  add_attention(cases, {real({4, 1, 2}), real({2, 2, 2}), real({1, 2, 1})}, false, {}, true);

  for (const Sizes& sizes : {Sizes{3, 4}, {19}, {3, 1}, {0, 4}}) add_rms_norm(cases, sizes);

  // clang-format off
  cases.insert(cases.end(), {
      {"silu", {real({2, 3})}, [](In x) { return silu(x[0]); },
       elementwise([](const Values& v) { return v[0] / (1 + std::exp(-v[0])); })},
      {"dropout, not training", {real({2, 3})}, [](In x) { return dropout(x[0], 0.5, false); },
       reshaped({2, 3})},
      {"dropout of none", {real({2, 3})}, [](In x) { return dropout(x[0], 0, true); },
       reshaped({2, 3})},
      {"dropout of all", {real({2, 3})}, [](In x) { return dropout(x[0], 1, true); },
       elementwise([](const Values&) { return 0; })},
      {"dropout", {real({0, 3})}, [](In x) { return dropout(x[0], 0.5, true); }, reshaped({0, 3})},
  });
  // clang-format on

  for (const std::int64_t how : {Reduction::None, Reduction::Mean, Reduction::Sum}) {
    add_losses(cases, how);
  }
  return cases;
}

#ifndef CONFORMANCE_LIBTORCH
namespace {

void add_rotary(OpCases& cases, std::vector<Input> inputs) {
  cases.push_back({"rotary_embedding", std::move(inputs),
                   [](In x) { return rotary_embedding(x[0], x[1], x[2]); },
                   [](X x) {
                     const std::int64_t half = x[0].sizes.back() / 2;
                     return tabulate(x[0].sizes, [&](const Index& i) {
                       Index angle = i, partner = i;
                       angle.back() %= half;
                       partner.back() = (i.back() + half) % (2 * half);
                       const double turned = x[0].at(partner) * x[2].at(angle);
                       return x[0].at(i) * x[1].at(angle) + (i.back() < half ? -turned : turned);
                     });
                   }});
}

void add_linear_cross_entropy(OpCases& cases, std::int64_t how, std::vector<Input> inputs) {
  cases.push_back(
      {std::string("linear_cross_entropy") + kReductionNames[how], std::move(inputs),
       [how](In x) { return linear_cross_entropy(x[0], x[1], x[2], how).to(x[0].dtype()); },
       [how](X x) {
         const Array logs = log_softmax_along(multiply(x[0], x[1], true), -1);
         double counted = 0;
         const Array each = tabulate(x[2].sizes, [&](Index i) {
           i.push_back(static_cast<std::int64_t>(x[2].at(i)));
           counted += i.back() != kIgnored;
           return i.back() == kIgnored ? 0 : -logs.at(i);
         });
         return reduced(each, how, counted);
       }});
}

}  // namespace

OpCases own_layer_cases() {
  OpCases cases;
  const Input query = real({2, 2, 3});
  const Input key = real({2, 3, 3});
  const Input value = real({2, 3, 2});
  add_attention(cases, {query, key, value, flags({3}, {0, 1, 1})}, true);
  add_attention(cases, {query, key, value, fixed({2, 1, 3}, {0.5, -1, 0, 2, 0, 1})}, true);

  const Input cosines = fixed({2, 2}, {1, 0.5, -0.25, 0});
  add_rotary(cases, {real({3, 2, 4}), cosines, fixed({2, 2}, {0, 0.75, 1, -1})});
  add_rotary(cases, {real({2, 4}), cosines, fixed({}, {0.5})});
  add_rotary(cases, {real({0, 2, 4}), cosines, cosines});
  add_rotary(cases, {real({2, 2}), real({2, 1}), real({1})});

  for (const auto& inputs : {std::vector{real({2, 3}), real({2, 3})}, {real({2, 1}), real({3})}}) {
    cases.push_back(
        {"swiglu", inputs, [](In x) { return swiglu(x[0], x[1]); },
         elementwise([](const Values& v) { return v[0] / (1 + std::exp(-v[0])) * v[1]; })});
  }
  for (const std::int64_t how : {Reduction::None, Reduction::Mean, Reduction::Sum}) {
    add_linear_cross_entropy(cases, how,
                             {real({3, 2}), real({4, 2}), integers({3}, {3, kIgnored, 0})});
    add_linear_cross_entropy(cases, how, {real({2, 1, 3}), real({2, 3}), integers({2, 1}, {1, 0})});
    add_linear_cross_entropy(cases, how, {real({0, 2}), real({4, 2}), integers({0}, {})});
  }
  return cases;
}
#endif

}  // namespace accrue::test
