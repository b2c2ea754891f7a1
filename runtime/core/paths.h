// Where the running code was loaded from.
#pragma once

#include <cstdint>
#include <string>

namespace accrue::detail {

struct Binary {
  std::string path;              ///< Empty if unknown.
  std::uintptr_t base = 0;       ///< What was added to the file's addresses.
  const char* symbol = nullptr;  ///< The exported symbol that holds the address, if any.
};

/// The program or shared library that holds `address`.
Binary binary_of(const void* address);

}  // namespace accrue::detail
