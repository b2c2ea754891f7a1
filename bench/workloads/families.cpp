// Chooses among the jobs that both libraries have.
#include "bench/workloads/operands.h"

namespace worker {

Job make_common_job(const Arguments& arguments) {
  const std::string& family = arguments.text("family");
  if (family == "add_") return tensor_adds(arguments);
  if (family == "chain") return chain(arguments);
  if (family == "leaf") return leaf_gradient(arguments);
  if (family == "products") return Products(arguments).through_backward();
  if (family == "mlp") return mlp_step(arguments);
  if (family == "embedding") return embedding_step(arguments);
  if (family == "network") return network_step(arguments, [](const Tensor& x) { return x; });
  throw std::invalid_argument("there is no family of jobs called '" + family + "'");
}

}  // namespace worker
