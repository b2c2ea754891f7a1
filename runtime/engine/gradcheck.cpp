// Checking derivatives against finite differences.
#include <accrue/autograd.h>
#include <accrue/ops.h>

#include <cmath>
#include <string>
#include <vector>

#include "runtime/tensor/launch.h"

namespace accrue {
namespace detail {
namespace {

using autograd::GradcheckOptions;
using autograd::variable_list;
using Numbers = std::vector<double>;
using UserFunction = std::function<Tensor(const variable_list&)>;

/// Not 1, so that a backward that is not linear in its gradient is caught, and a power of two, so
/// that dividing by it is exact.
constexpr double kSeed = -2;

Numbers read(const Tensor& tensor) {
  const Tensor host = tensor.detach().to_dense().cpu().to(kFloat64).contiguous();
  const double* first = host.data_ptr<double>();
  return {first, first + host.numel()};
}

/// The index of the element at a row-major position.
Shape unravel(std::int64_t position, IntArrayRef sizes) {
  Shape index(sizes.size());
  for (std::size_t dim = sizes.size(); dim-- > 0; position /= sizes[dim]) {
    index[dim] = position % sizes[dim];
  }
  return index;
}

/// One element of an input. Writes leave the version alone, and the old value is put back.
class Probe {
 public:
  Probe(const char* op, const Tensor& input, std::int64_t position, double original)
      : op_(op), original_(original) {
    const Shape index = unravel(position, input.sizes());
    std::int64_t offset = 0;
    for (std::size_t dim = 0; dim < index.size(); ++dim)
      offset += index[dim] * input.strides()[dim];
    element_ = alias(impl(input), {}, {}, offset);
  }

  Numbers evaluate(double value, const std::function<Numbers()>& function) const {
    fill(op_, element_, value);
    try {
      Numbers result = function();
      fill(op_, element_, original_);
      return result;
    } catch (...) {
      fill(op_, element_, original_);
      throw;
    }
  }

 private:
  const char* op_;
  Tensor element_;
  double original_;
};

/// The inputs as independent variables. A leaf with memory of its own stays, so that a function may
/// reach it through a module; any other is replaced by a leaf of the same values and layout.
variable_list independent(const char* op, const variable_list& inputs) {
  variable_list variables = inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (!input.defined() || !input.requires_grad()) continue;
    const TensorImpl& x = strided_impl(op, input);
    ACCRUE_CHECK(x.dtype == kFloat64, op, ": input ", i, " is ", Describe{input},
                 ", but finite differences need float64.");
    const bool repeats = overlaps_itself(x.sizes, x.strides);
    bool stays = input.is_leaf() && !repeats;
    for (const Tensor& other : inputs) {
      if (&other == &input || !other.defined() || other.is_sparse()) continue;
      stays = stays && !may_overlap(x, impl(other));
    }
    if (stays) continue;
    variables[i] = repeats ? allocate(op, x.sizes, x.dtype, x.device)
                           : allocate_strided(op, x.sizes, x.strides, x.dtype, x.device);
    copy(op, variables[i], input);
    variables[i].requires_grad_();
  }
  return variables;
}

variable_list wanting_grad(const variable_list& inputs) {
  variable_list wanted;
  for (const Tensor& input : inputs) {
    if (input.defined() && input.requires_grad()) wanted.push_back(input);
  }
  return wanted;
}

Tensor call(const char* op, const UserFunction& function, const variable_list& inputs) {
  const Tensor output = function(inputs);
  ACCRUE_CHECK(output.defined(), op, ": the function returned an undefined tensor.");
  ACCRUE_CHECK(output.is_floating_point(), op, ": the function returned ", Describe{output},
               ", which has no derivative.");
  return output.to_dense();
}

/// The derivatives of a list of outputs by the inputs that require grad.
struct Comparison {
  const char* op;
  GradcheckOptions options;
  std::function<variable_list()> evaluate;
  variable_list inputs;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;

  /// One row for each element of the outputs, with a column for each element of the inputs.
  std::vector<Numbers> by_backward(const variable_list& outputs) const {
    std::vector<Numbers> rows;
    for (const Tensor& output : outputs) {
      for (std::int64_t position = 0; position < output.numel(); ++position) {
        variable_list grads(inputs.size());
        if (output.requires_grad()) {
          const Tensor seed = zeros(output.sizes(), output.options());
          seed.view({-1})[position].fill_(kSeed);
          grads = autograd::grad({output}, inputs, {seed}, true, false, true);
        }
        Numbers& row = rows.emplace_back();
        for (std::size_t i = 0; i < inputs.size(); ++i) {
          const Numbers part = grads[i].defined() ? read(grads[i]) : Numbers(inputs[i].numel());
          for (const double value : part) row.push_back(value / kSeed + 0.0);  // Never -0.
        }
      }
    }
    return rows;
  }

  Numbers by_differences(const Tensor& input, std::int64_t position, double value) const {
    const auto values = [&] {
      Numbers all;
      for (const Tensor& output : evaluate()) {
        const Numbers part = read(output);
        all.insert(all.end(), part.begin(), part.end());
      }
      return all;
    };
    const Probe probe(op, input, position, value);
    const double high = value + options.eps;
    const double low = value - options.eps;
    Numbers slopes = probe.evaluate(high, values);
    const Numbers below = probe.evaluate(low, values);
    slopes.resize(slopes.size() == below.size() ? slopes.size() : 0);
    for (std::size_t i = 0; i < slopes.size(); ++i)
      slopes[i] = (slopes[i] - below[i]) / (high - low);
    return slopes;
  }

  void run() const {
    const variable_list outputs = evaluate();
    const std::vector<Numbers> rows = by_backward(outputs);
    std::size_t column = 0;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Numbers values = read(inputs[i]);
      for (std::int64_t from = 0; from < inputs[i].numel(); ++from, ++column) {
        const Numbers slopes = by_differences(inputs[i], from, values[from]);
        ACCRUE_CHECK(slopes.size() == rows.size(), op, ": a small change to ", input_names[i],
                     " changed the size of the output.");
        std::size_t row = 0;
        for (std::size_t k = 0; k < outputs.size(); ++k) {
          for (std::int64_t to = 0; to < outputs[k].numel(); ++to, ++row) {
            const double found = rows[row][column];
            const double slope = slopes[row];
            ACCRUE_CHECK(std::isfinite(slope) && std::abs(found - slope) <=
                                                     options.atol + options.rtol * std::abs(slope),
                         op, ": the derivative of ", output_names[k], " at ",
                         unravel(to, outputs[k].sizes()), " by ", input_names[i], " at ",
                         unravel(from, inputs[i].sizes()), " is ", found, " by backward, but ",
                         slope, " by finite differences.");
          }
        }
      }
    }
  }
};

/// Checks the first derivatives, and returns the comparison for the second to build on.
Comparison check_first(const char* op, const UserFunction& function, const variable_list& given,
                       const variable_list& variables, GradcheckOptions options) {
  ACCRUE_CHECK(function, op, ": the function is empty.");
  ACCRUE_CHECK(options.eps > 0 && options.atol >= 0 && options.rtol >= 0, op, ": eps is ",
               options.eps, ", atol ", options.atol, " and rtol ", options.rtol,
               ", but eps must be positive and the others not negative.");
  Comparison first{.op = op,
                   .options = options,
                   .evaluate = [&, op] { return variable_list{call(op, function, variables)}; },
                   .inputs = wanting_grad(variables),
                   .output_names = {"the output"}};
  ACCRUE_CHECK(!first.inputs.empty(), op, ": none of the ", given.size(),
               " inputs requires grad, so there is nothing to check.");

  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!given[i].defined() || !given[i].requires_grad()) continue;
    first.input_names.push_back(concat({"input ", i}));
    if (variables[i].is_same(given[i])) continue;
    // A function that ignores the copy would pass with nothing checked.
    const Tensor output = call(op, function, variables);
    if (!output.requires_grad()) continue;
    const auto reaches = [&](const Tensor& input) {
      return autograd::grad({output}, {input}, {ones_like(output)}, true, false, true)[0].defined();
    };
    ACCRUE_CHECK(reaches(variables[i]) || !reaches(given[i]), op, ": input ", i,
                 " has history or shares memory, so the function must take it from its argument.");
  }
  first.run();
  return first;
}

}  // namespace
}  // namespace detail

namespace autograd {

bool gradcheck(const detail::UserFunction& function, const variable_list& inputs,
               GradcheckOptions options) {
  const AutoGradMode record(true);
  detail::check_first("gradcheck", function, inputs, detail::independent("gradcheck", inputs),
                      options);
  return true;
}

bool gradgradcheck(const detail::UserFunction& function, const variable_list& inputs,
                   GradcheckOptions options) {
  constexpr const char* kOp = "gradgradcheck";
  const AutoGradMode record(true);
  const variable_list variables = detail::independent(kOp, inputs);
  const detail::Comparison first = detail::check_first(kOp, function, inputs, variables, options);

  // Uneven weights, which leave the random number generator alone.
  const Tensor sample = first.evaluate()[0];
  const Tensor seed = (arange(sample.numel(), dtype(kFloat64).device(sample.device())) + 1)
                          .sin()
                          .view(sample.sizes())
                          .clone()
                          .requires_grad_();

  detail::Comparison second = first;
  second.inputs.push_back(seed);
  second.input_names.emplace_back("the output's gradient");
  second.output_names.clear();
  for (const std::string& name : first.input_names) {
    second.output_names.push_back("the gradient of " + name);
  }
  second.evaluate = [&] {
    const Tensor output = first.evaluate()[0];
    variable_list grads(first.inputs.size());
    if (output.requires_grad()) {
      grads = grad({output}, first.inputs, {seed.to(output.scalar_type())}, true, true, true);
    }
    for (std::size_t i = 0; i < grads.size(); ++i) {
      grads[i] = grads[i].defined() ? grads[i].to_dense() : zeros_like(first.inputs[i]);
    }
    return grads;
  };
  second.run();
  return true;
}

}  // namespace autograd
}  // namespace accrue
