// The generators. A thread makes the elements that one block of random bits gives.
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/trig.cuh"
#include "kernels/functors/generators.h"

namespace accrue::detail::kernel::cuda {
namespace {

template <class Make>
__global__ void generate_kernel(Elements out, std::int64_t count,
                                const __grid_constant__ Make make) {
  for_each_index(ceil_div(count, Make::kGroup), [&](std::int64_t index) {
    typename Make::Element values[Make::kGroup];
    make(index, values);
#pragma unroll
    for (int i = 0; i < Make::kGroup; ++i) {
      if (index * Make::kGroup + i < count) out.store(index * Make::kGroup + i, values[i]);
    }
  });
}

template <class Make>
void generate(const Call& call, Context& context) {
  const Operand& out = call.writes[0];
  start(context, grid_for(ceil_div(out.count, Make::kGroup), context), generate_kernel<Make>, out,
        out.count, Make(call));
}

template <class OfFloats, class OfDoubles>
void generate_reals(const Call& call, Context& context) {
  call.writes[0].dtype == kFloat64 ? generate<OfDoubles>(call, context)
                                   : generate<OfFloats>(call, context);
}

void arange(const Call& call, Context& context) {
  call.compute == kInt64 ? generate<generators::Arange<std::int64_t>>(call, context)
                         : generate<generators::Arange<double>>(call, context);
}

}  // namespace

void add_generators(Launchers& table) {
  using namespace generators;
  table[Op::Arange] = arange;
  table[Op::Uniform] = generate_reals<Uniform<float>, Uniform<double>>;
  table[Op::Normal] = generate_reals<Normal<float, Trig>, Normal<double, Trig>>;
  table[Op::RandomInt] = generate<RandomInt>;
  table[Op::DropoutMask] = generate<DropoutMask>;
  table[Op::Permutation] = generate<Permutation>;
}

}  // namespace accrue::detail::kernel::cuda
