// An embedding's padding row.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/core/check.h"

namespace accrue::detail {

/// The row that `index` names, counting a negative one from the end, or -1 for no row.
inline std::int64_t padding_row(const char* op, std::optional<std::int64_t> index,
                                std::int64_t rows) {
  if (!index) return -1;
  ACCRUE_CHECK(*index >= -rows && *index < rows, op, ": padding_idx ", *index,
               " is out of range for ", rows, " rows.");
  return *index < 0 ? *index + rows : *index;
}

}  // namespace accrue::detail
