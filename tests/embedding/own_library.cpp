#include "tests/embedding/own_library.h"

namespace own_library {

using accrue::Tensor;

Tensor square(const Tensor& x) { return x * x; }
Tensor dropout(const Tensor& x) { return accrue::dropout(x, 0.5, true); }
Tensor linear(const Tensor& x, const Tensor& weight) { return accrue::linear(x, weight); }
Tensor random(std::int64_t count) { return accrue::rand({count}); }
void backward(const Tensor& loss) { loss.backward(); }

std::unique_ptr<accrue::optim::Optimizer> sgd(const Tensor& parameter, double rate) {
  return std::make_unique<accrue::optim::SGD>(std::vector{parameter}, rate);
}

}  // namespace own_library
