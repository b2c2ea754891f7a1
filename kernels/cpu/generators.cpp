// The generators. They are scalar and compiled once, so every target draws the same numbers.
#include "kernels/families/generators.h"
#include "kernels/cpu/elements.h"
#include "kernels/cpu/family.h"
#include "kernels/cpu/parallel.h"
#include "kernels/functors/random.h"

namespace accrue::detail::kernel::cpu {
namespace {

constexpr std::int64_t kChunk = 256;
constexpr std::int64_t kTile = 16 * kChunk;

template <class T>
[[gnu::noinline]] void store(const Operand& out, std::int64_t first, const T* values,
                             std::int64_t count) {
  with_type(out.dtype, [&]<class Out>(Out) {
    std::transform(values, values + count, static_cast<Out*>(out.data) + first,
                   [](T value) { return cast<Out>(value); });
  });
}

/// Fills out[0] by calls of make(index, values), each of which gives the next `kGroup` elements.
template <class T, int kGroup, class Make>
Status generate(const Call& call, const Make& make) {
  const Operand& out = call.writes[0];
  parallel_for(out.count, kTile, [&](std::int64_t begin, std::int64_t end) {
    for (; begin < end; begin += kChunk) {
      const std::int64_t count = std::min(kChunk, end - begin);
      T values[kChunk];
      for (std::int64_t i = 0; i < count; i += kGroup)
        make(static_cast<std::uint64_t>(begin + i) / kGroup, values + i);
      store(out, begin, values, count);
    }
  });
  return {};
}

/// The same, by make(block, values).
template <class T, int kGroup, class Make>
Status draw(const Call& call, RandomTicket ticket, const Make& make) {
  return generate<T, kGroup>(call, [&make, ticket](std::uint64_t index, T* values) {
    make(random::philox(ticket.seed, ticket.call, index), values);
  });
}

Status arange(const Call& call) noexcept {
  if (call.compute == kInt64) {
    const auto range = call.params.as<ArangeParams<std::int64_t>>();
    return generate<std::int64_t, 1>(call, [=](std::uint64_t i, std::int64_t* value) {
      *value = static_cast<std::int64_t>(range.start + i * range.step);
    });
  }
  const auto range = call.params.as<ArangeParams<double>>();
  return generate<double, 1>(call, [=](std::uint64_t i, double* value) {
    *value = range.start + static_cast<double>(i) * range.step;
  });
}

template <class T>
Status uniform_in(const Call& call) {
  const T limit = random::uniform_limit<T>(call.writes[0].dtype);
  const auto ticket = call.params.as<RandomTicket>();
  return draw<T, random::kPerBlock<T>>(
      call, ticket, [limit](const random::Block& block, T* values) {
        for (int i = 0; i < random::kPerBlock<T>; ++i)
          values[i] = std::min(random::uniform<T>(block, i), limit);
      });
}

Status uniform(const Call& call) noexcept {
  return call.writes[0].dtype == kFloat64 ? uniform_in<double>(call) : uniform_in<float>(call);
}

struct Trig {
  static auto sin(auto x) { return std::sin(x); }
  static auto cos(auto x) { return std::cos(x); }
};

template <class T>
Status normal_in(const Call& call) {
  return draw<T, random::kPerBlock<T>>(
      call, call.params.as<RandomTicket>(),
      [](const random::Block& block, T* values) { random::normals<Trig>(block, values); });
}

Status normal(const Call& call) noexcept {
  return call.writes[0].dtype == kFloat64 ? normal_in<double>(call) : normal_in<float>(call);
}

Status random_int(const Call& call) noexcept {
  const auto params = call.params.as<RandomIntParams>();
  const auto low = static_cast<std::uint64_t>(params.low);
  const std::uint64_t range = params.high - low;
  return draw<std::int64_t, 1>(
      call, params.ticket, [=](const random::Block& block, std::int64_t* value) {
        *value = static_cast<std::int64_t>(low + random::below(block, range));
      });
}

Status dropout_mask(const Call& call) noexcept {
  const auto params = call.params.as<DropoutParams>();
  const double probability = params.probability;
  // A table, because a branch on a random bit is mispredicted.
  const double choices[] = {probability < 1 ? 1 / (1 - probability) : 0, 0};
  return draw<double, 4>(call, params.ticket, [&](const random::Block& block, double* values) {
    for (int i = 0; i < 4; ++i) values[i] = choices[random::happens(block, i, probability) ? 1 : 0];
  });
}

Status permutation(const Call& call) noexcept {
  const auto ticket = call.params.as<RandomTicket>();
  const random::Permutation order(ticket.seed, ticket.call,
                                  static_cast<std::uint64_t>(call.writes[0].count));
  return generate<std::int64_t, 1>(call, [&](std::uint64_t i, std::int64_t* value) {
    *value = static_cast<std::int64_t>(order(i));
  });
}

}  // namespace

void add_generators(Tier /*tier*/, Table& table) {
  table[Op::Arange] = arange;
  table[Op::Uniform] = uniform;
  table[Op::Normal] = normal;
  table[Op::RandomInt] = random_int;
  table[Op::DropoutMask] = dropout_mask;
  table[Op::Permutation] = permutation;
}

}  // namespace accrue::detail::kernel::cpu
