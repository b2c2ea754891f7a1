// Runs a map over any layouts and types, given only its loop over contiguous runs of one type.
#pragma once

#include "kernels/api.h"
#include "kernels/cpu/movers.h"
#include "kernels/cpu/parallel.h"
#include "kernels/families/maps.h"

namespace accrue::detail::kernel::cpu {

inline constexpr int kMaxArguments = 3;

/// A contiguous run in the compute type.
struct MapRun {
  void* out;
  const void* in[kMaxArguments];
  unsigned repeated;  ///< Bit k: in[k] is one element, which stands for the whole run.
  std::int64_t count;
};

using MapLoop = void (*)(const MapRun&);

struct MapLoops {
  MapLoop f32;
  MapLoop f64;
  Op op;
  int arguments;
  unsigned traits;  ///< MapTraits
  const Movers* movers;
};

/// How many elements repay a thread.
constexpr std::int64_t map_tile(unsigned traits) {
  return items_per_tile((traits & kCostly) != 0 ? 8 : 1);
}

Status run_map(const Call& call, const MapLoops& loops) noexcept;
Status run_copy(const Call& call, const Movers& movers) noexcept;

/// The kInt64 loop, which all targets share; null if `op` has none.
MapLoop integer_loop(Op op);

/// Whether `operand` is one value: a constant, one element, or one element expanded, as the
/// gradient of a sum is.
bool is_single(const Operand& operand);

/// Whether `operand` is contiguous memory of this type and count. If it broadcasts to an output of
/// that count, the two are laid out alike.
inline bool is_flat(const Operand& operand, ScalarType dtype, std::int64_t count) {
  return operand.kind == Operand::Kind::Contiguous && operand.dtype == dtype &&
         operand.count == count;
}

/// Beyond the caches, an Intel core cannot fill the memory bus from one sequence of addresses, and
/// several in turn keep more requests in flight. On AMD's Zen 5 that order nearly halves the speed.
inline bool gains_from_sequences([[maybe_unused]] std::int64_t count) {
#ifdef __x86_64__
  return count >= std::int64_t{1} << 22 && __builtin_cpu_is("intel") != 0;
#else
  return false;
#endif
}

}  // namespace accrue::detail::kernel::cpu
