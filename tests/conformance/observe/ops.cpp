// Every row of the op table, in each type and layout.
#include <cmath>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"
#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

struct Variant {
  const char* name;
  ScalarType type;
  Layout first = Layout::RowMajor;
  Layout others = Layout::RowMajor;
};

constexpr Variant kVariants[] = {
    {"float64", kFloat64},
    {"column-major", kFloat64, Layout::ColumnMajor, Layout::ColumnMajor},
    {"gaps", kFloat64, Layout::Gaps, Layout::ColumnMajor},
    {"broadcast", kFloat64, Layout::Broadcast, Layout::Gaps},
    {"float32", kFloat32},
    {"float16", kFloat16},
    {"bfloat16", kBFloat16},
    {"int64", kInt64},
    {"int32", kInt32},
    {"int8", kInt8},
    {"uint8", kUInt8},
    {"bool", kBool},
};

Tensors operands_for(const OpCase& op, const Variant& variant) {
  Tensors operands;
  for (Array& array : op.arrays()) {
    const Input& input = op.inputs[operands.size()];
    ScalarType type = variant.type;
    if (input.kind == Input::Kind::Integer) type = kInt64;
    if (input.kind == Input::Kind::Bool) type = kBool;
    if (input.kind != Input::Kind::Integer && !isFloatingType(type)) {
      for (double& value : array.values) {
        value = std::isfinite(value) ? std::ceil(value * 2) : 3;
        if (type == kUInt8 || type == kBool) value = std::abs(value);
      }
    }
    Tensor operand = tensor_of(array, type, operands.empty() ? variant.first : variant.others);
    operands.push_back(operand.requires_grad_(input.is_variable() && isFloatingType(type)));
  }
  return operands;
}

Tensors variables_of(Tensors operands) {
  std::erase_if(operands, [](const Tensor& each) { return !each.requires_grad(); });
  return operands;
}

void observe_call(const OpCase& op, const Variant& variant) {
  const Tensors operands = operands_for(op, variant);
  const std::int64_t version = operands[0]._version();
  const Tensor result = op.run(operands);
  note("result", result);
  note("memory", text_of(result.is_same(operands[0])       ? "same"
                         : result.is_alias_of(operands[0]) ? "shared"
                                                           : "new",
                         result.is_view() ? ", a view" : "", ", operand changed ",
                         operands[0]._version() - version, " times"));
  if (!result.requires_grad()) return;
  scenario("backward", [&] {
    result.backward(sample_like(result));
    for (const Tensor& each : variables_of(operands)) note("grad", each.grad());
  });
}

/// Through the seed too, so that even a linear operation has a second derivative.
void observe_second_derivatives(const OpCase& op, const Variant& variant) {
  const Tensors operands = operands_for(op, variant);
  const Tensor result = op.run(operands);
  if (!result.requires_grad()) return;
  Tensors variables = variables_of(operands);
  const Tensor seed = sample_like(result).requires_grad_();
  Tensor slope = seed.sum();
  for (const Tensor& grad : autograd::grad({result}, variables, {seed}, true, true, true)) {
    note_values("first", grad, variant.type);
    if (grad.defined()) slope = slope + (grad * sample_like(grad, 1)).sum();
  }
  variables.push_back(seed);
  const Tensors grads = autograd::grad({slope}, variables, {}, false, false, true);
  for (std::size_t i = 0; i < grads.size(); ++i) {
    const Tensor grad = grads[i].defined() ? grads[i] : torch::zeros_like(variables[i]);
    note_values("second", grad, variant.type);
  }
}

/// What an operation saves shows in which changes make its backward pass fail.
void observe_saving(const OpCase& op) {
  for (std::size_t changed = 0; changed <= op.inputs.size(); ++changed) {
    Tensors tensors = operands_for(op, kVariants[0]);
    const Tensor result = op.run(tensors);
    if (!result.requires_grad() || result.numel() == 0) return;
    const Tensor loss = result.sum();
    tensors.push_back(result);
    if (tensors[changed].numel() == 0) return;
    tensors[changed].detach().mul_(tensors[changed].detach() == tensors[changed].detach());
    scenario(changed < op.inputs.size() ? text_of("operand ", changed) : "result",
             [&] { loss.backward(); });
  }
}

}  // namespace

void observe_ops() {
  for (const OpCases& table : {elementwise_cases(), shape_cases(), reduction_cases(),
                               product_cases(), convolution_cases(), layer_cases()}) {
    for (const OpCase& op : table) {
      scenario(op.title(), [&] {
        for (const Variant& variant : kVariants) {
          scenario(variant.name, [&] {
            observe_call(op, variant);
            if (variant.type != kFloat64) return;
            scenario("twice", [&] { observe_second_derivatives(op, variant); });
          });
        }
        scenario("backward after a change to", [&] { observe_saving(op); });
      });
    }
  }
}

}  // namespace accrue::test
