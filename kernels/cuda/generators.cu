// The generators. A thread makes the elements that one block of random bits gives.
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/trig.cuh"
#include "kernels/functors/random.h"

namespace accrue::detail::kernel::cuda {
namespace {

/// `make(index, values)` gives the elements of group `index`.
template <class Make>
__global__ void generate_kernel(Elements out, std::int64_t count, Make make) {
  for_each_index(ceil_div(count, Make::kGroup), [&](std::int64_t index) {
    typename Make::Value values[Make::kGroup];
    make(index, values);
#pragma unroll
    for (int i = 0; i < Make::kGroup; ++i) {
      if (index * Make::kGroup + i < count) out.store(index * Make::kGroup + i, values[i]);
    }
  });
}

template <class T, int group>
struct Gives {
  using Value = T;
  static constexpr int kGroup = group;
};

struct Ticket {
  ACCRUE_FN random::Block block(std::uint64_t index) const {
    return random::philox(seed, call, index);
  }

  std::uint64_t seed;
  std::uint64_t call;
};

struct IntegerRange : Gives<std::int64_t, 1> {
  ACCRUE_FN void operator()(std::uint64_t i, std::int64_t* value) const {
    *value = static_cast<std::int64_t>(first + i * step);
  }

  std::uint64_t first, step;
};

struct RealRange : Gives<double, 1> {
  ACCRUE_FN void operator()(std::uint64_t i, double* value) const {
    *value = first + static_cast<double>(i) * step;
  }

  double first, step;
};

template <class T>
struct Uniforms : Gives<T, random::kPerBlock<T>> {
  ACCRUE_FN void operator()(std::uint64_t index, T* values) const {
    const random::Block block = ticket.block(index);
#pragma unroll
    for (int i = 0; i < this->kGroup; ++i) values[i] = fmin(random::uniform<T>(block, i), limit);
  }

  Ticket ticket;
  T limit;
};

template <class T>
struct Normals : Gives<T, random::kPerBlock<T>> {
  ACCRUE_FN void operator()(std::uint64_t index, T* values) const {
    random::normals<Trig>(ticket.block(index), values);
  }

  Ticket ticket;
};

struct Integers : Gives<std::int64_t, 1> {
  ACCRUE_FN void operator()(std::uint64_t index, std::int64_t* value) const {
    *value = static_cast<std::int64_t>(low + random::below(ticket.block(index), range));
  }

  Ticket ticket;
  std::uint64_t low, range;
};

struct Mask : Gives<double, 4> {
  ACCRUE_FN void operator()(std::uint64_t index, double* values) const {
    const random::Block block = ticket.block(index);
#pragma unroll
    for (int i = 0; i < kGroup; ++i) values[i] = random::happens(block, i, probability) ? 0 : kept;
  }

  Ticket ticket;
  double probability, kept;
};

struct Shuffled : Gives<std::int64_t, 1> {
  ACCRUE_FN void operator()(std::uint64_t i, std::int64_t* value) const {
    *value = static_cast<std::int64_t>(order(i));
  }

  random::Permutation order;
};

}  // namespace

void run_generator(Op op, const Call& call, Context& context) {
  const Operand& out = call.writes[0];
  const auto generate = [&]<class Make>(const Make& make) {
    start(context, grid_for(ceil_div(out.count, Make::kGroup), context), generate_kernel<Make>, out,
          out.count, make);
  };
  const auto bits = [&](int i) { return static_cast<std::uint64_t>(call.params[i].integer); };
  const auto real = [&](int i) { return call.params[i].real; };
  if (op == Op::Arange) {
    return call.compute == kInt64 ? generate(IntegerRange{{}, bits(0), bits(1)})
                                  : generate(RealRange{{}, real(0), real(1)});
  }
  const Ticket ticket{bits(0), bits(1)};
  switch (op) {
    case Op::Uniform:
      return with_wide_type(out.dtype, [&]<class T>(T) {
        generate(Uniforms<T>{{}, ticket, random::uniform_limit<T>(out.dtype)});
      });
    case Op::Normal:
      return with_wide_type(out.dtype, [&]<class T>(T) { generate(Normals<T>{{}, ticket}); });
    case Op::RandomInt: return generate(Integers{{}, ticket, bits(2), bits(3) - bits(2)});
    case Op::DropoutMask:
      return generate(Mask{{}, ticket, real(2), real(2) < 1 ? 1 / (1 - real(2)) : 0});
    default:
      return generate(
          Shuffled{{}, {ticket.seed, ticket.call, static_cast<std::uint64_t>(out.count)}});
  }
}

}  // namespace accrue::detail::kernel::cuda
