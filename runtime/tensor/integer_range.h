// The numbers that an integer type holds.
#pragma once

#include <accrue/dtype.h>

#include <cassert>
#include <cstdint>

namespace accrue::detail {

struct IntegerRange {
  std::int64_t least;
  std::int64_t most;
};

/// `type` is bool or an integer type.
constexpr IntegerRange integer_range(ScalarType type) {
  assert(!isFloatingType(type));
  switch (type) {
    case kBool: return {0, 1};
    case kUInt8: return {0, UINT8_MAX};
    case kInt8: return {INT8_MIN, INT8_MAX};
    case kInt32: return {INT32_MIN, INT32_MAX};
    default: return {INT64_MIN, INT64_MAX};
  }
}

/// Whether `type` is an integer type of fewer than 64 bits, whose limits are exact as doubles.
constexpr bool is_narrow_integer(ScalarType type) {
  return type == kUInt8 || type == kInt8 || type == kInt32;
}

}  // namespace accrue::detail
