// The generator runs each step on the CPU as it draws it, to learn shapes and what aliases what.
#include "tests/support/random_graph.h"
#include "tests/support/text.h"

#include <algorithm>
#include <random>
#include <sstream>
#include <utility>

namespace accrue::test {
namespace {

using autograd::variable_list;
using Sizes = std::vector<std::int64_t>;
using Ids = std::vector<std::size_t>;
using Operands = const variable_list&;

/// Fixed weights, all different, so that no wrong gradient cancels another.
Tensor weights_like(const Tensor& x, std::size_t salt) {
  return ((arange(x.numel(), x.options()) + salt * 0.37 + 1) * 1.7).sin().view(x.sizes());
}

/// target = 3 * target + addend.
struct TripleAndAdd : autograd::Function<TripleAndAdd> {
  static Tensor forward(autograd::AutogradContext* ctx, const Tensor& target,
                        const Tensor& addend) {
    ctx->mark_dirty({target.mul_(3).add_(addend)});
    return target;
  }
  static variable_list backward(autograd::AutogradContext* /*ctx*/, Operands grads) {
    return {grads[0] * 3, grads[0]};
  }
};

class Builder {
 public:
  Builder(std::uint64_t seed, bool sparse, variable_list& inputs,
          std::vector<RandomGraph::Step>& steps)
      : random_(seed), sparse_(sparse), steps_(steps) {
    for (int i = 0, count = 2 + below(3); i < count; ++i) inputs.push_back(draw_input(i));
    const NoGradGuard no_grad;
    for (const Tensor& input : inputs) values_.push_back({input.detach(), false});
    for (int i = 0, count = 3 + below(14); i < count; ++i) draw_step();
    add_loss(inputs.size());
  }

 private:
  struct Value {
    Tensor tensor;
    bool writable;
  };

  // The standard's distributions differ between libraries; its engines do not.
  int below(std::int64_t bound) { return static_cast<int>(random_() % bound); }
  const Tensor& at(std::size_t id) const { return values_[id].tensor; }

  Tensor draw_input(int position) {
    Sizes sizes(position == 0 ? 2 : below(4));
    for (std::int64_t& size : sizes) size = 1 + below(3);
    Tensor input = empty(sizes, kFloat64);
    for (std::int64_t i = 0; i < input.numel(); ++i) {
      input.data_ptr<double>()[i] = below(1 << 30) * 0x1p-29 - 1;
    }
    if (input.dim() >= 2 && below(3) == 0) input = input.transpose(0, -1).detach();
    return input.requires_grad_(position == 0 || below(5) > 0);
  }

  std::size_t emit(std::string text, Ids operands, std::function<Tensor(Operands)> apply) {
    variable_list tensors;
    for (const std::size_t id : operands) tensors.push_back(at(id));
    Tensor result = apply(tensors);
    const bool is_view = result.is_alias_of(tensors[0]);
    values_.push_back({std::move(result), !is_view || values_[operands[0]].writable});
    steps_.push_back({std::move(text), std::move(operands), std::move(apply)});
    return values_.size() - 1;
  }

  /// Keeps later steps from changing this value's memory.
  std::size_t freeze(std::size_t id) {
    for (Value& value : values_) value.writable &= !value.tensor.is_alias_of(at(id));
    return id;
  }

  std::size_t copy_of(std::size_t id) {
    return emit("clone", {id}, [](Operands x) { return x[0].clone(); });
  }

  /// An operand that may be saved: frozen, or a copy, which leaves the original free to change.
  std::size_t saved(std::size_t id) {
    return freeze(values_[id].writable && below(2) ? copy_of(id) : id);
  }

  /// An earlier value that suits, and otherwise `fallback`.
  std::size_t pick(const std::function<bool(const Value&)>& suits, std::size_t fallback = 0) {
    Ids found;
    for (std::size_t id = 0; id < values_.size(); ++id) {
      if (values_[id].tensor.numel() <= 36 && suits(values_[id])) found.push_back(id);
    }
    return found.empty() ? fallback : found[below(static_cast<std::int64_t>(found.size()))];
  }
  std::size_t pick_any() {
    return pick([](const Value&) { return true; });
  }
  std::size_t pick_matrix() {
    return pick([](const Value& v) { return v.tensor.dim() == 2; });
  }

  std::size_t pick_broadcasting_to(std::size_t target) {
    const IntArrayRef sizes = at(target).sizes();
    const auto fits = [&](const Value& value) {
      const IntArrayRef own = value.tensor.sizes();
      if (own.size() > sizes.size()) return false;
      return std::equal(own.begin(), own.end(), sizes.end() - own.size(),
                        [](std::int64_t a, std::int64_t b) { return a == 1 || a == b; });
    };
    return pick(fits, target);
  }

  void draw_step() {
    const int kind = below(10);
    if (kind < 3) return draw_view(pick_any());
    if (kind < 6) return draw_change();
    if (kind < 8) return draw_pointwise();
    below(3) ? draw_product() : draw_lookup();
  }

  void draw_view(std::size_t id) {
    const Tensor x = at(id);
    const int dim = x.dim() > 0 ? below(x.dim()) : 0;
    const int size = x.dim() > 0 ? static_cast<int>(x.size(dim)) : 1;
    const int first = below(size);
    const int count = 1 + below(size - first);
    switch (x.dim() == 0 ? below(3) : below(9)) {
      case 0:
        emit(text_of("unsqueeze ", dim), {id}, [=](Operands v) { return v[0].unsqueeze(dim); });
        break;
      case 1: {
        const int rows = x.numel() % 2 == 0 ? 2 : 1;
        emit(text_of("reshape ", rows, " -1"), {id}, [=](Operands v) {
          return v[0].reshape({rows, -1});
        });
        break;
      }
      case 2: {
        Sizes sizes = x.sizes().vec();
        sizes.insert(sizes.begin(), 2);
        emit("expand", {id}, [=](Operands v) { return v[0].expand(sizes); });
        values_.back().writable = false;
        break;
      }
      case 3:
        emit(text_of("select ", dim, " ", first), {id},
             [=](Operands v) { return v[0].select(dim, first); });
        break;
      case 4:
        emit(text_of("narrow ", dim, " ", first, " ", count), {id},
             [=](Operands v) { return v[0].narrow(dim, first, count); });
        break;
      case 5:
        emit(text_of("slice ", dim, " ", first, "::2"), {id},
             [=](Operands v) { return v[0].slice(dim, first, {}, 2); });
        break;
      case 6:
        emit(text_of("transpose 0 ", dim), {id},
             [=](Operands v) { return v[0].transpose(0, dim); });
        break;
      case 7: emit("squeeze", {id}, [](Operands v) { return v[0].squeeze(); }); break;
      default:
        emit(text_of("split ", dim, " ", first), {saved(id)},
             [=](Operands v) { return v[0].split(1, dim)[first]; });
    }
  }

  void draw_change() {
    std::size_t target = pick([](const Value& value) { return value.writable; });
    if (!values_[target].writable) target = copy_of(pick_any());
    for (int depth = below(3); depth > 0; --depth) {
      draw_view(target);
      if (values_.back().writable) target = values_.size() - 1;
    }
    if (!values_[target].writable) target = copy_of(target);
    std::size_t other = pick_broadcasting_to(target);
    if (at(other).is_alias_of(at(target))) other = copy_of(other);
    switch (below(10)) {
      case 0: emit("add_", {target, other}, [](Operands x) { return x[0].add_(x[1]); }); break;
      case 1: emit("sub_", {target, other}, [](Operands x) { return x[0].sub_(x[1], 2); }); break;
      case 2: emit("copy_", {target, other}, [](Operands x) { return x[0].copy_(x[1]); }); break;
      case 3:
        emit("mul_", {target, saved(other)}, [](Operands x) { return x[0].mul_(x[1]); });
        break;
      case 4:
        emit("div_", {target, other}, [](Operands x) { return x[0].div_(x[1].clone().cos() + 2); });
        break;
      case 5: emit("mul_ -0.5", {target}, [](Operands x) { return x[0].mul_(-0.5); }); break;
      case 6: emit("fill_", {target}, [](Operands x) { return x[0].fill_(0.3); }); break;
      case 7: emit("add_ itself", {target}, [](Operands x) { return x[0].add_(x[0]); }); break;
      case 8:
        emit("custom", {target, other}, [](Operands x) { return TripleAndAdd::apply(x[0], x[1]); });
        break;
      // The shift moves exact zeros away from the kink.
      default:
        freeze(emit("relu_", {target}, [](Operands x) { return x[0].add_(0.0123).relu_(); }));
    }
  }

  void draw_pointwise() {
    std::size_t a = pick_any();
    std::size_t b = pick_broadcasting_to(a);
    if (below(2)) std::swap(a, b);
    switch (below(9)) {
      case 0: emit("add", {a, b}, [](Operands x) { return x[0] + x[1]; }); break;
      case 1: emit("sub", {a, b}, [](Operands x) { return x[0] - x[1]; }); break;
      case 2: emit("mul", {saved(a), saved(b)}, [](Operands x) { return x[0] * x[1]; }); break;
      case 3: emit("sin", {saved(a)}, [](Operands x) { return x[0].sin(); }); break;
      case 4: freeze(emit("tanh", {a}, [](Operands x) { return x[0].tanh(); })); break;
      case 5: emit("sum -1", {a}, [](Operands x) { return x[0].sum(-1); }); break;
      case 6: emit("stack", {a}, [](Operands x) { return stack({x[0], -x[0]}, -1); }); break;
      case 7: emit("constant like", {a}, [](Operands x) { return accrue::ones_like(x[0]); }); break;
      default:
        emit("checkpoint", {saved(a), saved(b)}, [](Operands x) {
          return autograd::checkpoint([](Operands y) { return variable_list{y[0].sin() * y[1]}; },
                                      x)[0];
        });
    }
  }

  /// Half the time the first input, a leaf, whose gradient may then be summed at the source.
  std::size_t pick_weight() {
    const std::size_t id = below(2) ? 0 : pick_matrix();
    return below(3) ? id : emit("t", {id}, [](Operands x) { return x[0].t(); });
  }

  void draw_product() {
    const std::size_t weight = saved(pick_weight());
    const int kind = below(3);
    const std::int64_t inner = at(weight).size(kind == 0 ? 0 : 1);
    const auto fits = [&](const Value& value) {
      const Tensor& x = value.tensor;
      return x.dim() > 0 && x.size(kind == 2 && x.dim() > 1 ? -2 : -1) == inner;
    };
    std::size_t other = pick(fits, values_.size());
    if (other == values_.size()) other = emit("t", {weight}, [](Operands x) { return x[0].t(); });
    other = saved(other);
    if (kind == 1) {
      emit("linear", {other, weight}, [](Operands x) { return linear(x[0], x[1]); });
    } else {
      emit("matmul", kind == 0 ? Ids{other, weight} : Ids{weight, other},
           [](Operands x) { return matmul(x[0], x[1]); });
    }
  }

  void draw_lookup() {
    const std::size_t table = pick_weight();
    Sizes rows(1 + below(3));
    for (std::int64_t& row : rows) row = below(at(table).size(0));
    const int kind = below(sparse_ ? 3 : 2);
    const char* const names[] = {"index_select ", "embedding ", "sparse embedding "};
    emit(text_of(names[kind], IntArrayRef(rows)), {table}, [=](Operands x) {
      const Tensor indices = tensor(rows, x[0].device());
      return kind == 0 ? x[0].index_select(0, indices)
                       : embedding(x[0], indices, -1, false, kind == 2);
    });
  }

  /// Reads about half of the values, as they are at the end.
  void add_loss(std::size_t input_count) {
    Ids read = {0, values_.size() - 1};
    for (std::size_t id = input_count; id + 1 < values_.size(); ++id) {
      if (below(2)) read.push_back(id);
    }
    emit("loss", read, [](Operands x) {
      Tensor loss = (x[0] * x[0]).sum();
      for (std::size_t i = 1; i < x.size(); ++i) loss = loss + (x[i] * weights_like(x[i], i)).sum();
      return loss;
    });
  }

  std::mt19937_64 random_;
  bool sparse_;
  std::vector<Value> values_;
  std::vector<RandomGraph::Step>& steps_;
};

}  // namespace

RandomGraph::RandomGraph(std::uint64_t seed, bool sparse) {
  const Builder builder(seed, sparse, inputs_, steps_);
}

variable_list RandomGraph::make_inputs(Device device) const {
  variable_list inputs;
  for (const Tensor& input : inputs_) {
    const Tensor copy =
        empty_strided(input.sizes(), input.strides(), input.options().device(device));
    inputs.push_back(copy.copy_(input.detach()).requires_grad_(input.requires_grad()));
  }
  return inputs;
}

variable_list RandomGraph::values(const variable_list& inputs) const {
  variable_list values = inputs;
  for (const Step& step : steps_) {
    variable_list operands;
    for (const std::size_t id : step.operands) operands.push_back(values[id]);
    values.push_back(step.apply(operands));
  }
  return values;
}

std::string RandomGraph::describe() const {
  std::ostringstream text;
  std::size_t id = 0;
  for (const Tensor& input : inputs_) {
    text << "\nv" << id++ << " = " << (input.requires_grad() ? "leaf " : "constant ")
         << input.sizes() << " with strides " << input.strides();
  }
  for (const Step& step : steps_) {
    text << "\nv" << id++ << " = " << step.text << " of";
    for (const std::size_t operand : step.operands) text << " v" << operand;
  }
  return text.str();
}

}  // namespace accrue::test
