// A PyTorch extension that calls InputBuffer::add, and builds unchanged against every release.
#include <accrue/compat/torch.h>
#include <torch/library.h>

namespace {

at::Tensor sum_gradients(at::TensorList gradients) {
  TORCH_CHECK(!gradients.empty(), "sum_gradients: the list is empty");
  torch::autograd::InputBuffer buffer(1);
  for (const at::Tensor& gradient : gradients) accrue::compat::add(buffer, 0, at::Tensor(gradient));
  return accrue::compat::take(std::move(buffer))[0];
}

}  // namespace

TORCH_LIBRARY(example, library) { library.def("sum_gradients", &sum_gradients); }
