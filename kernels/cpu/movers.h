// The functions that move elements about, for drivers that are compiled once for all targets.
#pragma once

#include <accrue/dtype.h>

#include <array>
#include <cstdint>

namespace accrue::detail::kernel::cpu {

/// to[i * to_stride] = from[i * from_stride] for i below `count`. The runs do not overlap.
using Converter = void (*)(void* to, std::int64_t to_stride, const void* from,
                           std::int64_t from_stride, std::int64_t count);

/// to[r * to_stride + c] = from[c * from_stride + r], for every row r and column c.
using Transposer = void (*)(void* to, std::int64_t to_stride, const void* from,
                            std::int64_t from_stride, std::int64_t rows, std::int64_t columns);

struct Movers {
  Converter converter(ScalarType to, ScalarType from) const {
    return converters[static_cast<int>(to)][static_cast<int>(from)];
  }

  std::array<std::array<Converter, kScalarTypeCount>, kScalarTypeCount> converters;
  Transposer transpose_floats;
  Transposer transpose_halves;  ///< Of either type.
};

}  // namespace accrue::detail::kernel::cpu
