// The generators. A thread makes the elements that one block of random bits gives.
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/trig.cuh"
#include "kernels/families/generators.h"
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

struct Ticket : RandomTicket {
  ACCRUE_FN random::Block block(std::uint64_t index) const {
    return random::philox(seed, call, index);
  }
};

struct IntegerRange : Gives<std::int64_t, 1> {
  ACCRUE_FN void operator()(std::uint64_t i, std::int64_t* value) const {
    *value = static_cast<std::int64_t>(range.start + i * range.step);
  }

  ArangeParams<std::int64_t> range;
};

struct RealRange : Gives<double, 1> {
  ACCRUE_FN void operator()(std::uint64_t i, double* value) const {
    *value = range.start + static_cast<double>(i) * range.step;
  }

  ArangeParams<double> range;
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

template <class Make>
void generate(const Call& call, const Make& make, Context& context) {
  const Operand& out = call.writes[0];
  start(context, grid_for(ceil_div(out.count, Make::kGroup), context), generate_kernel<Make>, out,
        out.count, make);
}

void arange(const Call& call, Context& context) {
  if (call.compute == kInt64) {
    generate(call, IntegerRange{{}, call.params.as<ArangeParams<std::int64_t>>()}, context);
  } else {
    generate(call, RealRange{{}, call.params.as<ArangeParams<double>>()}, context);
  }
}

void uniform(const Call& call, Context& context) {
  const Ticket ticket{call.params.as<RandomTicket>()};
  const ScalarType type = call.writes[0].dtype;
  with_wide_type(type, [&]<class T>(T) {
    generate(call, Uniforms<T>{{}, ticket, random::uniform_limit<T>(type)}, context);
  });
}

void normal(const Call& call, Context& context) {
  const Ticket ticket{call.params.as<RandomTicket>()};
  with_wide_type(call.writes[0].dtype, [&]<class T>(T) {
    generate(call, Normals<T>{{}, ticket}, context);
  });
}

void random_int(const Call& call, Context& context) {
  const auto params = call.params.as<RandomIntParams>();
  const auto low = static_cast<std::uint64_t>(params.low);
  generate(call, Integers{{}, {params.ticket}, low, params.high - low}, context);
}

void dropout_mask(const Call& call, Context& context) {
  const auto params = call.params.as<DropoutParams>();
  const double kept = params.probability < 1 ? 1 / (1 - params.probability) : 0;
  generate(call, Mask{{}, {params.ticket}, params.probability, kept}, context);
}

void permutation(const Call& call, Context& context) {
  const auto ticket = call.params.as<RandomTicket>();
  const random::Permutation order(ticket.seed, ticket.call, call.writes[0].count);
  generate(call, Shuffled{{}, order}, context);
}

}  // namespace

void add_generators(Launchers& table) {
  table[Op::Arange] = arange;
  table[Op::Uniform] = uniform;
  table[Op::Normal] = normal;
  table[Op::RandomInt] = random_int;
  table[Op::DropoutMask] = dropout_mask;
  table[Op::Permutation] = permutation;
}

}  // namespace accrue::detail::kernel::cuda
