// A libtorch program.
#include <torch/torch.h>

int main() {
  const torch::Tensor x = torch::full({}, 3.0, torch::requires_grad());
  (x * x).backward();
  return x.grad().item<double>() == 6 ? 0 : 1;
}
