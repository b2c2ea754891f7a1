// The generators of families/generators.h. Each is built on the host from its Call, and then
// make(index, values) gives the kGroup elements of group `index`.
#pragma once

#include "kernels/api.h"
#include "kernels/families/generators.h"
#include "kernels/functors/random.h"

namespace accrue::detail::kernel::generators {

template <class T, int group>
struct Gives {
  using Element = T;
  static constexpr int kGroup = group;
};

template <class T>
struct Arange : Gives<T, 1> {
  explicit Arange(const Call& call) : params(call.params.as<ArangeParams<T>>()) {}

  ACCRUE_SCALAR_FN void operator()(std::uint64_t index, T* value) const {
    *value = static_cast<T>(params.start + index * params.step);
  }

  ArangeParams<T> params;
};

template <class T>
struct Uniform : Gives<T, random::kPerBlock<T>> {
  explicit Uniform(const Call& call)
      : ticket(call.params.as<RandomTicket>()),
        limit(random::uniform_limit<T>(call.writes[0].dtype)) {}

  ACCRUE_SCALAR_FN void operator()(std::uint64_t index, T* values) const {
    const random::Block block = random::block_at(ticket, index);
    for (int i = 0; i < this->kGroup; ++i) {
      const T value = random::uniform<T>(block, i);
      values[i] = limit < value ? limit : value;
    }
  }

  RandomTicket ticket;
  T limit;
};

/// `Trig` has the back end's `sin` and `cos`.
template <class T, class Trig>
struct Normal : Gives<T, random::kPerBlock<T>> {
  explicit Normal(const Call& call) : ticket(call.params.as<RandomTicket>()) {}

  ACCRUE_SCALAR_FN void operator()(std::uint64_t index, T* values) const {
    random::normals<Trig>(random::block_at(ticket, index), values);
  }

  RandomTicket ticket;
};

struct RandomInt : Gives<std::int64_t, 1> {
  explicit RandomInt(const Call& call) : params(call.params.as<RandomIntParams>()) {}

  ACCRUE_SCALAR_FN void operator()(std::uint64_t index, std::int64_t* value) const {
    const auto low = static_cast<std::uint64_t>(params.low);
    const std::uint64_t above =
        random::below(random::block_at(params.ticket, index), params.high - low);
    *value = static_cast<std::int64_t>(low + above);
  }

  RandomIntParams params;
};

struct DropoutMask : Gives<double, 4> {
  explicit DropoutMask(const Call& call) : DropoutMask(call.params.as<DropoutParams>()) {}
  explicit DropoutMask(const DropoutParams& settings)
      : params(settings), choices{params.probability < 1 ? 1 / (1 - params.probability) : 0, 0} {}

  ACCRUE_SCALAR_FN void operator()(std::uint64_t index, double* values) const {
    const random::Block block = random::block_at(params.ticket, index);
    for (int i = 0; i < kGroup; ++i)
      values[i] = choices[random::happens(block, i, params.probability) ? 1 : 0];
  }

  DropoutParams params;
  double choices[2];  ///< A table, because a branch on a random bit is mispredicted.
};

struct Permutation : Gives<std::int64_t, 1> {
  explicit Permutation(const Call& call)
      : ticket(call.params.as<RandomTicket>()),
        count(call.writes[0].count),
        order(ticket.seed, ticket.call, count) {}

  ACCRUE_SCALAR_FN void operator()(std::uint64_t index, std::int64_t* value) const {
    const RandomTicket now = random::resolved(ticket);
    *value = static_cast<std::int64_t>(
        ticket.base ? random::Permutation(now.seed, now.call, count)(index) : order(index));
  }

  RandomTicket ticket;
  std::int64_t count;
  random::Permutation order;  ///< For a ticket without a base.
};

}  // namespace accrue::detail::kernel::generators
