// Random programs of accumulators, hooks, tied and frozen weights, edits, conversions and
// destruction, each beside a plain float64 model of what the manual promises. ACCRUE_TEST_SEEDS
// sets how many are drawn.
//
// Weights and inputs are -1, 0 or 1 and seeds are powers of 2, so that each contribution is exact
// in every type. Only sums round, and the model bounds that.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <random>
#include <span>

#include "tests/accumulate/reference_sums.h"
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

using reference_sums::Layer;
using reference_sums::Matrix;
using reference_sums::Sum;

double epsilon_of(ScalarType type) {
  return type == kBFloat16  ? 0x1p-7
         : type == kFloat16 ? 0x1p-10
         : type == kFloat32 ? 0x1p-23
                            : 0x1p-52;
}

class RandomTraining {
 public:
  explicit RandomTraining(std::uint64_t seed) : random_(seed), at_source_(seed % 8 != 0) {
    type_ = draw_type();
    for (std::size_t i = 0; i < kParameters; ++i) {
      values_.push_back(draw_matrix());
      weights_.push_back(
          module_.register_parameter("p" + std::to_string(i), to_tensor(values_[i])));
    }
  }

  void step() {
    const std::size_t p = draw(kParameters);
    Owner& owner = owners_[draw(owners_.size())];
    switch (draw(24)) {
      case 0: destroy(owner); break;
      case 1: create(owner); break;
      case 2: end_window(owner); break;
      case 3: plain_backward(); break;
      case 4: edit_gradient(p); break;
      case 5: edit_parameter(p); break;
      case 6: weights_[p].requires_grad_(!weights_[p].requires_grad()); break;
      case 7: convert(); break;
      case 8: set_gradient_type(p); break;
      case 9:
      case 10: toggle_hook(p); break;
      default: owner.accumulator ? micro_batch(owner) : create(owner);
    }
    expect_gradients(sums_);
    for (std::size_t i = 0; i < kParameters; ++i) {
      EXPECT_EQ(weights_[i].grad_dtype(), sum_type(i)) << "parameter " << i;
    }
  }

 private:
  static constexpr std::size_t kParameters = 3;
  using Sums = std::array<Sum, kParameters>;

  /// An Accumulator, and the model of its window.
  struct Owner {
    std::optional<Accumulator> accumulator;
    AccumulatorOptions options;
    std::vector<std::size_t> listed;
    std::int64_t position = 0;
    double weight = 0;
    double first_weight = 0;
    // Since its last micro-batch.
    Sums sums_then;
    bool gradient_touched = false;
    bool parameter_changed = false;
    bool borrows_flat = false;  ///< Its sums may share another's flat buffer, and so its version.
  };

  struct Hooks {
    std::optional<unsigned> doubles;      ///< A tensor hook.
    std::optional<unsigned> looks;        ///< A post-accumulate hook.
    std::optional<std::size_t> clearing;  ///< The gradient that it then clears.
  };

  std::size_t draw(std::size_t count) { return random_() % count; }
  ScalarType draw_type() { return std::array{kBFloat16, kFloat16, kFloat32, kFloat64}[draw(4)]; }
  Matrix draw_matrix() {
    Matrix result;
    for (double& each : result) each = static_cast<double>(draw(3)) - 1;
    return result;
  }
  Tensor to_tensor(const Matrix& m) const {
    return DeviceTest::constant({{m[0], m[1]}, {m[2], m[3]}}, type_);
  }

  // Types. Whoever spoke last about a parameter decides, and null is the program.

  ScalarType sum_type(std::size_t p) const {
    const Owner* owner = speakers_[p].empty() ? nullptr : speakers_[p].back();
    if (!owner) return own_types_[p].value_or(type_);
    const bool widens = owner->options.precision == Precision::Float32 && elementSize(type_) == 2;
    return widens ? kFloat32 : type_;
  }

  void speak(std::size_t p, const Owner* speaker) {
    std::erase(speakers_[p], speaker);
    speakers_[p].push_back(speaker);
  }

  double epsilon(std::size_t p) const {
    const Tensor& gradient = weights_[p].grad();
    return std::max(epsilon_of(sum_type(p)), gradient.defined() ? epsilon_of(gradient.dtype()) : 0);
  }

  /// Gradient p may have been written or converted, by the program or by `writer`.
  void touch(std::size_t p, const Owner* writer = nullptr) {
    sums_[p].scale(1, epsilon(p));
    for (Owner& each : owners_) {
      const bool sees = each.borrows_flat || std::ranges::count(each.listed, p) > 0;
      each.gradient_touched |= sees && &each != writer;
    }
  }

  void note_parameter_change(std::size_t p) {
    for (Owner& each : owners_) each.parameter_changed |= std::ranges::count(each.listed, p) > 0;
  }

  void expect_gradients(const Sums& expected) const {
    for (std::size_t p = 0; p < kParameters; ++p) {
      const Tensor& gradient = weights_[p].grad();
      ASSERT_EQ(gradient.defined(), expected[p].defined) << "parameter " << p;
      if (!gradient.defined()) continue;
      // float16 has few bits left below 2^-14.
      const auto near = ::testing::DoubleNear(expected[p].slack + 0x1p-23);
      EXPECT_THAT(to_vector<double>(gradient), ::testing::Pointwise(near, expected[p].value))
          << "parameter " << p;
    }
  }

  // What the program does beside its accumulators.

  void zero_grad(std::size_t p, bool set_to_none) {
    optim::SGD({weights_[p]}, 0).zero_grad(set_to_none);
  }

  void edit_gradient(std::size_t p) {
    if (const std::size_t how = draw(3); how < 2) {
      zero_grad(p, /*set_to_none=*/how == 0);
      sums_[p] = {.defined = sums_[p].defined && how == 1};
    } else if (sums_[p].defined) {
      weights_[p].grad().mul_(0.5);
      sums_[p].scale(0.5, 0);
    }
    touch(p);
  }

  void edit_parameter(std::size_t p) {
    const Tensor values = to_tensor(values_[p] = draw_matrix());
    draw(2) == 0 ? weights_[p].set_data(values) : void(weights_[p].detach().copy_(values));
    note_parameter_change(p);
  }

  void convert() {
    const ScalarType old = std::exchange(type_, draw_type());
    module_.to(type_);
    for (std::size_t p = 0; p < kParameters && type_ != old; ++p) {
      touch(p);
      note_parameter_change(p);
    }
  }

  void set_gradient_type(std::size_t p) {
    const ScalarType type = draw_type();
    weights_[p].set_grad_dtype(type);
    own_types_[p] = type;
    speak(p, nullptr);
    touch(p);
  }

  void toggle_hook(std::size_t p) {
    Hooks& hooks = hooks_[p];
    const bool on_tensor = draw(3) == 0;
    std::optional<unsigned>& key = on_tensor ? hooks.doubles : hooks.looks;
    if (key) return weights_[p].remove_hook(*std::exchange(key, std::nullopt));
    if (!weights_[p].requires_grad()) return;
    if (on_tensor) {
      key = weights_[p].register_hook([this](const Tensor& grad) { return look({}), grad * 2; });
      return;
    }
    hooks.clearing = draw(3) == 0 ? std::optional(draw(kParameters)) : std::nullopt;
    key = weights_[p].register_post_accumulate_grad_hook(
        [this, clearing = hooks.clearing](const Tensor&) { look(clearing); });
  }

  /// What a hook does. The model has said beforehand what each will see.
  void look(std::optional<std::size_t> clearing) {
    ASSERT_FALSE(sights_.empty());
    expect_gradients(sights_.front());
    sights_.pop_front();
    if (clearing) zero_grad(*clearing, /*set_to_none=*/true);
  }

  // Passes.

  struct Network {
    Matrix input;
    std::vector<Layer> layers;
    std::optional<std::size_t> watched;  ///< The layer whose result has a hook.
    Tensor loss;
  };

  Network draw_network() {
    Network net{draw_matrix()};
    net.layers.resize(1 + draw(4));
    if (draw(4) == 0) net.watched = draw(net.layers.size());
    Tensor h = to_tensor(net.input).requires_grad_() * 1;
    for (Layer& layer : net.layers) {
      layer = {static_cast<Layer::Kind>(draw(Layer::kKinds)),
               draw(kParameters),
               {static_cast<int>(draw(2)), static_cast<int>(draw(2))}};
      const Tensor& w = weights_[layer.parameter];
      const Tensor rows = DeviceTest::indices({layer.rows[0], layer.rows[1]});
      switch (layer.kind) {
        case Layer::Linear: h = linear(h, w); break;
        case Layer::Transposed: h = mm(h, w.t()); break;
        case Layer::Product: h = mm(h, w); break;
        case Layer::Elementwise: h = h * w; break;
        default: h = h + embedding(w, rows, -1, false, layer.kind == Layer::SparseLookup);
      }
      if (net.watched == &layer - net.layers.data())
        h.register_hook([this](const Tensor&) { look({}); });
    }
    net.loss = h.sum();
    return net;
  }

  bool is_only_anothers(std::size_t p, const Owner& owner) const {
    const auto lists = [&](const Owner& each) { return std::ranges::count(each.listed, p) > 0; };
    return !lists(owner) && std::ranges::any_of(owners_, lists);
  }

  /// Runs the model's pass. A parameter gets all its gradient at once, after its earliest use.
  void predict(const Network& net, double seed, const Owner* writer) {
    const std::vector<Matrix> terms = contributions(net.layers, net.input, values_, seed);
    Sums of_pass;
    std::array<double, kParameters> bounds{};
    for (std::size_t k = terms.size(); k-- > 0;) {
      if (net.watched == k) sights_.push_back(sums_);
      const std::size_t p = net.layers[k].parameter;
      if (!weights_[p].requires_grad() || (writer && is_only_anothers(p, *writer))) continue;
      const double factor = hooks_[p].doubles ? 2 : 1;
      Sum term{.value = terms[k]};
      term.scale(factor, 0);
      of_pass[p].add(term.value, 0);
      bounds[p] += term.magnitude();
      const auto uses_p = [&](const Layer& layer) { return layer.parameter == p; };
      if (std::ranges::any_of(std::span(net.layers).first(k), uses_p)) continue;

      if (hooks_[p].doubles) sights_.push_back(sums_);
      const auto additions = static_cast<double>(std::ranges::count_if(net.layers, uses_p));
      sums_[p].add(of_pass[p].value, additions * epsilon(p) * (bounds[p] + sums_[p].magnitude()));
      touch(p, writer);
      if (!hooks_[p].looks) continue;
      sights_.push_back(sums_);
      if (const std::optional<std::size_t> cleared = hooks_[p].clearing) {
        sums_[*cleared] = {};
        touch(*cleared, writer);
      }
    }
  }

  void plain_backward() {
    const Network net = draw_network();
    predict(net, 1, nullptr);
    net.loss.backward();
    EXPECT_TRUE(sights_.empty());
  }

  // Accumulators.

  void destroy(Owner& owner) {
    owner.accumulator.reset();
    for (const std::size_t p : std::exchange(owner.listed, {})) {
      std::erase(speakers_[p], &owner);
      touch(p);
    }
    owner = {};
  }

  void create(Owner& owner) {
    destroy(owner);
    owner.options = {.steps = 1 + static_cast<std::int64_t>(draw(4)),
                     .precision = static_cast<Precision>(draw(4)),
                     .flat = draw(2) == 0};
    if (draw(3) == 0) owner.options.max_norm = 2;
    if (draw(3) == 0) owner.options.loss_scaling = LossScaling{.initial = 4};
    variable_list listed;
    for (std::size_t count = 1 + draw(4); listed.size() < count;) {
      const std::size_t p = draw(kParameters);
      listed.push_back(weights_[p]);
      if (std::ranges::count(owner.listed, p) == 0) owner.listed.push_back(p);
    }
    owner.accumulator.emplace(listed, owner.options);
    take_charge(owner);
  }

  void take_charge(Owner& owner) {
    for (const Owner& other : owners_)
      owner.borrows_flat |= other.options.flat && !owner.options.flat;
    for (const std::size_t p : owner.listed) {
      speak(p, &owner);
      touch(p, &owner);
    }
  }

  void clear_listed(const Owner& owner) {
    for (const std::size_t p : owner.listed) {
      sums_[p] = {};
      touch(p, &owner);
    }
  }

  void discard(Owner& owner) {
    owner.accumulator->discard();
    clear_listed(owner);
    owner.position = 0;
  }

  /// Whether the window can go on. It must be an error if a gradient's values or a parameter have
  /// changed, and may be one only if something has been touched.
  bool check_changes(Owner& owner) {
    if (owner.position == 0) return true;
    const bool differs = std::ranges::any_of(owner.listed, [&](std::size_t p) {
      const Sum& then = owner.sums_then[p];
      return sums_[p].defined != then.defined || sums_[p].value != then.value;
    });
    if (!differs && !owner.gradient_touched && !owner.parameter_changed) return true;

    // A micro-batch of weight 0 asks, and if it is let through, changes only the position.
    if (owner.position + 1 == owner.options.steps && !differs && !owner.parameter_changed) {
      discard(owner);
      return false;
    }
    try {
      owner.accumulator->backward({}, 0);
      EXPECT_FALSE(differs || owner.parameter_changed) << "A change went unnoticed.";
      take_charge(owner);
      ++owner.position;
    } catch (const Error& error) {
      if (std::string_view(error.what()).find("the gradient of") != std::string_view::npos) {
        EXPECT_TRUE(owner.gradient_touched) << error.what();
        discard(owner);
      } else {
        EXPECT_TRUE(owner.parameter_changed && !differs) << error.what();
      }
    }
    stamp(owner);
    return false;
  }

  void stamp(Owner& owner) {
    owner.sums_then = sums_;
    owner.gradient_touched = owner.parameter_changed = false;
  }

  void micro_batch(Owner& owner) {
    if (!check_changes(owner)) return;
    if (owner.position == 0) {
      clear_listed(owner);
      owner.weight = owner.first_weight = 0;
    }
    take_charge(owner);
    const double weight = std::array{0, 1, 1, 2, 4}[draw(5)];
    const Network net = draw_network();
    if (owner.first_weight == 0) owner.first_weight = weight;
    if (owner.options.loss_scaling && weight > owner.first_weight) {
      for (const std::size_t p : owner.listed) {
        sums_[p].scale(owner.first_weight / weight, 0);
        touch(p, &owner);
      }
      owner.first_weight = weight;
    }
    owner.weight += weight;
    if (weight > 0) predict(net, loss_scale(owner) * weight / owner.first_weight, &owner);
    const bool result = owner.accumulator->backward(net.loss, weight);
    EXPECT_TRUE(sights_.empty());
    if (++owner.position == owner.options.steps) return close(owner, result);
    EXPECT_FALSE(result);
    stamp(owner);
  }

  void end_window(Owner& owner) {
    if (!owner.accumulator || owner.position == 0 || !check_changes(owner)) return;
    if (draw(3) == 0) return discard(owner);
    take_charge(owner);
    close(owner, owner.accumulator->flush());
  }

  static double loss_scale(const Owner& owner) { return owner.options.loss_scaling ? 4 : 1; }

  void close(Owner& owner, bool result) {
    owner.position = 0;
    EXPECT_EQ(result, owner.weight > 0);
    if (owner.weight == 0) return clear_listed(owner);

    const double divisor = loss_scale(owner) * owner.weight / owner.first_weight;
    double squares = 0;
    double norm_slack = 0;
    for (const std::size_t p : owner.listed) {
      for (const double each : sums_[p].value) squares += each * each;
      norm_slack += 2 * (sums_[p].slack + epsilon(p) * sums_[p].magnitude()) / divisor;
    }
    const double norm = std::sqrt(squares) / divisor;
    const double limit = owner.options.max_norm.value_or(INFINITY);
    if (owner.options.max_norm) {
      EXPECT_NEAR(owner.accumulator->grad_norm().value_or(NAN), norm, norm_slack + 1e-6 * norm);
    }
    const double clip_error =
        owner.options.max_norm ? 1e-6 + norm_slack / std::max(norm, limit) : 0;
    const Tensor flat = owner.accumulator->flat_gradients();
    for (std::size_t i = 0; i < owner.listed.size(); ++i) {
      const std::size_t p = owner.listed[i];
      sums_[p].scale(std::min(1.0, limit / norm) / divisor, epsilon(p) + 2 * clip_error);
      touch(p, &owner);
      const Tensor& gradient = weights_[p].grad();
      if (!flat.defined()) continue;
      const Tensor slice = flat.view({-1, 2, 2})[static_cast<std::int64_t>(i)];
      EXPECT_THAT(slice, gradient.defined() ? IsCloseTo(gradient, 0) : IsAll(0));
    }
  }

  std::mt19937_64 random_;
  const AtSource at_source_;
  nn::Module module_;
  variable_list weights_;
  std::array<Hooks, kParameters> hooks_;
  std::array<Owner, 2> owners_;

  // The model.
  ScalarType type_;
  std::vector<Matrix> values_;
  Sums sums_;
  std::deque<Sums> sights_;
  std::array<std::optional<ScalarType>, kParameters> own_types_;
  std::array<std::vector<const Owner*>, kParameters> speakers_;
};

using SumModel = DeviceTest;

TEST_F(SumModel, RandomProgramsAgreeWithPlainFloat64) {
  const char* const wanted = std::getenv("ACCRUE_TEST_SEEDS");
  const std::uint64_t seeds = wanted ? std::strtoull(wanted, nullptr, 10) : 500;
  ASSERT_GT(seeds, 0U);
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    RandomTraining training(seed);
    for (int step = 0; step < 60; ++step) {
      training.step();
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
  }
}

}  // namespace
}  // namespace accrue::test
