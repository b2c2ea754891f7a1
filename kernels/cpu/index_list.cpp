// Sorting indices, which all targets share.
#include "kernels/cpu/index_list.h"

#include <algorithm>
#include <utility>

namespace accrue::detail::kernel::cpu {

void IndexList::sort(std::int64_t* positions, std::int64_t count) const {
  // Not stable_sort, which allocates.
  std::sort(positions, positions + count, [this](std::int64_t a, std::int64_t b) {
    return std::pair((*this)[a], a) < std::pair((*this)[b], b);
  });
}

Status unique(const Call& call) noexcept {
  const std::span in(static_cast<const std::int64_t*>(call.reads[0].data), call.reads[0].count);
  auto* const first = static_cast<std::int64_t*>(call.writes[0].data);
  std::int64_t* last = std::copy(in.begin(), in.end(), first);
  std::sort(first, last);
  last = std::unique(first, last);
  std::transform(in.begin(), in.end(), static_cast<std::int64_t*>(call.writes[1].data),
                 [=](std::int64_t value) { return std::lower_bound(first, last, value) - first; });
  *static_cast<std::int64_t*>(call.writes[2].data) = last - first;
  return {};
}

}  // namespace accrue::detail::kernel::cpu
