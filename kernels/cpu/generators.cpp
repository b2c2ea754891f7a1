// The generators. They are scalar and compiled once, so every target draws the same numbers.
#include "kernels/functors/generators.h"
#include "kernels/cpu/elements.h"
#include "kernels/cpu/family.h"
#include "kernels/cpu/parallel.h"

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

template <class Generator>
Status generate(const Call& call) noexcept {
  const Operand& out = call.writes[0];
  const Generator make(call);
  parallel_for(out.count, kTile, [&](std::int64_t begin, std::int64_t end) {
    for (; begin < end; begin += kChunk) {
      const std::int64_t count = std::min(kChunk, end - begin);
      typename Generator::Element values[kChunk];
      for (std::int64_t i = 0; i < count; i += Generator::kGroup)
        make(static_cast<std::uint64_t>(begin + i) / Generator::kGroup, values + i);
      store(out, begin, values, count);
    }
  });
  return {};
}

template <class OfFloats, class OfDoubles>
Status generate_reals(const Call& call) noexcept {
  return call.writes[0].dtype == kFloat64 ? generate<OfDoubles>(call) : generate<OfFloats>(call);
}

Status arange(const Call& call) noexcept {
  return call.compute == kInt64 ? generate<generators::Arange<std::int64_t>>(call)
                                : generate<generators::Arange<double>>(call);
}

struct Trig {
  static auto sin(auto x) { return std::sin(x); }
  static auto cos(auto x) { return std::cos(x); }
};

}  // namespace

void add_generators(Tier /*tier*/, Table& table) {
  using namespace generators;
  table[Op::Arange] = arange;
  table[Op::Uniform] = generate_reals<Uniform<float>, Uniform<double>>;
  table[Op::Normal] = generate_reals<Normal<float, Trig>, Normal<double, Trig>>;
  table[Op::RandomInt] = generate<RandomInt>;
  table[Op::DropoutMask] = generate<DropoutMask>;
  table[Op::Permutation] = generate<Permutation>;
}

}  // namespace accrue::detail::kernel::cpu
