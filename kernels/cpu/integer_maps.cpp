// The maps in kInt64. They mostly work on labels and indices, so one scalar build serves.
#include <utility>

#include "kernels/cpu/map_driver.h"
#include "kernels/families/maps.h"
#include "kernels/functors/integer.h"

#define ACCRUE_FN inline

namespace accrue::detail::kernel::cpu {
namespace integer {
namespace {

using wrapping::Int;

#include "kernels/functors/maps.inl"

template <class Functor, std::size_t... K>
void loop(const MapRun& run) {
  auto* out = static_cast<std::int64_t*>(run.out);
  const std::int64_t* const in[] = {static_cast<const std::int64_t*>(run.in[K])...};
  const std::int64_t step[] = {(run.repeated >> K & 1U) != 0 ? 0 : 1 ...};
  for (std::int64_t i = 0, count = run.count; i < count; ++i) {
    out[i] = Functor()(Int(in[K][i * step[K]])...).value();
  }
}

template <class Functor, std::size_t... K>
MapLoop loop_for(std::index_sequence<K...> /*arguments*/) {
  return loop<Functor, K...>;
}

}  // namespace
}  // namespace integer

MapLoop integer_loop(Op op) {
  MapLoop found = nullptr;
  integer::for_each_map([&]<class Functor>(Functor) {
    if constexpr ((Functor::kTraits & kIntegers) != 0) {
      if (Functor::kOp == op)
        found = integer::loop_for<Functor>(std::make_index_sequence<Functor::kArguments>());
    }
  });
  return found;
}

}  // namespace accrue::detail::kernel::cpu
