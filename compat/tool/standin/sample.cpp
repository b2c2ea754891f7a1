// What --quick compiles when it is given no file.
#include <accrue/compat/torch.h>

#include <utility>

namespace compat = accrue::compat;
using torch::autograd::InputBuffer;

static_assert(compat::add_arity<InputBuffer> == ACCRUE_STANDIN_ARGUMENTS);

template <class Buffer>
at::Tensor sum(const at::Tensor& grad, const compat::OptionalStream& producer,
               const compat::OptionalStream& consumer, const compat::NodePtr& node) {
  Buffer buffer(1);
  compat::add(buffer, 0, grad.clone());
  compat::add(buffer, 0, grad.clone(), producer);
  if constexpr (compat::add_arity<Buffer> >= 4) {
    compat::add(buffer, 0, grad.clone(), producer, consumer);
    compat::add(buffer, 0, grad.clone(), producer, consumer, node.get());
  }
  compat::add(buffer, 0, compat::peek(buffer, 0, consumer, producer));
  return compat::take(std::move(buffer), consumer)[0];
}

int main() { sum<InputBuffer>(at::ones({2}), {}, {}, {}); }
