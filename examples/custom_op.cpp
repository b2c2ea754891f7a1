// An op with a gradient of its own, checked against finite differences.
#include <accrue/accrue.h>
#include <iostream>

using accrue::Tensor;
using namespace accrue::autograd;

struct Softplus : Function<Softplus> {
  static Tensor forward(AutogradContext* ctx, const Tensor& x) {
    ctx->save_for_backward({x});
    return (x.exp() + 1).log();
  }
  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    return {grads[0] * ctx->get_saved_variables()[0].sigmoid()};
  }
};

int main() {
  Tensor x = accrue::randn({3, 4}, accrue::kFloat64).requires_grad_();
  gradcheck([](const variable_list& in) { return Softplus::apply(in[0]); }, {x});  // or throws
  std::cout << "the gradient of Softplus is right\n";
}
