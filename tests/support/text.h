// What values print as.
#pragma once

#include <sstream>
#include <string>

namespace accrue::test {

template <class... Parts>
std::string text_of(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

}  // namespace accrue::test
