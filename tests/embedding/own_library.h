// A shared library that links accrue, for a program that links both.
#pragma once

#include <accrue/accrue.h>

#include <memory>

#pragma GCC visibility push(default)
namespace own_library {

accrue::Tensor square(const accrue::Tensor& x);
accrue::Tensor dropout(const accrue::Tensor& x);
accrue::Tensor linear(const accrue::Tensor& x, const accrue::Tensor& weight);
accrue::Tensor random(std::int64_t count);
void backward(const accrue::Tensor& loss);
std::unique_ptr<accrue::optim::Optimizer> sgd(const accrue::Tensor& parameter, double rate);

}  // namespace own_library
#pragma GCC visibility pop
