// The file whose compile time is measured: a small but whole training step.
#include "bench/workloads/library.h"

int main() {
  torch::nn::Linear model(4, 1);
  torch::optim::SGD optimizer(model->parameters(), 0.1);
  torch::mse_loss(model(torch::randn({8, 4})), torch::zeros({8, 1})).backward();
  optimizer.step();
}
