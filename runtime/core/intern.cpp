#include <accrue/detail/intern.h>

#include <set>
#include <string>

#include "runtime/core/mutex.h"

namespace accrue::detail {

std::string_view intern(std::string_view text) {
  static constinit Mutex mutex;
  static constinit std::set<std::string>* texts = nullptr;  // Never destroyed.
  const std::lock_guard lock(mutex);
  if (!texts) texts = new std::set<std::string>;
  return *texts->emplace(text).first;
}

}  // namespace accrue::detail
