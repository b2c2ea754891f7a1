// How much room the calling thread's stack has.
#pragma once

#include <cstddef>

namespace accrue::detail {

/// Bytes between the caller and the end of its stack. SIZE_MAX where that cannot be known, as on a
/// fiber.
std::size_t stack_left();

}  // namespace accrue::detail
