// Takes std::string across a library boundary.
#include "other_library.h"

#include <cstdio>

bool report(const std::string& text, const std::string& wanted) {
  const bool found = text.find(wanted) != std::string::npos;
  std::printf("%s\n", text.c_str());
  if (!found) std::printf("  wrong: expected %s\n", wanted.c_str());
  return found;
}
