// Sgd and Adam against their published update rules, written out in f64.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "kernels/families/optimizers.h"
#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

// A parameter's element, followed by that element of each kind of state.
using Element = std::array<double, 4>;
using Rule = std::function<void(Element&, double gradient)>;

struct Kind {
  ScalarType parameter, state, gradient;
  Sizes sizes, parameter_strides, gradient_strides;
};

const std::vector<Kind>& kinds() {
  static const std::vector<Kind> all = {
      {kFloat32, kFloat32, kFloat32, {77}},
      {kFloat32, kFloat32, kFloat32, {0}},
      {kFloat64, kFloat64, kFloat64, {37}},
      {kFloat64, kFloat64, kFloat32, {}},
      {kBFloat16, kFloat32, kFloat32, {530}},
      {kFloat16, kFloat16, kFloat16, {21}},
      {kFloat32, kFloat32, kBFloat16, {5, 19}, {1, 6}, {40, 2}},
  };
  return all;
}

class OptimizerTest : public KernelTest {
 protected:
  // Runs one step from random values. Of the `listed` written lists, the first `present` exist.
  static void check(Op op, const Params& params, std::size_t listed, std::size_t present,
                    const Rule& rule, bool fresh_state = false) {
    const std::size_t n = kinds().size();
    std::vector<Array> written, gradients;
    std::vector<std::vector<double>> before;
    for (std::size_t i = 0; i < present * n; ++i) {
      const Kind& kind = kinds()[i % n];
      written.emplace_back(i < n ? kind.parameter : kind.state, kind.sizes,
                           i < n ? kind.parameter_strides : Sizes());
      if (i < n || !fresh_state) written.back().randomize(i, i < 2 * n ? -1 : 0.01);
      before.push_back(written.back().values());
    }
    for (const Kind& kind : kinds()) {
      gradients.emplace_back(kind.gradient, kind.sizes, kind.gradient_strides).randomize(99);
    }
    std::vector<Operand> writes(written.begin(), written.end());
    writes.resize(listed * n);
    run(op, writes, {gradients.begin(), gradients.end()}, params);

    for (std::size_t t = 0; t < n; ++t) {
      const double wide = epsilon(kinds()[t].parameter == kFloat64 ? kFloat64 : kFloat32);
      for (std::int64_t i = 0; i < gradients[t].count(); ++i) {
        Element expected{};
        for (std::size_t s = 0; s < present; ++s) expected[s] = before[s * n + t][i];
        rule(expected, gradients[t].get(i));
        for (std::size_t s = 0; s < present; ++s) {
          const Array& actual = written[s * n + t];
          const double tolerance = 8 * wide + epsilon(actual.dtype()) / 2 * std::abs(expected[s]);
          ASSERT_TRUE(near(actual.get(i), expected[s], tolerance))
              << "tensor " << t << ", state " << s << ", element " << i;
        }
      }
    }
  }
};

TEST_P(OptimizerTest, SgdFollowsItsRuleWithEveryOption) {
  for (int options = 0; options < 32; ++options) {
    SCOPED_TRACE(options);
    const double momentum = (options & 1) != 0 ? 0.9 : 0;
    const double dampening = (options & 2) != 0 ? 0.25 : 0;
    const double decay = (options & 4) != 0 ? 0.1 : 0;
    const bool nesterov = (options & 8) != 0, first = (options & 16) != 0;
    const Rule rule = [&](Element& e, double g) {
      g += decay * e[0];
      if (momentum != 0) {
        e[1] = first ? g : momentum * e[1] + (1 - dampening) * g;
        g = nesterov ? g + momentum * e[1] : e[1];
      }
      e[0] -= 0.05 * g;
    };
    check(Op::Sgd,
          SgdParams{.learning_rate = 0.05,
                    .momentum = momentum,
                    .dampening = dampening,
                    .weight_decay = decay,
                    .nesterov = nesterov,
                    .first_step = first},
          2, momentum != 0 ? 2 : 1, rule, first);
  }
}

AdamParams adam_params(double decay, int step, bool decoupled) {
  return {.learning_rate = 0.05,
          .beta1 = 0.9,
          .beta2 = 0.99,
          .epsilon = 1e-3,
          .weight_decay = decay,
          .step = step,
          .decoupled_decay = decoupled};
}

TEST_P(OptimizerTest, AdamFollowsItsRuleWithEveryOption) {
  for (int options = 0; options < 16; ++options) {
    SCOPED_TRACE(options);
    const double decay = (options & 1) != 0 ? 0.1 : 0;
    const bool decoupled = (options & 2) != 0, amsgrad = (options & 4) != 0;
    const int step = (options & 8) != 0 ? 40 : 1;
    const Rule rule = [&](Element& e, double g) {
      if (decoupled) {
        e[0] -= 0.05 * decay * e[0];
      } else {
        g += decay * e[0];
      }
      e[1] = 0.9 * e[1] + (1 - 0.9) * g;
      e[2] = 0.99 * e[2] + (1 - 0.99) * g * g;
      e[3] = std::max(e[3], e[2]);
      const double mean = e[1] / (1 - std::pow(0.9, step));
      const double square = (amsgrad ? e[3] : e[2]) / (1 - std::pow(0.99, step));
      e[0] -= 0.05 * mean / (std::sqrt(square) + 1e-3);
    };
    check(Op::Adam, adam_params(decay, step, decoupled), 4, amsgrad ? 4 : 3, rule);
  }
}

TEST_P(OptimizerTest, GivesTheSameBitsAtAnyThreadCount) {
  constexpr std::int64_t kCount = 230003;
  Array gradient(kFloat32, {kCount});
  gradient.randomize(1, 0.1);
  const auto* const start = static_cast<const float*>(gradient.address(0));
  std::vector<float> alone;
  for (const int count : {1, 2, 3, 7}) {
    const Threads threads(count);
    std::vector<float> memory;
    for (int i = 0; i < 3; ++i) memory.insert(memory.end(), start, start + kCount);
    std::vector<Operand> writes(3, gradient);
    for (int i = 0; i < 3; ++i) writes[i].data = &memory[i * kCount];
    writes.emplace_back();
    run(Op::Adam, writes, {gradient}, adam_params(0.1, 3, true));
    run(Op::Sgd, {writes[0], writes[1]}, {gradient},
        SgdParams{.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
    if (count == 1) alone = memory;
    EXPECT_TRUE(memory == alone) << count << " threads";
  }
  EXPECT_LT(alone[kCount - 1], start[kCount - 1]);
}

ACCRUE_TEST_EVERY_TARGET(OptimizerTest);

}  // namespace
}  // namespace accrue::detail::kernel::test
