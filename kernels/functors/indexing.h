// The arithmetic on indices and sort keys that every back end shares.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/scalar_fn.h"

namespace accrue::detail::kernel {

/// What Op::Locate writes, where `before` is 0 in the first call.
ACCRUE_SCALAR_FN std::int64_t locate(std::int64_t before, std::int64_t entry, std::int64_t limit) {
  if (before < 0 || entry < -limit || entry >= limit) return -1;
  return before * limit + (entry < 0 ? entry + limit : entry);
}

/// An unsigned number of T's width, which is 4 or 8 bytes, that is ordered as Op::ArgSort orders
/// `value`.
template <class T>
ACCRUE_SCALAR_FN auto sort_key(T value, bool descending) {
  using Key = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  Key key;
  memcpy(&key, &value, sizeof key);
  if constexpr (std::is_floating_point_v<T>) {
    const bool is_nan = value != value;  // NOLINT(*-redundant-expression)
    key = is_nan ? ~Key{0} : value < 0 ? ~key : key | kSign;
  } else {
    key ^= kSign;
  }
  return descending ? ~key : key;
}

}  // namespace accrue::detail::kernel
