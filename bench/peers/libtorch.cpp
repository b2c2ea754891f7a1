// The worker for libtorch: libtorch-worker THREADS
#include <torch/version.h>

#include "bench/workloads/operands.h"

namespace worker {
namespace {

Job foreach_adds(const Arguments& arguments) {
  return over_sets(arguments, [](const Operands& operands, std::byte* set) -> Step {
    Tensors sums, terms;
    for (const Pair& pair : operands.layout.pairs(set)) {
      sums.push_back(operands.sum_of(pair));
      terms.push_back(operands.term_of(pair));
    }
    return [sums, terms] { torch::_foreach_add_(sums, terms); };
  });
}

/// The fusion that its engine does not do, written by hand.
Job fused_by_hand(const Arguments& arguments) {
  const Products products(arguments);
  return products.job([products] {
    for (std::size_t i = 0; i < products.parameters.size(); ++i) {
      const Tensor& gradient = products.parameters[i].grad();
      if (products.inputs[i].defined()) {
        gradient.addmm_(products.seeds[i].t(), products.inputs[i]);
      } else {
        gradient.add_(products.seeds[i]);
      }
    }
  });
}

Tensor channels_last(const Tensor& x) {
  return x.dim() == 4 ? torch::empty_like(x, torch::MemoryFormat::ChannelsLast).copy_(x) : x;
}

Job make_libtorch_job(const Arguments& arguments) {
  if (arguments.text("family") == "_foreach_add_") return foreach_adds(arguments);
  if (arguments.text("family") == "addmm_") return fused_by_hand(arguments);
  if (arguments.text("family") == "channels-last network") {
    return network_step(arguments, channels_last);
  }
  return make_common_job(arguments);
}

}  // namespace
}  // namespace worker

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  torch::set_num_threads(std::atoi(argv[1]));
  return worker::serve({at::hasMKL() ? TORCH_VERSION " with MKL" : TORCH_VERSION " without MKL",
                        worker::make_libtorch_job});
}
