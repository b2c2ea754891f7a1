#include <accrue/accrue.h>
#include <iostream>

int main() {
  accrue::Tensor x = accrue::randn({256, 4}), y = x.sum(1, /*keepdim=*/true);
  accrue::nn::Linear model(4, 1);
  accrue::optim::SGD optimizer(model->parameters(), accrue::optim::SGDOptions(0.1));
  for (int step = 0; step < 100; ++step) {
    optimizer.zero_grad();
    for (int i = 0; i < 256; i += 32)  // eight micro-batches sum into the same gradients
      (accrue::mse_loss(model(x.narrow(0, i, 32)), y.narrow(0, i, 32)) / 8).backward();
    optimizer.step();
  }
  std::cout << model->weight << '\n';  // all four weights have reached 1
}
