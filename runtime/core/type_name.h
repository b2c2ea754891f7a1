// The names of C++ types, for messages.
#pragma once

#include <typeinfo>

#include "runtime/support/text.h"

namespace accrue::detail {

inline std::string type_name(const std::type_info& type) { return demangle(type.name()); }

}  // namespace accrue::detail
