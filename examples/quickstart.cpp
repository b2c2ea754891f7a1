#include <accrue/accrue.h>
#include <iostream>

int main() {
  accrue::Tensor x = accrue::randn({8, 32, 4}), y = x.sum(2, /*keepdim=*/true);  // 8 micro-batches
  accrue::nn::Linear model(4, 1);
  accrue::optim::SGD optimizer(model->parameters(), accrue::optim::SGDOptions(0.1));
  accrue::Accumulator accumulator(model->parameters(), {.steps = 8});
  for (int i = 0; i < 800; ++i) {
    accrue::Tensor loss = accrue::mse_loss(model(x[i % 8]), y[i % 8]);
    if (accumulator.backward(loss)) optimizer.step();  // true after every eighth micro-batch
  }
  std::cout << model->weight << '\n';  // all four weights have reached 1
}
