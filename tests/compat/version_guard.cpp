// The guard that looks right and is not: "newer than 2.8.0" takes five arguments. It must fail to
// compile against 2.9.1, where the same call through the shim compiles.
#include <accrue/compat/torch.h>

int main() {
  torch::autograd::InputBuffer buffer(1);
#ifdef USE_SHIM
  accrue::compat::add(buffer, 0, at::Tensor(), {}, {}, nullptr);
#elif ACCRUE_TORCH_AT_LEAST(2, 8, 1)
  buffer.add(0, at::Tensor(), {}, {}, nullptr);
#else
  buffer.add(0, at::Tensor(), {}, {});
#endif
}
