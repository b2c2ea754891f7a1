// Splits work into fixed tiles and spreads them over threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/api.h"

namespace accrue::detail::kernel::cpu {

/// About how many cheap element operations repay handing a tile to another thread.
inline constexpr std::int64_t kTileWork = std::int64_t{1} << 15;

/// How many items of `cost` element operations each make up a tile.
constexpr std::int64_t items_per_tile(std::int64_t cost) {
  return ceil_div(kTileWork, std::max<std::int64_t>(cost, 1));
}

using TileFunction = void (*)(const void* body, std::int64_t begin, std::int64_t end);
void run_tiles(std::int64_t count, std::int64_t tile, TileFunction function, const void* body);

/// Calls body(begin, end) once for each tile [k * tile, (k + 1) * tile) of [0, count), the last cut
/// short. The tiles do not depend on the thread count. Fewer than two whole tiles, and nested
/// calls, stay on the calling thread, as does all work while the machine is too busy for a team:
/// tiles must never wait for each other. `body` must not throw. It runs in the caller's
/// floating-point modes on every thread.
template <class Body>
void parallel_for(std::int64_t count, std::int64_t tile, const Body& body) {
  const TileFunction function = [](const void* self, std::int64_t begin, std::int64_t end) {
    (*static_cast<const Body*>(self))(begin, end);
  };
  if (count > tile) {
    run_tiles(count, tile, function, &body);
  } else if (count > 0) {
    function(&body, 0, count);
  }
}

}  // namespace accrue::detail::kernel::cpu
