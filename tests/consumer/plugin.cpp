// A plug-in with a C interface.
#include <accrue/accrue.h>

extern "C" double plugin_train() {
  accrue::set_num_threads(2);
  accrue::nn::Linear layer(256, 256);
  layer(accrue::ones({256, 256})).sum().backward();
  return layer->weight.grad().mean().item<double>();
}
